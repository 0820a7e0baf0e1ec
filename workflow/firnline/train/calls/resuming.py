"""Whether a call went on from its source. Access times show a read by a program of any kind."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from firnline.train.calls.call import Call, Context
from firnline.train.calls.weights import METRICS
from firnline.train.lineage.models import OptimizerRecord
from firnline.train.settings.commands import placeholders

NOT_RESUMED = (
    "The source's checkpoint was not seen to be read, so each generation starts anew, whatever the "
    "lineage says. Load it from `trial.source`, or give a program `resume_args:`. If it cannot "
    "resume, write `samples:` in place of `scheduler:`."
)
NOT_TRAINED = (
    "A resumed call took no optimizer step, though its source did, so the lineage shows training "
    "that never happened. If the trainer stops at a fixed epoch, raise that in each generation, as "
    "with `steps_per_generation:` and `--epochs {end_step}`."
)
_MOST_WATCHED = 200


def mark_unread(file: Path) -> None:
    """Not with an old date, since scratch file systems purge by it."""
    os.utime(file, ns=(time.time_ns() - 2 * 10**9, file.stat().st_mtime_ns))


@contextmanager
def reads_of(files: Iterable[Path]) -> Iterator[Callable[[], bool]]:
    """Gives a test of whether one was read since. It holds for a file that was then replaced."""
    with ExitStack() as opened:
        times = {}
        for file in files:
            opened.callback(os.close, descriptor := os.open(file, os.O_PATH))
            times[descriptor] = os.fstat(descriptor).st_atime_ns
        yield lambda: any(os.fstat(each).st_atime_ns != then for each, then in times.items())


def source_files(call: Call, laid_out: Iterable[str]) -> list[Path]:
    """The call's own copies, and what a rehearsal has marked. Other calls may read the rest."""
    source, record = call.trial.source, call.source_record
    if not (source and record):
        return []
    copies = [call.trial.work_dir / name for name in laid_out if name in record.files]
    shared = (source.checkpoint_dir / name for name in record.files if name != METRICS)
    return [*copies, *(file for file in shared if not file.stat().st_atime)][:_MOST_WATCHED]


def began_anew(context: Context, call: Call, laid_out: Iterable[str]) -> bool:
    """Where no read was seen. Only a program that has nothing but its copies can be judged."""
    settings, source, record = context.settings, call.trial.source, call.source_record
    if call.evaluating or not (settings.command and source and record) or record.carried:
        return False
    if "source_dir" in placeholders([*settings.command, *settings.resume_args]):
        return False
    copies = record.files.keys() & set(laid_out)
    return (
        0 < len(copies) <= _MOST_WATCHED
        and _keeps_access_times(call.log.with_suffix(".json"))
        and not all(_has_grown(source.checkpoint_dir / n, call.trial.work_dir / n) for n in copies)
    )


def stood_still(call: Call, optimizers: list[OptimizerRecord]) -> bool:
    """As when a program finds that its source has reached the last epoch."""
    source, record = call.trial.source, call.source_record
    if call.evaluating or optimizers or not (source and record):
        return False
    return bool(record.optimizers) and source.checkpoint_dir.is_relative_to(call.run)


def _has_grown(before: Path, now: Path) -> bool:
    """A program can add to a file without reading it."""
    if not now.is_file() or now.stat().st_size <= before.stat().st_size:
        return False
    with before.open("rb") as old, now.open("rb") as new:
        return all(piece == new.read(len(piece)) for piece in iter(lambda: old.read(1 << 20), b""))


def _keeps_access_times(file: Path) -> bool:
    mark_unread(file)
    with reads_of([file]) as was_read:
        file.read_bytes()
        return was_read()
