"""A run's immutable records: one per call, and one decision per generation."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from firnline.core.files import create_once
from firnline.train.lineage.models import Assignment, CallRecord, Decision

SPARE_RECORD = ".record"


class Ledger:
    def __init__(self, run: Path) -> None:
        self._run = run
        entries = [CallRecord.read(path) for path in run.glob("ledger/*.json")]
        self.by_id = {entry.id: entry for entry in entries}

    def file(self, entry: CallRecord) -> Path:
        return self._run / "ledger" / f"{entry.id}.json"

    def entries(self, last_generation: int | None = None) -> list[CallRecord]:
        """By generation, then trial."""
        ordered = sorted(self.by_id.values(), key=lambda entry: (entry.generation, entry.trial_id))
        return [e for e in ordered if last_generation is None or e.generation <= last_generation]

    def commit(self, entry: CallRecord) -> None:
        path = self.file(entry)
        self.by_id[entry.id] = (
            entry if create_once(path, entry.to_bytes()) else CallRecord.read(path)
        )
        # A second name costs no inode, and brings the record back if the first is deleted.
        with suppress(FileExistsError, FileNotFoundError):
            os.link(path, (self._run / self.by_id[entry.id].log).with_suffix(SPARE_RECORD))

    def assignments(
        self, generation: int, decide: Callable[[], list[Assignment]]
    ) -> list[Assignment]:
        """A stored decision wins over a new one, which another CPU might round differently."""
        path = self._run / "decisions" / f"g{generation:04}.json"
        if not path.exists():
            create_once(path, Decision(assignments=decide()).to_bytes())
        return Decision.read(path).assignments


def pruned_mark(checkpoint_folder: Path) -> Path:
    """Exists if `keep: best` removed the folder, which is then not lost."""
    return checkpoint_folder.with_suffix(".pruned")


def lost_mark(checkpoint_folder: Path) -> Path:
    """Exists once the user has been told that the checkpoint is lost."""
    return checkpoint_folder.with_suffix(".lost")
