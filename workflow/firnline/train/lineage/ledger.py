"""A run's immutable records: one per call, and one decision per generation.

A call may leave many of its source's files as they were, as a program does that keeps every epoch.
Its stored record then lists only the difference, so that a ledger grows linearly. The records that
this module returns list every file.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from firnline.core.files import create_once, replace_file
from firnline.core.records.layout import SPARE_RECORD
from firnline.train.lineage.models import Assignment, CallRecord, Decision

MOST_REPEATED = 8
"""Up to this many of its source's files, a checkpoint and its record hold them for good."""


class Ledger:
    def __init__(self, run: Path) -> None:
        self._run = run
        self.by_id = completed(CallRecord.read(path) for path in run.glob("ledger/*.json"))

    def file(self, entry: CallRecord) -> Path:
        return self._run / "ledger" / f"{entry.id}.json"

    def entries(self, last_generation: int | None = None) -> list[CallRecord]:
        """By generation, then trial."""
        ordered = sorted(self.by_id.values(), key=lambda entry: (entry.generation, entry.trial_id))
        return [e for e in ordered if last_generation is None or e.generation <= last_generation]

    def commit(self, entry: CallRecord) -> None:
        path, parent = self.file(entry), self.by_id.get(entry.parent_id or "")
        stored = _difference(entry, parent)
        if not create_once(path, stored.to_bytes()):
            stored = CallRecord.read(path)
        self.by_id[entry.id] = _whole(stored, parent)
        # A copy, since whatever damages a file damages its hard links too.
        spare = (self._run / stored.log).with_suffix(SPARE_RECORD)
        with suppress(OSError):
            replace_file(spare, stored.to_bytes(), durable=False)

    def assignments(
        self, generation: int, decide: Callable[[], list[Assignment]]
    ) -> list[Assignment]:
        """A stored decision wins over a new one, which another CPU might round differently."""
        path = self._run / "decisions" / f"g{generation:04}.json"
        if not path.exists():
            create_once(path, Decision(assignments=decide()).to_bytes())
        return Decision.read(path).assignments


def read_call(run: Path, checkpoint_id: str) -> CallRecord:
    """One record. Those of its ancestors are read only if it builds on them."""
    line = [CallRecord.read(run / "ledger" / f"{checkpoint_id}.json")]
    while line[-1].removed is not None:
        line.append(CallRecord.read(run / "ledger" / f"{line[-1].parent_id}.json"))
    return completed(line)[checkpoint_id]


def completed(stored: Iterable[CallRecord]) -> dict[str, CallRecord]:
    """By id, each with all its files. One whose parent's record is lost stays as it is."""
    by_id: dict[str, CallRecord] = {}
    for record in sorted(stored, key=lambda each: each.generation):
        by_id[record.id] = _whole(record, by_id.get(record.parent_id or ""))
    return by_id


def inherited(entry: CallRecord, parent: CallRecord) -> set[str]:
    """The files that are the parent's, under the same name."""
    return {
        name
        for name in entry.carried
        if entry.files[name] == parent.files.get(name)
        and entry.stamps.get(name) == parent.stamps.get(name)
    }


def _difference(entry: CallRecord, parent: CallRecord | None) -> CallRecord:
    if not parent or len(same := inherited(entry, parent)) <= MOST_REPEATED:
        return entry
    own = {
        "files": {name: sha for name, sha in entry.files.items() if name not in same},
        "stamps": {name: stamp for name, stamp in entry.stamps.items() if name not in same},
        "carried": [name for name in entry.carried if name not in same],
        "removed": sorted(parent.files.keys() - entry.files.keys()),
    }
    return entry.model_copy(update=own)


def _whole(stored: CallRecord, parent: CallRecord | None) -> CallRecord:
    if stored.removed is None or not parent:
        return stored
    same = sorted(parent.files.keys() - stored.files.keys() - set(stored.removed))
    every = {
        "files": {name: parent.files[name] for name in same} | stored.files,
        "stamps": {name: parent.stamps[name] for name in same} | stored.stamps,
        "carried": [*same, *stored.carried],
    }
    return stored.model_copy(update=every)


def has_begun(run: Path) -> bool:
    return any((run / name).exists() for name in ("decisions", "ledger", "trials"))


def failed_mark(log: Path) -> Path:
    """Exists while the attempt's failure waits for its generation to end, and has no record."""
    return log.with_suffix(".failed")


def pruned_mark(checkpoint_folder: Path) -> Path:
    """Exists if `keep: best` removed the folder, which is then not lost."""
    return checkpoint_folder.with_suffix(".pruned")


def lost_mark(checkpoint_folder: Path) -> Path:
    """Exists once the user has been told that the checkpoint is lost."""
    return checkpoint_folder.with_suffix(".lost")
