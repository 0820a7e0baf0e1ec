"""A launch whose controller is itself a job: results/launches/submitted/<when>/

launch.json      the results that it wants, and how its controllers run
frozen/          the workflow and the profile, as they were
submission-N.*   one controller after another
watchdog/        the submissions of the job that looks after them
under-way        made once a controller has found that it can submit
outcome          how it ended, in a sentence
"""

from dataclasses import dataclass
from pathlib import Path

from firnline.compute.batch.submission import Submission, SubmissionFiles
from firnline.core.files import create_once
from firnline.core.locking import guard
from firnline.core.records.layout import JobFolder
from firnline.core.records.models import FORMAT, Record, Request


class Wanted(Record):
    folder: str
    """Relative to results/."""
    request: Request
    """A later launch may store another in that folder."""
    is_only_input: bool = False


class SubmittedLaunch(Record):
    format: int = FORMAT
    start: str
    system: str = "lsf"
    wanted: list[Wanted]
    code: str
    """The name of the folder under frozen/."""
    request: Request
    """That of each controller."""
    arguments: list[str] = []
    """For Snakemake."""


@dataclass(frozen=True)
class SubmittedFolder:
    path: Path

    @staticmethod
    def home(results: Path) -> Path:
        return results / "launches" / "submitted"

    @classmethod
    def every(cls, results: Path) -> list["SubmittedFolder"]:
        """Oldest first."""
        return [cls(file.parent) for file in sorted(cls.home(results).glob("*/launch.json"))]

    @property
    def results(self) -> Path:
        return self.path.parents[2]

    @property
    def record(self) -> Path:
        return self.path / "launch.json"

    @property
    def job(self) -> JobFolder:
        return JobFolder(self.path)

    @property
    def watchdog(self) -> JobFolder:
        return JobFolder(self.path / "watchdog")

    @property
    def under_way(self) -> Path:
        return self.path / "under-way"

    def read(self) -> SubmittedLaunch:
        return SubmittedLaunch.read(self.record)

    def code(self) -> Path:
        return self.path / "frozen" / self.read().code

    def outcome(self) -> str | None:
        file = self.path / "outcome"
        return file.read_text(errors="replace") if file.exists() else None

    def conclude(self, outcome: str) -> None:
        create_once(self.path / "outcome", outcome.encode(errors="replace"))

    def submissions(self) -> list[SubmissionFiles]:
        latest = SubmissionFiles.latest(self.job)
        return [SubmissionFiles(self.job, n + 1) for n in range(latest.number if latest else 0)]

    def started(self) -> list[SubmissionFiles]:
        """The controllers that have had their turn, or have it now."""
        return [f for f in self.submissions() if f.started_as() and f.read().ending != "unsent"]

    def is_running(self) -> bool:
        return bool(guard.holder(self.job.guard))

    def queued(self) -> list[Submission]:
        """The controllers that may yet run, as far as the disk tells."""
        unended = (files.read() for files in self.submissions() if files.exit_status() is None)
        return [] if self.outcome() else [each for each in unended if each.ending is None]
