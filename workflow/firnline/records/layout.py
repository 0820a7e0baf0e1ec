"""Where things lie in the folder of one key."""

from dataclasses import dataclass
from pathlib import Path

from firnline.records.files import replace_file
from firnline.records.models import Attempt, Plan, Request, Stage

MAIN = "main"
"""The part of a result that writes its manifest. A large dataset also has `scan` and `block-N`."""


@dataclass(frozen=True)
class JobFolder:
    """The state of one job over all its attempts."""

    path: Path

    @property
    def guard(self) -> Path:
        return self.path / "guard"

    @property
    def progress(self) -> Path:
        """Grows by a byte with each piece of work that a later attempt will not repeat."""
        return self.path / "progress"

    def attempts(self) -> list[Attempt]:
        return [Attempt.read(path) for path in sorted(self.path.glob("attempt-*.json"))]


@dataclass(frozen=True)
class KeyFolder:
    """results/<stage>/<name>/<key>"""

    path: Path

    @property
    def results(self) -> Path:
        return self.path.parents[2]

    @property
    def relative(self) -> str:
        return "/".join(self.path.parts[-3:])

    @property
    def plan_file(self) -> Path:
        return self.path / "plan.json"

    @property
    def request_file(self) -> Path:
        """What the latest launch asked for."""
        return self.path / "request.json"

    def plan(self) -> Plan:
        return Plan.read(self.plan_file)

    def request(self) -> Request:
        return Request.read(self.request_file)

    def job(self, part: str = MAIN) -> JobFolder:
        return JobFolder(self.path / "jobs" / part)

    def jobs(self) -> list[JobFolder]:
        return [JobFolder(path) for path in sorted(self.path.glob("jobs/*"))]

    def tracked(self, part: str = MAIN, generations: int | None = None) -> Path:
        """The manifest that Snakemake tracks, and may therefore delete."""
        if generations is not None:
            return self.path / f"lineage-g{generations}.json"
        return self.path / ("manifest.json" if part == MAIN else f"{part}.json")


def committed(tracked: Path) -> Path:
    """The record of which a tracked manifest is a copy. Readers open this one."""
    return tracked.with_name(f"committed.{tracked.name}")


def restore(tracked: Path) -> bool:
    """Bring back a tracked manifest if its result is finished. True if it is."""
    if not committed(tracked).exists():
        return False
    if not tracked.exists():
        replace_file(tracked, committed(tracked).read_bytes())
    return True


def key_folders(results: Path, stage: Stage, name: str | None = None) -> list[KeyFolder]:
    """Every key that was ever launched in a stage, or under one name in it."""
    plans = (results / stage).glob(f"{name or '*'}/*/plan.json")
    return [KeyFolder(plan.parent) for plan in sorted(plans)]
