"""Whether the records of one key agree with each other, where no checksum vouches for them."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from firnline.core.errors import FirnlineError
from firnline.core.records import sources
from firnline.core.records.layout import KeyFolder
from firnline.core.records.models import Manifest, Record
from firnline.results.verify.checksums import Finding
from firnline.train.lineage import family
from firnline.train.lineage.models import CallRecord, Decision, Lineage

R = TypeVar("R", bound=Record)


def is_trained(record: Path) -> bool:
    return record.parent.name == "ledger"


def source_files(manifest: Manifest) -> dict[str, str]:
    return {each.path: each.sha256 for each in manifest.inputs if each.kind == "file"}


def check_source_records(folder: KeyFolder, manifest: Manifest) -> Iterator[Finding]:
    """Later launches, gc and the leaderboard go by these two files."""
    sizes = {each.path: each.size for each in manifest.inputs if each.kind == "file"}
    readers = {
        "sources.json": (lambda: {s.name: s.size for s in sources.read_listing(folder)}, sizes),
        "checksums.json": (lambda: sources.read_checksums(folder), source_files(manifest)),
    }
    for name, (read, expected) in readers.items() if sizes else ():
        with suppress(OSError, ValueError, TypeError):
            if read() == expected:
                continue
        file = folder.path / name
        yield Finding("changed" if file.exists() else "lost", file, "the manifest has the sources")


def check_ledger(run: Path, entries: list[CallRecord]) -> Iterator[Finding]:
    """An unfinished run has no manifest, and these links are all that vouch for its records."""
    decided = {}
    unread: list[Finding] = []
    ahead = _ran_ahead(run, entries)
    for generation in sorted({entry.generation for entry in entries} - ahead):
        file = run / "decisions" / f"g{generation:04}.json"
        if decision := read_record(Decision, file, unread):
            decided[generation] = file, {each.checkpoint_id: each for each in decision.assignments}
    yield from unread
    last = max({entry.generation for entry in entries} - ahead, default=0)
    for entry in entries:
        if entry.generation in ahead and not (run / f"ledger/{entry.parent_id}.json").exists():
            yield Finding("lost", run / f"ledger/{entry.parent_id}.json")
    for generation, (_, assignments) in decided.items():
        for name in assignments if generation < last else ():
            if not (record := run / "ledger" / f"{name}.json").exists():
                yield Finding("lost", record)
    for entry in entries:
        if entry.generation in decided:
            file, assignments = decided[entry.generation]
            if assignments.get(entry.id) != entry.assignment():
                yield Finding("changed", file, f"or ledger/{entry.id}.json, which it contradicts")


def _ran_ahead(run: Path, entries: list[CallRecord]) -> set[int]:
    """The last generations, if only trials that had no need to wait for a decision began them."""
    calls = Counter(entry.generation for entry in entries)
    awaited = {e.generation for e in entries if not (e.parent_id or "").startswith(e.trial_id)}
    ahead: set[int] = set()
    for generation in sorted(calls, reverse=True):
        if generation in awaited or (run / "decisions" / f"g{generation:04}.json").exists():
            break
        ahead.add(generation)
    # The slowest trial begins a generation only once its decision is stored.
    slowest = run / "decisions" / f"g{min(ahead, default=1) - 1:04}.json"
    decision = read_record(Decision, slowest, []) if ahead else None
    return {g for g in ahead if not decision or calls[g] < len(decision.assignments)}


def read_record(model: type[R], file: Path, findings: list[Finding]) -> R | None:
    try:
        return model.read(file)
    except FileNotFoundError:
        findings.append(Finding("lost", file))
    except (FirnlineError, OSError) as error:
        findings.append(Finding("unreadable", file, str(error).removeprefix(f"{file} ")))
    return None


def contradiction(lineage: Lineage, recorded: dict[Path, CallRecord]) -> str | None:
    """The first field that does not follow from the records."""
    trained = [entry for file, entry in recorded.items() if is_trained(file)]
    tested = [entry for file, entry in recorded.items() if not is_trained(file)]
    by_id = {entry.id: entry.checkpoint() for entry in trained}
    if lineage.checkpoints != list(by_id.values()):
        return "checkpoints"
    try:
        settings = lineage.settings
        winner = family.winner(by_id.values(), settings.get("metric"), settings.get("mode"))
        exploits, line = family.exploits(by_id), family.ancestry(winner, by_id)
    except (KeyError, ValueError):
        return "checkpoints"
    best, test = lineage.best, tested[0] if tested else None
    expected = {
        "exploits": (lineage.exploits, exploits),
        "generations": (lineage.generations, max(c.generation for c in by_id.values())),
        "winner": (best.checkpoint_id, winner.id),
        "schedule": (best.schedule, [checkpoint.params for checkpoint in line]),
        "variants": (best.variants, [checkpoint.variant for checkpoint in line]),
        "test scores": (
            (best.test, lineage.evaluation),
            (test and test.metrics, test and test.path),
        ),
    }
    return next((name for name, (said, true) in expected.items() if said != true), None)
