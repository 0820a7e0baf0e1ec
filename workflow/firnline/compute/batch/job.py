"""One job to be done on the cluster, whichever rule it comes from."""

from dataclasses import dataclass
from pathlib import Path

from firnline.core.records.layout import JobFolder, KeyFolder, restore
from firnline.core.records.models import Request


@dataclass(frozen=True)
class BatchJob:
    title: str
    """Such as `sweeps/first/3f2a9c1b04de` or `datasets/cesm/77b0c1d2e3f4 block-2`."""
    folder: JobFolder
    """Shared by every launch of this key and part, whatever number of generations it asks for."""
    command: tuple[str, ...]
    """To be run in the campaign folder."""
    request: Request
    manifest: Path | None = None
    """The manifest that proves success. Without one, the exit status decides."""
    arrays: Path | None = None
    """A lasting place for what the jobs of one array share. By default it is in .snakemake/."""
    leader: JobFolder | None = None
    """For one of a run's several jobs, the folder that they share."""

    @property
    def shared(self) -> JobFolder:
        """Where its guard, attempts, progress and cancel mark are."""
        return self.leader or self.folder

    @property
    def family(self) -> str:
        """The entry or the rule that it comes from, such as `sweeps/first`."""
        return "/".join(self.title.partition(" ")[0].split("/")[:2])

    def is_proven(self) -> bool:
        """Whether the result is finished, by whomever. If so, its manifest is in place."""
        if self.manifest is None or not restore(self.manifest):
            return False
        # The job makes this link too, unless it was killed just before or never had to run.
        KeyFolder(self.manifest.parent).link_lineage(self.request.generations)
        return True

    def progress(self) -> int:
        try:
            return self.shared.progress.stat().st_size
        except FileNotFoundError:
            return 0
