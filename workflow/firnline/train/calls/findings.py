"""The checks that a call fails by what it was seen to do, though it ended with a score."""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import product
from pathlib import Path

from firnline.core.checks.commands import CUT_NUMBER
from firnline.core.checks.training import NOT_RESUMED, OTHER_SETTING, UNUSED_PARAM
from firnline.core.config.params import by_any_name
from firnline.train.calls import resuming
from firnline.train.calls.bash import crash_findings
from firnline.train.calls.call import Call, CallOutcome, Context, JobFault
from firnline.train.calls.first_use import READ, FirstUse
from firnline.train.calls.param_tracking import ALL, param_findings
from firnline.train.calls.unsaved import earlier_score, unsaved_score
from firnline.train.calls.watched import Observed
from firnline.train.lineage.models import Findings


def files_to_watch(context: Context, call: Call, laid_out: Iterable[str]) -> dict[Path, int]:
    files = resuming.source_files(context, call, laid_out)
    if context.settings.command and (context.params_in_doubt or context.is_rehearsal):
        call.trial_file.touch()
        files[call.trial_file] = READ
    return files


def with_findings(
    context: Context, call: Call, outcome: CallOutcome, observed: Observed, use: FirstUse
) -> CallOutcome:
    settings = context.settings
    is_program = bool(((call.evaluating and settings.evaluate) or settings).command)
    found = crash_findings(context, call, observed.events) if is_program else {}
    if cut := observed.of("cut number"):
        found[CUT_NUMBER.name] = cut[0]["text"]
    # Weights that are `done` are passed on as they are, so nothing is read and no param counts.
    is_done = bool(call.source_metrics.get("done") and outcome.metrics.get("done"))
    if resuming.is_checked(context, call) and not is_done:
        reads = resuming.source_reads(call, use, (event["path"] for event in observed.of("read")))
        found |= _if_known(context, use, resuming.resume_findings(call, reads))
        found = _unloaded_weights(observed) | found
        # A program may read its own trial's files in Python, and copy another's with `cp`.
        if use.is_known and not is_program and (reads.own or reads.on_host):
            outcome = replace(outcome, source_read="own" if reads.own else "on host")
    read_params = [event["name"] for event in observed.of("param")]
    if call.trial_file in use.read:
        read_params.append(ALL)
    if not (call.evaluating or is_done):
        unused = param_findings(context, read_params)
        found |= _ignored_params(context, call, observed)
        found |= _if_known(context, use, unused) if is_program else unused
        found |= _unpickled_params(observed)
        found |= unsaved_score(context, call, outcome.metrics, observed.events)
        found |= earlier_score(context, call, outcome.metrics, observed.events)
    return replace(outcome, findings=found, read_params=read_params)


def _if_known(context: Context, use: FirstUse, found: Findings) -> Findings:
    """Without inotify only Python's reads are seen. A call that those do not clear is run again."""
    for name in () if use.is_known else found.keys() - context.accept:
        raise JobFault(
            "the kernel had no room to watch which files a call read. Have "
            "`fs.inotify.max_user_instances` and `max_user_watches` raised on the host, or use "
            f"another. If you know that the call read them, write `accept: [{name}]`"
        )
    return found


def _unloaded_weights(observed: Observed) -> Findings:
    loads = observed.of("weights")
    if not loads or any(each["fit"] for each in loads):
        return {}
    text = (
        "Its source's weights did not fit the model: `load_state_dict` failed or matched no name, "
        "and it went on without them. Mend the loading, or write `mutate: false` on a param that "
        "shapes the model."
    )
    return {NOT_RESUMED.name: text}


def _ignored_params(context: Context, call: Call, observed: Observed) -> Findings:
    """`firnline.rl.configure` tells which settings of RLlib's own model it leaves unused."""
    params = by_any_name(call.trial.params)
    for event in observed.of("ignored"):
        for (setting, text), name in product(event["settings"].items(), context.varied_params):
            if name in params and repr(params[name]) in (text, *re.findall(r"[\w.'-]+", text)):
                return {
                    UNUSED_PARAM.name: f"The param {name} went to RLlib's {setting}, which the "
                    "model on pointers does not use. Pass `width` or `encoder` to `configure`."
                }
    return {}


def _unpickled_params(observed: Observed) -> Findings:
    saved = observed.of("estimator")
    for name in sorted({e["name"] for e in saved} - {e["name"] for e in saved if not e["is_old"]}):
        text = (
            f"It unpickled a model with its source's {name}, and saved it so. Set {name} after "
            "loading, as with `set_params`, or write `mutate: false` on it."
        )
        return {OTHER_SETTING.name: text}
    return {}
