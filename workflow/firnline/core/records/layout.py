"""Where things lie in the folder of one key."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from firnline.core.files import replace_file, replace_link
from firnline.core.records.models import Attempt, Edge, Plan, Request

RATES = "rates"
"""Beside the sections: what the runs of a grid tell each other of their rates."""
RUNS = "sweeps"
"""The section whose results are runs."""

MAIN = "main"
"""The part of a result that writes its manifest. A large dataset also has `scan` and `block-N`."""

SPARE_RECORD = ".record"
"""The suffix of the copy of a ledger's record, which lies beside the call's log."""

ASKED_FOR_PHYSICAL = "asked-for-physical"
"""An empty file in a run, once the user's trainer has asked its windows for physical targets."""
PHYSICAL_VARIABLE = "FIRNLINE_ASKED_FOR_PHYSICAL"
"""Has that file's path during a call, for the windows of any of its processes."""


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

    @property
    def submission_guard(self) -> Path:
        return self.path / "submission.guard"

    @property
    def cancel_mark(self) -> Path:
        """While it exists the job is neither submitted nor started. The next launch removes it."""
        return self.path / "cancelled"

    def reading_note(self, pid: int) -> Path:
        """Names the source that this process is reading, up to a zero byte."""
        return self.path / f"reading-{pid}"

    def reading_notes(self) -> list[Path]:
        return sorted(self.path.glob("reading-*"))

    def sources_being_read(self, but_by: Collection[int] = ()) -> list[str]:
        notes = set(self.reading_notes()) - set(map(self.reading_note, but_by))
        return sorted({os.fsdecode(note.read_bytes().partition(b"\0")[0]) for note in notes} - {""})

    def new_usage_file(self) -> Path:
        """For what one start of the job holds and uses. Several may run at once."""
        return self.path / f"usage-{os.urandom(6).hex()}.json"

    def usage_files(self) -> list[Path]:
        return _listed(self.path, "usage-", ".json")

    def attempts(self) -> list[Attempt]:
        return [Attempt.read(path) for path in _listed(self.path, "attempt-", ".json")]


@dataclass(frozen=True)
class KeyFolder:
    """results/<section>/<name>/<key>"""

    path: Path

    @cached_property
    def results(self) -> Path:
        return self.path.parents[2]

    @property
    def section(self) -> str:
        return self.path.parts[-3]

    @cached_property
    def relative(self) -> str:
        return "/".join(self.path.parts[-3:])

    @cached_property
    def plan_file(self) -> Path:
        return self.path / "plan.json"

    @property
    def request_file(self) -> Path:
        """What the latest launch asked for."""
        return self.path / "request.json"

    @property
    def taken_cost_file(self) -> Path:
        """What the training had cost that this run took over."""
        return self.path / "taken-over-cost.json"

    def plan(self) -> Plan:
        return Plan.read(self.plan_file)

    def request(self) -> Request:
        return Request.read(self.request_file)

    def input(self, edge: Edge) -> "KeyFolder":
        return KeyFolder(self.results / edge.folder)

    def input_manifest(self, edge: Edge) -> Path:
        return self.input(edge).manifest(MAIN, edge.generations)

    def link_lineage(self, generations: int | None) -> None:
        """Let lineage.json lead to a finished lineage, unless another was asked for since."""
        link = self.path / "lineage.json"
        if generations and (not link.is_symlink() or self.request().generations == generations):
            replace_link(link, self.manifest(MAIN, generations).name)

    def awaited_mark(self, generations: int) -> Path:
        """Exists if another result was launched to be made from that lineage of this run."""
        return self.path / f"awaited-g{generations}"

    def awaited(self) -> list[int]:
        return [int(mark.name.removeprefix("awaited-g")) for mark in self.path.glob("awaited-g*")]

    def accepted_file(self, check: str) -> Path:
        """Holds the refusal that the entry's `accept` overruled."""
        return self.path / "accepted" / check

    def accepted(self) -> list[str]:
        """The checks that this result failed, and that its entry overruled."""
        return [file.name for file in _listed(self.path / "accepted") if file.name[0] != "."]

    def job(self, part: str = MAIN) -> JobFolder:
        return JobFolder(self.path / "jobs" / part)

    def jobs(self) -> list[JobFolder]:
        return [JobFolder(path) for path in _listed(self.path / "jobs")]

    def manifest(self, part: str = MAIN, generations: int | None = None) -> Path:
        """The manifest that Snakemake tracks, and may therefore delete."""
        if generations is not None:
            return self.path / f"lineage-g{generations}.json"
        return self.path / ("manifest.json" if part == MAIN else f"{part}.json")


def committed(manifest: Path) -> Path:
    """The record of which Snakemake's manifest is a copy. Readers open this one."""
    return manifest.with_name(f"committed.{manifest.name}")


def restore(manifest: Path) -> bool:
    """Bring back Snakemake's manifest if its result is finished. True if it is."""
    if not committed(manifest).exists():
        return False
    if not manifest.exists():
        replace_file(manifest, committed(manifest).read_bytes())
    return True


def key_folders(results: Path, section: str, name: str | None = None) -> list[KeyFolder]:
    """Every key that was ever launched in a section, or under one name in it."""
    entries = [results / section / name] if name else _listed(results / section)
    keys = (key for entry in entries for key in _listed(entry))
    return [KeyFolder(key) for key in keys if os.path.exists(f"{key}/plan.json")]


def _listed(folder: Path, start: str = "", end: str = "") -> list[Path]:
    """Several times quicker than `glob`, which tells with a thousand runs."""
    try:
        names = os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []
    return [folder / n for n in sorted(names) if n.startswith(start) and n.endswith(end)]
