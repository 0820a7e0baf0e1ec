"""What was sent to a batch system for one job, and what became of it.

submission-N.json         written before it is sent, and updated by any launch that follows it
submission-N.start        its id, written by the job as it starts; or `void`, which stops it
submission-N.exit         the exit status, written by the job as it ends
submission-N.reason       why it pends, as the batch system last said
submission-N.sh           the script of an element of an array
submission-N.log          the job's output
submission-N.SYSTEM.log   the batch system's own report
"""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import Field

from firnline.core.files import create_once, replace_file
from firnline.core.records.layout import JobFolder
from firnline.core.records.models import FORMAT, Record

VOID = "void"

Ending = Literal[
    "done",  # Exit status 0, which alone proves nothing.
    "failed",
    "walltime",
    "memory",
    "interrupted",  # Pre-empted, lost with its host, or forgotten without a trace.
    "killed",  # By hand.
    "cancelled",  # By Ctrl-C in the launch that submitted it.
    "unsent",  # The batch system never took it.
    "refused",
]


class Submission(Record):
    format: int = FORMAT
    number: int
    name: str
    """Unique, which ids are not."""
    system: str = "lsf"
    """The profile's name. Records without it are from when there was no other."""
    job_id: str | None = Field(default=None, alias="lsf_id")
    state: str | None = None
    """As last listed, such as PEND."""
    submitted: str
    arguments: list[str]
    wish: str = ""
    """A hash of the command and resources that the launch asked for."""
    mem_mb: int | None = None
    """More than was asked for, after a kill for memory."""
    progress: int = 0
    """How far the job had come before."""
    stalls: int = 0
    """How many attempts in a row had ended without progress before."""
    cancelled: bool = False
    ending: Ending | None = None
    detail: str = ""
    """The ending in the batch system's words."""


@dataclass(frozen=True)
class SubmissionFiles:
    folder: JobFolder
    number: int

    @classmethod
    def latest(cls, folder: JobFolder) -> "SubmissionFiles | None":
        try:
            names = os.listdir(folder.path)
        except FileNotFoundError:
            return None
        found = (re.fullmatch(r"submission-(\d+)\.json", name) for name in names)
        numbers = [int(match[1]) for match in found if match]
        return cls(folder, max(numbers)) if numbers else None

    def _file(self, suffix: str) -> Path:
        return self.folder.path / f"submission-{self.number:04}.{suffix}"

    @property
    def record(self) -> Path:
        return self._file("json")

    @property
    def start(self) -> Path:
        return self._file("start")

    @property
    def exit(self) -> Path:
        return self._file("exit")

    @property
    def reason(self) -> Path:
        return self._file("reason")

    @property
    def script(self) -> Path:
        return self._file("sh")

    @property
    def log(self) -> Path:
        return self._file("log")

    @property
    def report(self) -> Path:
        return self.report_of(self.read().system)

    def report_of(self, system: str) -> Path:
        return self._file(f"{system}.log")

    def read(self) -> Submission:
        return Submission.read(self.record)

    def update(self, **changes: object) -> Submission:
        """The caller holds the folder's submission lock."""
        submission = self.read().model_copy(update=changes)
        replace_file(self.record, submission.to_bytes())
        return submission

    def started_as(self) -> str | None:
        """Its id, if the job has started."""
        word = _word(self.start)
        return word if word[:1].isdecimal() else None

    def exit_status(self) -> int | None:
        word = _word(self.exit)
        return int(word) if word.isdecimal() else None

    def was_updated_after_exit(self) -> bool:
        try:
            return self.record.stat().st_mtime > self.exit.stat().st_mtime
        except FileNotFoundError:  # A requeued job removes its exit record as it starts again.
            return True

    def void(self) -> bool:
        """See to it that the job does nothing, should it ever start. False if it has started."""
        return create_once(self.start, VOID.encode()) or _word(self.start) == VOID


def _word(path: Path) -> str:
    try:
        return path.read_text().strip()
    except FileNotFoundError:
        return ""


@dataclass(frozen=True)
class LastKnown:
    """A job's latest submission as the disk tells it, so it may be stale."""

    system: str
    job_id: str | None
    name: str
    state: str
    """As last listed, or SENT while the submission has had no answer."""
    ending: Ending | None
    log: Path
    may_be_live: bool
    """False only if the job is certain to do nothing more."""

    @property
    def is_running(self) -> bool:
        return self.state == "RUN"

    @property
    def is_in_queue(self) -> bool:
        """Pending or running, as far as is known."""
        return self.may_be_live and self.state != "EXIT"


def last_known(folder: JobFolder) -> LastKnown | None:
    files = SubmissionFiles.latest(folder)
    if files is None:
        return None
    submission, started, status = files.read(), files.started_as(), files.exit_status()
    state, live = submission.state or "SENT", submission.ending is None
    if not live:
        state = "DONE" if submission.ending == "done" else "EXIT"
    elif status is not None:
        # A batch system may put a job that it ended with a signal back in the queue.
        live = status > 128 and not submission.cancelled
        if not (live and state == "PEND" and files.was_updated_after_exit()):
            state = "EXIT" if status else "DONE"
    elif started and state in ("SENT", "PEND"):
        state = "RUN"
    job_id = submission.job_id or started
    return LastKnown(
        submission.system, job_id, submission.name, state, submission.ending, files.log, live
    )
