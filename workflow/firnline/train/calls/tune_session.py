"""What `tune.report`, `tune.get_checkpoint` and `tune.get_context` talk to during a call.

A Tuner runs the function in a thread, and copies each checkpoint to its storage. This session runs
it in the call's own thread, and ends it at the report that ends the generation.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ray import tune
from ray.train._internal import session as ray_session
from ray.tune.utils import flatten_dict

from firnline.core.files import walk_files
from firnline.train.calls.call import CallFailed
from firnline.train.calls.curve_writer import writer_of
from firnline.train.calls.reported import Placer
from firnline.train.calls.trial import Trial

ITERATION = "training_iteration"
DONE = "done"

_LEAST_PATIENCE = 20


class Stopped(SystemExit):
    """A Tuner ends a function with SystemExit too, which `except Exception` lets through."""


@dataclass(frozen=True)
class TrialInfo:
    trial_id: str
    trial_name: str
    trial_resources: Any


class Session:
    # Ray tells a Tune session from Train's by its having no rank.
    world_rank = local_rank = node_rank = world_size = local_world_size = None

    def __init__(
        self, trial: Trial, info: TrialInfo, steps: int | None, iteration: int, resumes: bool
    ) -> None:
        self.trial_id, self.trial_name = info.trial_id, info.trial_name
        self.trial_resources = info.trial_resources
        self.trial_dir = str(trial.work_dir)
        self.experiment_name = trial.checkpoint_dir.parents[3].name
        self.loaded_checkpoint = trial.source and as_checkpoint(trial.source.checkpoint_dir)
        self.reports = 0
        self.latest: dict[str, Any] = {}
        self.saved: dict[str, Any] | None = None
        """The latest report that came with a checkpoint."""
        self.is_over = False
        self.fault: CallFailed | None = None
        self.placer = Placer(trial)
        self._trial, self._folder = trial, trial.checkpoint_dir
        self._steps, self._iteration, self._resumes = steps, iteration, resumes
        self._files: dict[str, tuple[int, int]] = {}

    def report(self, metrics: Mapping[str, Any], checkpoint: Any = None) -> None:
        if not self.is_over:
            try:
                self._take(metrics, checkpoint)
            except CallFailed as fault:  # Kept, because the function may catch what is raised.
                self.fault, self.is_over = fault, True
        if self.is_over:
            raise Stopped(0)

    def _take(self, metrics: Mapping[str, Any], checkpoint: Any) -> None:
        if not isinstance(metrics, Mapping):
            raise CallFailed(f'it reported {metrics!r:.60}. Report a dict, as in {{"loss": 0.3}}')
        self.reports += 1
        self.latest = {ITERATION: self._iteration + self.reports, **flatten_dict(dict(metrics))}
        log_report(self._trial, self.latest[ITERATION], self.latest)
        if checkpoint:
            self.placer.place(Path(checkpoint.path))
            self.loaded_checkpoint = as_checkpoint(self._folder)
        is_saved = self._wrote_in_place() or bool(checkpoint)
        if is_saved:
            self.saved = self.latest
        is_due = self._steps is not None and self.reports >= self._steps
        self.is_over = bool(self.latest.get(DONE)) or (is_due and (is_saved or not self._resumes))
        if self.is_over:
            self.placer.settle()
        elif is_due and self.reports >= max(2 * (self._steps or 0), _LEAST_PATIENCE):
            raise self.unsaved()

    def unsaved(self) -> CallFailed:
        fault = "stopped saving" if self.saved else "never saved a checkpoint"
        return CallFailed(
            f"the function reported {self.reports} time(s), and {fault}, so the next generation "
            "has nothing to start from. Pass `checkpoint=` to tune.report. If it saves at every "
            "n-th report, set `steps_per_generation: n`"
        )

    def _wrote_in_place(self) -> bool:
        """Whether the function saved in `checkpoint_dir` itself since its last report."""
        before, self._files, wrote = self._files, {}, False
        for name in walk_files(self._folder):
            status = (self._folder / name).stat()
            stamp = status.st_size, status.st_mtime_ns
            if stamp != before.get(name) and not self.placer.has(self._folder / name):
                wrote = True
                if (
                    status.st_nlink == 1
                ):  # Or a second save in one tick of the clock would not show.
                    stamp = status.st_size, status.st_mtime_ns - 2 * 10**9
                    os.utime(self._folder / name, ns=(status.st_atime_ns, stamp[1]))
            self._files[name] = stamp
        return wrote

    def _get_or_create_inter_actor_queue(self) -> None:
        raise CallFailed(
            "TuneReportCallback is not supported. Remove it, and after fit() call "
            "tune.report(result.metrics, checkpoint=result.checkpoint)"
        )


def log_report(trial: Trial, iteration: Any, metrics: Mapping[str, Any]) -> None:
    """Reports often hold text and lists too, which are passed over in silence."""
    if trial.curve_file:
        scores = {name: value for name, value in metrics.items() if name not in (ITERATION, DONE)}
        writer_of(trial.curve_file).log(iteration, scores, warns=False)


def as_checkpoint(folder: Path) -> Any:
    return tune.Checkpoint.from_directory(folder)


@contextmanager
def installed(session: Session) -> Iterator[None]:
    ray_session._session = session
    try:
        yield
    finally:
        ray_session._session = None
