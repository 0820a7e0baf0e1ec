"""The metrics that a program logged to files in this call, and in no earlier one."""

import hashlib
import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from firnline.core.checksums import file_sha256
from firnline.core.files import walk_files
from firnline.train.calls.call import Call, CallFailed, JobFault
from firnline.train.calls.first_use import own_reading
from firnline.train.calls.log_formats import reader_for
from firnline.train.calls.printed import parse_number
from firnline.train.calls.weights import matches, natural_order
from firnline.train.settings.commands import MetricFile

_SPLIT = re.compile(r"(?<![a-z])(train|val|test|eval)(?:ing|id|idation)?(?![a-z])")
_OF_TRAINING = re.compile(r"(?i)train|^loss$")


@dataclass(frozen=True)
class _Reading:
    """What one file holds of one name."""

    last: Any
    history: str | None
    """A checksum of all records that have the name. None if the file keeps no history of it."""


class LoggedMetrics:
    """Made before the program starts, to note what an earlier call or attempt has left."""

    def __init__(self, call: Call, wanted: Mapping[str, MetricFile]) -> None:
        self._call = call
        self._wanted = wanted
        self._stamps: dict[Path, tuple[int, int]] = {}
        self._earlier: dict[str, list[tuple[str | None, str]]] = {}
        for metric, source in wanted.items():
            files = metric_files(self._call, source.file)
            self._stamps |= {file: stamp_of(file) for file in files}
            with own_reading(files):
                self._earlier[metric] = list(_histories(files, source.name or metric))

    def read(self) -> dict[str, float]:
        """A metric that this call did not log is left out."""
        metrics = {}
        for metric, source in self._wanted.items():
            if found := self._new_values(metric, source):
                file = max(found, key=lambda f: (f.stat().st_mtime_ns, natural_order(str(f))))
                self._require_one_split(metric, file, found)
                metrics[metric] = _number(metric, file, found[file])
        return metrics

    def elsewhere(self, metric: str) -> str | None:
        """A hint for a metric that is missing, if another file has it."""
        name, work = self._wanted[metric].name or metric, self._call.trial.work_dir
        named = metric_files(self._call, self._wanted[metric].file)
        for file in (work / each for each in walk_files(work)):
            with suppress(ValueError):
                if file not in named and _read(file, name):
                    return f"{self._shown(file)} has '{name}'. Name it in `metrics_from:`."
        return None

    def _new_values(self, metric: str, source: MetricFile) -> dict[Path, Any]:
        name = source.name or metric
        written = [
            f for f in metric_files(self._call, source.file) if stamp_of(f) != self._stamps.get(f)
        ]
        inherited = files_in_source(self._call, {file.name for file in written})
        # A copy that keeps its time was not written by this call either.
        copied = {(file.name, stamp_of(file)) for file in inherited}
        with own_reading(inherited):
            earlier = [*self._earlier[metric], *_histories(inherited, name)]
        found = {}
        for file in written:
            try:
                reading = _read(file, name)
            except ValueError as error:
                fault = f"metrics_from.{metric} cannot read {self._shown(file)}: {error}"
                raise CallFailed(fault) from None
            is_copy = (file.name, stamp_of(file)) in copied
            if reading and not is_copy and not _only_carries_on(file, reading, earlier):
                found[file] = reading.last
        return found

    def _require_one_split(self, metric: str, newest: Path, found: Mapping[Path, Any]) -> None:
        """Keras logs one tag under both train/ and validation/, and either may be the newer."""
        own = _SPLIT.findall(self._shown(newest).lower())
        for file, value in found.items():
            other = _SPLIT.findall(self._shown(file).lower())
            if own and other and own != other and value != found[newest]:
                raise JobFault(
                    f"metrics_from.{metric} is in both {self._shown(newest)} and "
                    f"{self._shown(file)}. Narrow its `file` to the one that you mean"
                )

    def _shown(self, file: Path) -> str:
        trial = self._call.trial
        folder = trial.work_dir if file.is_relative_to(trial.work_dir) else trial.checkpoint_dir
        return str(file.relative_to(folder))


def metric_files(call: Call, pattern: str) -> list[Path]:
    """Many programs log where they save, so the checkpoint's folder is searched too."""
    found = (
        folder / name
        for folder in (call.trial.work_dir, call.trial.checkpoint_dir)
        for names in matches(folder, [pattern]).values()
        for name in names
    )
    return [file for file in dict.fromkeys(found) if reader_for(file) and file.is_file()]


def files_in_source(call: Call, names: Collection[str]) -> list[Path]:
    source, record = call.trial.source, call.source_record
    if not (source and record):
        return []
    return [source.checkpoint_dir / n for n in record.files if os.path.basename(n) in names]


def stamp_of(file: Path) -> tuple[int, int]:
    status = file.stat()
    return status.st_size, status.st_mtime_ns


def _read(file: Path, name: str) -> _Reading | None:
    """pandas and R write NaN as a gap, so one at the end is NaN unless the name was skipped."""
    reader, history, last = reader_for(file), hashlib.sha256(), None
    ends_in_gap, is_sparse = False, False
    for each in reader(file, name) if reader else ():
        if each.value is None:
            is_sparse = is_sparse or last is None or _is_skipped(each.names, last.names - {name})
        else:
            is_sparse, last = is_sparse or ends_in_gap, each
            history.update(ascii(last.record).encode())
        ends_in_gap = each.value is None
    if last is None:
        return None
    value = "nan" if ends_in_gap and not is_sparse else last.value
    return _Reading(value, None if last.record is None else history.hexdigest())


def _is_skipped(now: set[str], before: set[str]) -> bool:
    """Whether a row with a gap has other names in its place, or still has its training scores."""
    of_training = set(filter(_OF_TRAINING.search, before))
    return not now <= before or (bool(of_training) and of_training <= now)


def _histories(files: list[Path], name: str) -> Iterator[tuple[str | None, str]]:
    """Each with the checksum of its whole file."""
    for file in files:
        try:
            reading = _read(file, name)
        except ValueError:  # An attempt was killed as it wrote.
            continue
        if reading and reading.history:
            yield reading.history, file_sha256(file)


def _only_carries_on(file: Path, reading: _Reading, earlier: list[tuple[str | None, str]]) -> bool:
    """Whether it is an earlier log that has gained records, and none of them has this name.

    One that was written anew with the very same content counts as new, since a score may repeat.
    """
    checksums = {checksum for history, checksum in earlier if history == reading.history}
    return bool(checksums) and file_sha256(file) not in checksums


def _number(metric: str, file: Path, value: Any) -> float:
    try:
        return parse_number(str(value))
    except ValueError:
        fault = f"metrics_from.{metric} found '{value!s:.60}' in {file.name}, which is not a number"
        raise CallFailed(fault) from None
