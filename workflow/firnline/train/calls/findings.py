"""The checks that a call fails by what it was seen to do, though it ended with a score."""

import math
import re
import shutil
import tempfile
from collections.abc import Iterable
from dataclasses import replace
from itertools import product
from pathlib import Path

from firnline.core.checks.commands import CUT_NUMBER
from firnline.core.checks.training import OTHER_SETTING, UNSAVED_SCORE, UNUSED_PARAM
from firnline.core.config.params import by_any_name
from firnline.core.files import walk_files
from firnline.core.text import brief
from firnline.train.calls import resuming
from firnline.train.calls.bash import crash_findings
from firnline.train.calls.call import Call, CallFailed, CallOutcome, Context, JobFault
from firnline.train.calls.first_use import READ, FirstUse
from firnline.train.calls.param_tracking import ALL, param_findings
from firnline.train.calls.printed import printed_metrics
from firnline.train.calls.watched import Observed
from firnline.train.calls.weights import is_like_weights
from firnline.train.lineage.models import Findings

# A best score that is printed again at the end may be rounded differently.
_SAME_SCORE = 1e-3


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
    if not use.is_known:
        outcome = replace(outcome, warnings=[*outcome.warnings, resuming.UNWATCHED])
    elif resuming.is_checked(context, call) and not is_done:
        reads = resuming.source_reads(call, use, (event["path"] for event in observed.of("read")))
        found |= resuming.resume_findings(call, reads)
        # A program may read its own trial's files in Python, and copy another's with `cp`.
        if not is_program and (reads.own or reads.on_host):
            outcome = replace(outcome, source_read="own" if reads.own else "on host")
    read_params = [event["name"] for event in observed.of("param")]
    if call.trial_file in use.read or (is_program and not use.is_known):
        read_params.append(ALL)
    if not (call.evaluating or is_done):
        found |= param_findings(context, read_params) or _ignored_params(context, call, observed)
        found |= _unpickled_params(observed) | _unsaved_score(context, call, outcome, observed)
    return replace(outcome, findings=found, read_params=read_params)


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


def _unsaved_score(
    context: Context, call: Call, outcome: CallOutcome, observed: Observed
) -> Findings:
    """Whether a program trained on after its last save, and printed another score after that."""
    metric = context.settings.metric or ""
    pattern, score = context.settings.metrics_from.get(metric), outcome.metrics.get(metric)
    events = [event for event in observed.events if event["kind"] in ("past save", "at save")]
    if not (events and events[-1]["kind"] == "past save" and isinstance(pattern, str)):
        return {}
    folders = (call.trial.checkpoint_dir, call.trial.work_dir)
    files = (folder / n for folder in folders for n in walk_files(folder) if is_like_weights(n))
    last = max(files, key=lambda file: file.stat().st_mtime, default=None)
    if score is None or last is None or last.stat().st_mtime > events[-1]["time"]:
        return {}
    with tempfile.NamedTemporaryFile(dir=call.log.parent) as head:
        shutil.copyfile(call.log, head.name)
        head.truncate(events[-1]["printed"])
        try:
            then = printed_metrics(Path(head.name), {metric: pattern}, lambda _: None).get(metric)
        except (CallFailed, JobFault):  # The head may end within a number.
            return {}
    if then is None or math.isclose(then, score, rel_tol=_SAME_SCORE):
        return {}
    text = (
        f"It last saved {last.name} at {metric} {brief(then)}, and then trained on to "
        f"{brief(score)}. Save after the last step too, or have `metrics_from:` match the score "
        "of the saved weights, such as a best score."
    )
    return {UNSAVED_SCORE.name: text}
