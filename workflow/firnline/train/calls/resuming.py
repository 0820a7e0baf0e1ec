"""Whether a call went on from its source, judged by the files of it that the call read."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from firnline.core.checks.training import NOT_RESUMED, STALE_CHECKPOINT, UNSAVED_SCORE
from firnline.train.calls.call import Call, Context
from firnline.train.calls.first_use import OPENED, READ_OR_REPLACED, FirstUse
from firnline.train.calls.weights import (
    METRICS,
    is_like_weights,
    is_log,
    is_surely_weights,
    natural_order,
)
from firnline.train.lineage.models import CallRecord, Findings
from firnline.train.settings.commands import placeholders
from firnline.train.settings.sweeps import BUILT_IN

HOW_TO_RESUME = (
    "Load it from `trial.source`, or give a program `resume_args:`. If the trainer cannot resume, "
    "use `scheduler: tpe`, or write `samples:` in place of `scheduler:`."
)
HOW_TO_TRAIN = (
    "If the trainer stops at a fixed epoch, raise that in each generation, as with "
    "`steps_per_generation:` and `--epochs {end_step}`. If it loads a whole model, build the "
    "optimizer after that."
)
# Numbers in such a name tell of a part, and not of an order of saving.
_UNORDERED = re.compile(r"rank|shard|fold")
_DECIMAL = re.compile(r"\d+\.\d+")


@dataclass(frozen=True)
class SourceReads:
    """The source's files that a call read, by their names in the checkpoint."""

    own: set[str]
    """Surely by this call."""
    on_host: set[str]
    """By some process on its host, which may be another call with the same source."""


def is_checked(context: Context, call: Call) -> bool:
    """A single call's retry may go on from its own progress."""
    is_built_in = context.settings.trainer in BUILT_IN and not (
        call.evaluating and context.settings.evaluate
    )
    goes_on = call.is_retry and not (context.settings.resumes or call.evaluating)
    return bool(call.source_record) and not (is_built_in or goes_on)


def source_files(context: Context, call: Call, laid_out: Iterable[str]) -> dict[Path, int]:
    source, record = call.trial.source, call.source_record
    if not (source and record and is_checked(context, call)):
        return {}
    copies = record.files.keys() & set(laid_out)
    words = [word for command in context.settings.commands().values() for word in command]
    # Laying out another call's copies opens the source's files too.
    has_only_copies = context.settings.command and "source_dir" not in placeholders(words)
    shared = record.files.keys() - copies if has_only_copies else record.files.keys()
    watched = {source.checkpoint_dir / name: OPENED for name in shared}
    return watched | {call.trial.work_dir / name: READ_OR_REPLACED for name in copies}


def source_reads(call: Call, use: FirstUse, opened_by_python: Iterable[str]) -> SourceReads:
    """Python's own reports also come from other hosts."""
    source, record = call.trial.source, call.source_record
    assert source and record
    opened = {Path(os.path.realpath(path)) for path in opened_by_python}
    own, on_host = set(), set()
    has_only_logs = all(is_log(name) and not is_like_weights(name) for name in record.files)
    for name in record.files:
        shared, copy = source.checkpoint_dir / name, call.trial.work_dir / name
        if copy in use.replaced:
            # A program that starts anew adds to its old log too.
            may_be_state = has_only_logs or is_like_weights(name) or not is_log(name)
            has_read_copy = (may_be_state or _is_among(copy, opened)) and _has_grown(shared, copy)
        else:
            has_read_copy = copy in use.read or _is_among(copy, opened)
        if has_read_copy or _is_among(shared, opened):
            own.add(name)
        elif shared in use.read:
            on_host.add(name)
    return SourceReads(own, on_host)


def _is_among(file: Path, opened: set[Path]) -> bool:
    return bool(opened) and (file in opened or file.resolve() in opened)


def _has_grown(before: Path, now: Path) -> bool:
    """A program can go on with a file by adding to it."""
    if not now.is_file() or now.stat().st_size <= before.stat().st_size:
        return False
    with before.open("rb") as old, now.open("rb") as new:
        return all(piece == new.read(len(piece)) for piece in iter(lambda: old.read(1 << 20), b""))


def resume_findings(call: Call, reads: SourceReads) -> Findings:
    source, record = call.trial.source, call.source_record
    assert source and record
    read = (reads.own | reads.on_host) - {METRICS}
    unread = _unread_weights(source.checkpoint_dir, record, read)
    if call.evaluating:
        if unread and is_surely_weights(unread):
            text = (
                f"The evaluation never read {unread} of the winner, {record.id}. Load it from "
                "`trial.source`, or put {source_dir} in the command."
            )
            return {UNSAVED_SCORE.name: text}
        return {}
    if unread or not read:
        what = f"never read {unread} of" if unread else "found no checkpoint in"
        text = f"It {what} its source, {record.id}, so it started anew. {HOW_TO_RESUME}"
        return {NOT_RESUMED.name: text}
    is_own = source.checkpoint_dir.is_relative_to(call.run)
    if is_own and (stale := _stale(record, read)):
        text = (
            f"It resumed from {stale[0]}, though its source, {record.id}, saved {stale[1]} later. "
            'Have it load the newest file, as with `resume_args: [--resume, "{source_file}"]`, '
            "or save under one name."
        )
        return {STALE_CHECKPOINT.name: text}
    return {}


def _unread_weights(folder: Path, record: CallRecord, read: set[str]) -> str | None:
    """The likeliest weights, if the call read nothing, or only small notes that lie beside them."""
    if any(map(is_like_weights, read)) or not (names := record.files.keys() - {METRICS}):
        return None
    sizes = {name: (folder / name).stat().st_size for name in names}
    likeliest = max(
        sorted(names),
        key=lambda n: (is_surely_weights(n), is_like_weights(n), not is_log(n), sizes[n]),
    )
    is_most = is_surely_weights(likeliest) and sizes[likeliest] > 10 * sum(sizes[n] for n in read)
    return likeliest if is_most or not read else None


def _stale(record: CallRecord, read: set[str]) -> tuple[str, str] | None:
    """A file that was read, and a later one of its kind, if no later one was read as well."""

    def age(name: str) -> tuple[int, list[str]]:
        return record.stamps.get(name, [0, 0])[-1], natural_order(name)

    fresh = record.files.keys() - {METRICS, *record.carried}
    weights = list(filter(is_like_weights, read)) or read
    newest_of_each_type = {Path(name).suffix: name for name in sorted(weights, key=age)}
    for name in newest_of_each_type.values():
        if name in fresh:
            later = [n for n in fresh if age(n) > age(name) and _succeeds(record, n, name)]
        else:
            later = [n for n in fresh if Path(n).suffix == Path(name).suffix]
        if later and read.isdisjoint(later):
            return name, max(later, key=age)
    return None


def _succeeds(record: CallRecord, later: str, name: str) -> bool:
    """Whether a file that was saved later holds a later state of the same weights."""
    if "best" in Path(name).name and re.search("last|latest", Path(later).name):
        return Path(later).suffix == Path(name).suffix and record.files[later] != record.files[name]
    # A decimal is a score or a setting, as in epoch=3-loss=0.25.ckpt or ema_0.999.pt.
    later, name = _DECIMAL.sub("", later), _DECIMAL.sub("", name)
    return later != name and _series(later) == _series(name) and not _UNORDERED.search(later)


def _series(name: str) -> str:
    """What epoch_9.pt shares with epoch_10.pt, and last.ckpt with last-v1.ckpt."""
    return re.sub(r"(-v)?\d+", "", name)
