"""One job to be done on the cluster, whichever rule it comes from."""

import os
from dataclasses import dataclass
from pathlib import Path

from firnline.jobs.spec import JobSpec
from firnline.records.files import replace_link
from firnline.records.layout import JobFolder, KeyFolder, restore
from firnline.records.models import Request


@dataclass(frozen=True)
class Order:
    title: str
    folder: JobFolder
    command: tuple[str, ...]
    request: Request
    tracked: Path | None = None
    """The manifest that proves success. Without one, the exit status decides."""

    @classmethod
    def of(cls, spec: JobSpec) -> "Order":
        folder = JobFolder(spec.folder.path.absolute())
        return cls(spec.title, folder, spec.command, spec.request, spec.tracked.absolute())

    def is_proven(self) -> bool:
        """Whether the result is finished, by whomever. If so, its tracked files are in place."""
        if self.tracked is None or not restore(self.tracked):
            return False
        if self.request.generations is not None:
            # The job makes this link too, unless it was killed just before or never had to run.
            key, link = KeyFolder(self.tracked.parent), self.tracked.with_name("lineage.json")
            if not os.path.lexists(link) or key.request().generations == self.request.generations:
                replace_link(link, self.tracked.name)
        return True

    def progress(self) -> int:
        try:
            return self.folder.progress.stat().st_size
        except FileNotFoundError:
            return 0
