"""The folders of a run's calls.

trials/t02/g0003-a1/       the checkpoint of generation 3, first attempt
trials/t02/g0003-a1.log
trials/t02/g0003-a1.curve
trials/t02/g0003-work/     shared by the attempts
"""

import itertools
import shutil
from dataclasses import dataclass
from pathlib import Path

from firnline.code.freezing.workspace import working_folder
from firnline.core.checksums import tree_sha256
from firnline.core.errors import FirnlineError
from firnline.train.calls.call import Call, CallOutcome, Context
from firnline.train.calls.param_tracking import unread
from firnline.train.calls.source import SPARE
from firnline.train.calls.trial import Source, Trial
from firnline.train.lineage import curve_file
from firnline.train.lineage.checkpoints import links_in, restore_checkpoint
from firnline.train.lineage.models import Assignment, CallRecord, Checkpoint


@dataclass(frozen=True)
class RunFolders:
    run: Path
    context: Context

    def new_call(
        self, assignment: Assignment, parent: CallRecord | None, *, evaluating: bool = False
    ) -> Call:
        home = self.run
        if parent is None and (origin := self.context.origin):
            home, parent = origin.run, origin.winner
        if parent:
            restore_checkpoint(home, parent)
        stem = self._stem(assignment, evaluating)
        stem.parent.mkdir(parents=True, exist_ok=True)
        # A Ray worker can outlive its job, so no attempt reuses a folder. Logs claim the numbers.
        for number in itertools.count(1):
            checkpoint_dir = stem.with_name(f"{stem.name}-a{number}")
            log = checkpoint_dir.with_suffix(".log")
            if not log.exists() and not checkpoint_dir.exists():
                break
        log.touch(exist_ok=False)
        checkpoint_dir.mkdir()
        windows = self.context.windows
        trial = Trial(
            id=assignment.trial_id,
            generation=assignment.generation,
            params=assignment.params,
            seed=assignment.seed,
            variant=assignment.variant,
            checkpoint_dir=checkpoint_dir,
            work_dir=working_folder(stem.with_name(f"{stem.name}-work"), self.context.links),
            source=source_of(home, parent, is_own=home == self.run) if parent else None,
            data_dir=windows.stage.data_dir(windows.folder, assignment.variant)
            if windows
            else None,
            curve_file=None if evaluating else log.with_suffix(curve_file.SUFFIX),
        )
        return Call(trial, log, self.run, evaluating, parent, is_retry=number > 1)

    def entry(self, assignment: Assignment, call: Call, outcome: CallOutcome) -> CallRecord:
        trial, due = call.trial, self.context.params_due
        single = not (self.context.settings.resumes or call.evaluating)
        keeps_work = single or bool(outcome.work_files)
        folder, files = trial.checkpoint_dir, outcome.files
        if single and not files:  # The program wrote where it ran.
            folder, files = trial.work_dir, outcome.work_files
        return CallRecord(
            **dict(assignment),
            id=assignment.checkpoint_id,
            status="failed" if outcome.error else "ok",
            metrics=outcome.metrics,
            path=None if outcome.error else self._relative(folder),
            sha256=None if outcome.error else tree_sha256(files),
            error=outcome.error,
            files=files,
            log=self._relative(call.log),
            work_dir=self._relative(trial.work_dir) if keeps_work else None,
            work_files=outcome.work_files,
            stamps=outcome.stamps,
            carried=outcome.carried,
            imported=outcome.imported,
            links={} if outcome.error or folder == trial.work_dir else links_in(folder),
            optimizers=outcome.optimizers,
            warnings=outcome.warnings,
            findings=outcome.findings,
            source_read=outcome.source_read,
            unread_params=[] if call.evaluating else unread(due, outcome.read_params),
            host=outcome.host,
            node=outcome.node,
            start=outcome.start,
            seconds=outcome.seconds,
        )

    def tidy(self, entry: CallRecord) -> None:
        """After a success, remove its scratch and what abandoned attempts wrote. Logs stay."""
        stem = self._stem(entry, evaluating=False)
        attempts = int(Path(entry.log).stem.rpartition("-a")[2])
        leftovers = [f"a{number}" for number in range(1, attempts)]
        for earlier in leftovers:
            for suffix in (".watch", ".bash", ".failed"):
                stem.with_name(f"{stem.name}-{earlier}{suffix}").unlink(missing_ok=True)
        leftovers += [f"{earlier}{SPARE}" for earlier in leftovers]
        for suffix in leftovers if entry.work_dir else [*leftovers, "work"]:
            shutil.rmtree(stem.with_name(f"{stem.name}-{suffix}"), ignore_errors=True)

    def clear_work(self, assignment: Assignment) -> None:
        stem = self._stem(assignment, evaluating=False)
        shutil.rmtree(stem.with_name(f"{stem.name}-work"), ignore_errors=True)

    def _stem(self, assignment: Assignment, evaluating: bool) -> Path:
        if evaluating:
            return self.run / "evaluations" / assignment.checkpoint_id
        return self.run / "trials" / assignment.trial_id / f"g{assignment.generation:04}"

    def _relative(self, path: Path) -> str:
        return str(path.relative_to(self.run))


def source_of(run: Path, parent: Checkpoint, *, is_own: bool = False) -> Source:
    folder = run / (parent.path or "")
    if not parent.path or not folder.is_dir():
        way_on = "launch again" if is_own else "rename that sweep so that it trains anew"
        raise FirnlineError(
            f"The checkpoint {parent.id} is needed to go on, and {folder} is gone. Restore it, "
            f"or {way_on}."
        )
    return Source(
        trial_id=parent.trial_id,
        trial_dir=run / "trials" / parent.trial_id,
        checkpoint_id=parent.id,
        checkpoint_dir=folder,
        generation=parent.generation,
        params=parent.params,
        variant=parent.variant,
    )
