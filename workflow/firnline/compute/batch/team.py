"""The jobs of a run with `jobs: N`. Whichever holds the key's guard leads, and its peers join it.

jobs/main/, jobs/peer-2/, ...   the submissions of each job. Any of them may come to lead
jobs/main/team.json             what the leader wants of the others
jobs/main/invitation            how to join the leader's Ray. Only its owner can read it
"""

import os
import re
import stat
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from firnline.compute.batch.submission import SubmissionFiles
from firnline.core.errors import FirnlineError
from firnline.core.files import is_whole_json, replace_file, scratch_name
from firnline.core.records.layout import JobFolder
from firnline.core.records.models import Record


class Roster(Record):
    needed: int | None = None
    """How many jobs the run can use, once a leader has said so."""
    dismissed: list[str] = []
    """The names of the submissions that are to end, without leading."""


class Invitation(Record):
    address: str
    token: str
    store_bytes: int
    environment: str
    """A hash of the leader's Python and packages, which a peer must share."""


@dataclass(frozen=True)
class TeamFolder:
    """Only the holder of the guard writes to it."""

    main: JobFolder

    def job(self, number: int) -> JobFolder:
        """They count from 1."""
        return self.main if number == 1 else JobFolder(self.main.path.with_name(f"peer-{number}"))

    def jobs(self, at_least: int = 1) -> list[JobFolder]:
        """With all that any launch has used."""
        names = (path.name for path in self.main.path.parent.glob("peer-*"))
        used = [int(match[1]) for name in names if (match := re.fullmatch(r"peer-(\d+)", name))]
        return [self.job(number) for number in range(1, max([at_least, *used]) + 1)]

    def roster(self) -> Roster:
        file = self.main.path / "team.json"
        return Roster.read(file) if is_whole_json(file) else Roster()

    def need(self, jobs: int | None, dismissing: Iterable[str] = ()) -> None:
        before = self.roster()
        roster = Roster(needed=jobs, dismissed=sorted({*before.dismissed, *dismissing}))
        if roster != before:
            replace_file(self.main.path / "team.json", roster.to_bytes())

    def dismiss_others(self, leader: str) -> None:
        """Those that a later launch submits are not meant."""
        latest = filter(None, map(SubmissionFiles.latest, self.jobs()))
        self.need(self.roster().needed, {files.read().name for files in latest} - {leader})

    @property
    def _invitation(self) -> Path:
        return self.main.path / "invitation"

    def invite(self, invitation: Invitation) -> None:
        scratch = scratch_name(self._invitation)
        try:
            with open(os.open(scratch, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                if not _is_private(file.fileno()):
                    raise FirnlineError(
                        f"The file system of {self.main.path} cannot keep a file from other "
                        "users, who could then join this run's Ray. Remove `jobs` under "
                        "`resources`, or put `results:` elsewhere."
                    )
                file.write(invitation.to_bytes())
            scratch.replace(self._invitation)
        finally:
            scratch.unlink(missing_ok=True)

    def withdraw_invitation(self) -> None:
        self._invitation.unlink(missing_ok=True)

    def invitation(self) -> Invitation | None:
        """Never another user's: whoever leads can run anything in the jobs that join."""
        try:
            with self._invitation.open("rb") as file:
                is_ours = _is_private(file.fileno())
                return Invitation.model_validate_json(file.read()) if is_ours else None
        except (OSError, ValueError):  # A host that failed may have left half of one.
            return None


def _is_private(descriptor: int) -> bool:
    status = os.fstat(descriptor)
    return status.st_uid == os.getuid() and not status.st_mode & (stat.S_IRWXG | stat.S_IRWXO)
