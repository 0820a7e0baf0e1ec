"""Finding a run with the same training, and linking its ledger and checkpoints into a folder."""

import os
import re
import shutil
from contextlib import suppress
from mmap import ACCESS_READ, mmap
from pathlib import Path

from firnline.code.dependencies.record import RECORD, Comparison, Dependencies
from firnline.compute.jobs.job import Job
from firnline.compute.jobs.spending import handed_on
from firnline.core.checksums import file_sha256
from firnline.core.errors import FirnlineError
from firnline.core.files import replace_file
from firnline.core.locking import guard
from firnline.core.records.inputs import check_inputs
from firnline.core.records.layout import KeyFolder
from firnline.train.lineage import family
from firnline.train.lineage.checkpoints import held_files
from firnline.train.lineage.ledger import Ledger, has_begun, pruned_mark
from firnline.train.lineage.models import CallRecord, TakenOver
from firnline.train.lineage.run import TAKEN_OVER, taken_over
from firnline.train.settings.runs import RunSettings
from firnline.train.sharing.comparison import Training, Verdict, compare

# The class's name as pickle's protocols spell it, whatever module a release had it in.
_WINDOWS_CLASS = re.compile(rb"\nWindows\n|\x8c\x07Windows")


class _Busy(Exception):
    pass


def gather_from_any(job: Job, gathered: Path) -> bool:
    others = [KeyFolder(job.folder.results / name) for name in job.request.alike]
    others.sort(key=lambda other: -len(list(other.path.glob("ledger/*.json"))))
    check_inputs(job.folder, job.campaign, RunSettings.of(job.plan).inputs)
    own = Training(job.folder, job.plan, job.request, job.campaign)
    reasons: dict[KeyFolder, str] = {}
    for other in others:
        try:
            if _gather(job, own, other, gathered):
                return True
        except (FirnlineError, OSError) as error:
            shutil.rmtree(gathered, ignore_errors=True)
            if other.plan_file.exists():
                reasons[other] = str(error)
    for name in job.request.alike:  # The likeliest comes first.
        if reason := reasons.get(KeyFolder(job.folder.results / name)):
            job.say(f"takes nothing over from {name}: {reason}")
            break
    return False


def _gather(job: Job, own: Training, folder: KeyFolder, gathered: Path) -> bool:
    if not (has_begun(folder.path) or guard.holder(folder.job().guard)):
        return False
    other = Training(folder, folder.plan(), folder.request(), job.campaign)
    verdict = compare(own, other)
    if verdict.remark:
        raise FirnlineError(verdict.remark)

    def wait(holder: str) -> None:
        # A run that has begun waits for nobody, so no two can wait for each other.
        if not has_begun(folder.path) and other.plan.created >= own.plan.created:
            raise _Busy
        job.say(f"waiting for {holder}, which does the same training for {folder.relative}")

    if verdict.training:
        with suppress(_Busy), guard.hold(folder.job().guard, wait, signed=False):
            if records := Ledger(folder.path).entries():
                _require_same_dependencies(job, folder)
                _require_files(job, folder.path, records)
                windows = _pickled_windows(own, other, records, verdict)
                job.checks.refuse_as(folder)
                _link_records(folder, records, verdict.evaluation, windows, gathered)
                return True
    return False


def _require_same_dependencies(job: Job, other: KeyFolder) -> None:
    """Whatever the entry accepts, since this run can do the work itself."""
    then, now = Dependencies.of(other), Comparison(other.results, job.campaign, job.variables)
    for _, finding in now.findings(then):
        raise FirnlineError(finding)
    for path in now.gone(then):
        raise FirnlineError(f"it read {path}, which is gone")


def _require_files(job: Job, run: Path, records: list[CallRecord]) -> None:
    pruned = {r.id for r in records if r.path and pruned_mark(run / r.path).exists()}
    if pruned:
        settings, asked = RunSettings.of(job.plan), job.request.generations or 1
        within = [record for record in records if record.generation <= asked]
        kept = family.kept(within, settings.metric, settings.mode, job.request.keep_trials)
        if job.request.keep == "all" or kept & pruned:
            raise FirnlineError("`keep: best` has removed checkpoints that this run is to have")
    known = {record.id: record for record in records}
    for record in records:
        if record.parent_id and record.parent_id not in known:
            raise FirnlineError(f"its record of {record.parent_id} is gone")
        if record.id not in pruned:
            _require_intact(run, record, held_files(run, record, known))


def _require_intact(run: Path, record: CallRecord, files: dict[str, str]) -> None:
    for name, sha256 in files.items() if record.path else ():
        if file_sha256(file := run / (record.path or "") / name) != sha256:
            raise FirnlineError(f"{file} is not what its ledger recorded")


def _pickled_windows(
    own: Training, other: Training, records: list[CallRecord], verdict: Verdict
) -> list[str]:
    """Those of other keys that the checkpoints open: `trial.data` pickles as a reference."""
    run, theirs = other.folder.path, other.plan.inputs.get("windows")
    inherited = taken.windows if (taken := taken_over(run)) else []
    if not theirs or theirs == own.plan.inputs.get("windows"):
        return inherited
    files = (run / (r.path or "") / name for r in records if r.path for name in r.files)
    if not (file := next(filter(_holds_windows, files), None)):
        return inherited
    if not verdict.same_windows:
        raise FirnlineError(f"{file} holds a pickle of its own windows")
    return [*inherited, theirs.folder]


def _holds_windows(file: Path) -> bool:
    if not file.exists() or not file.stat().st_size:
        return False
    with file.open("rb") as opened, mmap(opened.fileno(), 0, access=ACCESS_READ) as content:
        return content.find(b"firnline") >= 0 and bool(_WINDOWS_CLASS.search(content))


def _link_records(
    folder: KeyFolder,
    records: list[CallRecord],
    evaluation: bool,
    windows: list[str],
    gathered: Path,
) -> None:
    """What unfinished calls wrote stays behind, since a later attempt may write to it again."""
    run = folder.path
    calls = {(record.trial_id, f"g{record.generation:04}") for record in records}
    items = [*run.glob("ledger/*.json"), *run.glob("decisions/*.json"), *run.glob(RECORD)]
    items += [i for i in run.glob("trials/*/*") if (i.parent.name, i.name.split("-")[0]) in calls]
    tested = (run / "evaluations" / f"{record.id}.json" for record in records if evaluation)
    evaluated = [CallRecord.read(file) for file in tested if file.exists()]
    for record in evaluated:
        _require_intact(run, record, record.files)
        items += run.glob(f"evaluations/{record.id}[.-]*")
    for item in items:
        _link(item, gathered / item.relative_to(run), run)
    taken = TakenOver(
        run=folder.relative, calls=len(records), evaluations=len(evaluated), windows=windows
    )
    replace_file(KeyFolder(gathered).taken_cost_file, handed_on(folder).to_bytes())
    replace_file(gathered / TAKEN_OVER, taken.to_bytes())


def _link(item: Path, twin: Path, run: Path) -> None:
    twin.parent.mkdir(parents=True, exist_ok=True)
    if item.is_symlink():
        target = item.readlink()
        # One that leads into the other run by its full path would break when that is deleted.
        twin.symlink_to(
            os.path.relpath(target, item.parent) if target.is_relative_to(run) else target
        )
    elif item.is_dir():
        twin.mkdir()
        for child in item.iterdir():
            _link(child, twin / child.name, run)
    else:
        os.link(item, twin)
