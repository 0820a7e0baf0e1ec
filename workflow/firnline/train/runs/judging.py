"""Refusing a false lineage: what a call's record shows, alone or beside the others.

A refused call is not in the ledger. Its record is held beside its log, and a launch that accepts
the check commits it from there.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from firnline.core.checks.acceptance import Checks
from firnline.core.checks.registry import CHECKS
from firnline.core.checks.training import CRASHED_STEP, NOT_RESUMED, NOT_TRAINED, OTHER_SETTING
from firnline.core.files import replace_file
from firnline.train.calls.call import Context
from firnline.train.calls.param_tracking import never_read
from firnline.train.calls.resuming import HOW_TO_RESUME, HOW_TO_TRAIN
from firnline.train.calls.weights import METRICS, is_like_weights, is_log
from firnline.train.lineage.models import CallRecord, Findings
from firnline.train.runs.applied_params import not_applied, same_rates

_HELD = ".held"


def call_findings(
    context: Context, entry: CallRecord, by_id: Mapping[str, CallRecord], generations: int
) -> Findings:
    if entry.status != "ok":
        return {}
    found = dict(entry.findings)
    if context.settings.resumes and entry.generation < generations and not _weights(entry):
        left = (
            f" It left {min(entry.work_files)} in its working folder." if entry.work_files else ""
        )
        found[NOT_RESUMED.name] = (
            f"It saved no checkpoint, so the next generation would start anew.{left} Save in "
            "checkpoint_dir, or name what it saves with `checkpoint:`. If the trainer cannot "
            "resume, use `scheduler: tpe`, or write `samples:` in place of `scheduler:`."
        )
    if fault := not_applied(context, entry, by_id):
        found[OTHER_SETTING.name] = fault
    return found


def generation_findings(entries: Sequence[CallRecord], by_id: Mapping[str, CallRecord]) -> Findings:
    """What shows only among all calls of a generation."""
    found = {}
    resumed = [each for each in entries if each.status == "ok" and each.parent_id]
    due = [each for each in resumed if not each.metrics.get("done")]
    # While others train, a trial that takes no step has stopped early.
    if due and all(stood_still(each, by_id) for each in due):
        found[NOT_TRAINED.name] = f"No resumed call took a step from its source. {HOW_TO_TRAIN}"
    if fault := same_rates(resumed, by_id):
        found[OTHER_SETTING.name] = fault
    surely_read = {each.parent_id for each in resumed if each.source_read == "own"}
    for each in resumed:
        if each.source_read == "on host" and each.parent_id in surely_read:
            found[NOT_RESUMED.name] = (
                f"{each.id} never read the checkpoint of its source, {each.parent_id}, as another "
                f"call did. {HOW_TO_RESUME}"
            )
    return found


def run_findings(entries: Sequence[CallRecord]) -> Findings:
    """What shows only once the last generation is complete."""
    unread = [set(each.unread_params) for each in entries if each.status == "ok"]
    never = set.intersection(*unread) if unread else set()
    return never_read(min(never)) if never else {}


def stood_still(entry: CallRecord, by_id: Mapping[str, CallRecord]) -> bool:
    """Whether no optimizer stepped where an ancestor's had, or else the first weights came back.

    Later on, the same weights may be the best so far, which a trainer keeps while it trains on.
    """
    source = by_id[entry.parent_id or ""]
    if entry.optimizers:
        return False
    if source.optimizers:
        return True
    if source.parent_id:
        return _is_unchanged(entry, source) and stood_still(source, by_id)
    return bool(_weights(entry)) and _is_unchanged(entry, source)


def _is_unchanged(entry: CallRecord, source: CallRecord) -> bool:
    """A log beside the weights grows in any case, so it counts only if the metrics moved too."""
    changed = {name for name, _ in _weights(entry).items() ^ _weights(source).items()}
    if entry.metrics == source.metrics and any(map(is_like_weights, entry.files)):
        return all(is_log(name) and not is_like_weights(name) for name in changed)
    return not changed


def _weights(entry: CallRecord) -> dict[str, str]:
    return {name: sha256 for name, sha256 in entry.files.items() if name != METRICS}


def refuse(checks: Checks, subject: str, findings: Findings) -> None:
    for name, text in findings.items():
        checks.refuse(CHECKS[name], f"{subject} is refused. {text}")


def crash_of(checks: Checks, findings: Findings) -> str | None:
    """It fails only its own call, like any crash: the trial's settings or host may be at fault."""
    if CRASHED_STEP.name in findings and CRASHED_STEP.name not in checks.accept:
        return CRASHED_STEP.refusal(findings[CRASHED_STEP.name])
    return None


def hold(run: Path, entry: CallRecord) -> None:
    replace_file((run / entry.log).with_suffix(_HELD), entry.to_bytes())


def release(run: Path, entry: CallRecord) -> None:
    """Removes what this attempt, or an earlier one, has held."""
    log = run / entry.log
    stem, _, attempt = log.stem.rpartition("-a")
    for number in range(1, int(attempt) + 1):
        log.with_name(f"{stem}-a{number}{_HELD}").unlink(missing_ok=True)


def held_records(run: Path) -> Iterator[CallRecord]:
    """Those whose files are still there, and that no later attempt has overtaken."""
    for file in sorted(run.glob(f"trials/*/*{_HELD}"), key=lambda file: file.name):
        entry = CallRecord.read(file)
        stem, _, attempt = file.stem.rpartition("-a")
        is_overtaken = file.with_name(f"{stem}-a{int(attempt) + 1}.log").exists()
        if not is_overtaken and all((run / (entry.path or "") / n).exists() for n in entry.files):
            yield entry
