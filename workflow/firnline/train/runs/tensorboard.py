"""A run's curves and metrics for TensorBoard, one folder per trial."""

import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from datetime import datetime
from pathlib import Path

from firnline.core.config.params import dotted, is_number
from firnline.train.calls.repeating import repeating
from firnline.train.lineage.curve_file import Curves
from firnline.train.lineage.curves import BegunCall, CurveReader, begun_calls
from firnline.train.lineage.ledger import Ledger
from firnline.train.lineage.models import CallRecord
from firnline.train.runs.event_records import first_record, scalar_record

_FILES = "events.out.tfevents."


def tensorboard_files(run: Path, ledger: Ledger) -> AbstractContextManager[None]:
    """Keep them up to date during the block."""
    board = Board(run)
    return repeating(lambda is_last: board.update(dict(ledger.by_id)))


class Board:
    """Each job writes the files anew, so a resume repeats and loses nothing."""

    def __init__(self, run: Path) -> None:
        self._run = run
        self._reader = CurveReader(run)
        self._files: dict[str, _TrialFile] = {}
        self._finished: set[str] = set()
        self._stamps: dict[str, object] = {}

    def update(self, by_id: Mapping[str, CallRecord]) -> None:
        for call in begun_calls(self._run, by_id):
            if call.id in self._finished:
                continue
            record, stamp = by_id.get(call.id), self._stamp(call)
            if record or stamp != self._stamps.get(call.id):
                folder = self._run / "tensorboard" / call.trial_id
                file = self._files.setdefault(call.trial_id, _TrialFile(folder))
                file.show(self._reader.read(call), record)
                self._stamps[call.id] = stamp
            if record:
                self._finished.add(call.id)

    def _stamp(self, call: BegunCall) -> object:
        return call.log, [(self._run / file).stat().st_size for file in call.curve_files]


class _TrialFile:
    """The events of a trial's finished calls, and after them those of its present call."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file: Path | None = None
        self._finished_bytes = 0
        self._present: Curves = {}
        self._is_torn = False
        self._curve_names: set[str] = set()

    def show(self, curves: Curves, record: CallRecord | None) -> None:
        """All that the present call has logged so far. With its record, it is finished."""
        # Not after a retry, or once the call's points have been thinned.
        goes_on = not self._is_torn and all(
            curves.get(name, [])[: len(points)] == points for name, points in self._present.items()
        )
        shown = self._present if goes_on else {}
        events = [
            scalar_record(name, *point)
            for name, points in curves.items()
            for point in points[len(shown.get(name, ())) :]
        ]
        if record:
            self._curve_names.update(curves)
            events += self._results(record)
        self._is_torn = True  # It stays so if the disk is full.
        if self._file and goes_on:
            with self._file.open("ab") as file:
                file.write(b"".join(events))
        elif events or self._folder.exists():
            self._write_anew(b"".join(events))
        self._is_torn = False
        self._present = {} if record else curves
        if record and self._file:
            self._finished_bytes = self._file.stat().st_size

    def _write_anew(self, events: bytes) -> None:
        finished = self._file.read_bytes()[: self._finished_bytes] if self._file else b""
        earlier = list(self._folder.glob(f"{_FILES}*"))
        # A running TensorBoard follows a file with a later name, not a rewritten one.
        file = self._folder / f"{_FILES}{time.time_ns()}"
        self._folder.mkdir(parents=True, exist_ok=True)
        file.write_bytes((finished or first_record()) + events)
        self._file = file
        for old in earlier:
            old.unlink()

    def _results(self, record: CallRecord) -> Iterator[bytes]:
        """Their step is the generation, so they cannot share a tag with a curve."""
        if record.status != "ok" or not record.metrics:
            return
        ended = datetime.fromisoformat(record.start).timestamp() + record.seconds
        params = {f"params/{name}": value for name, value in dotted(record.params).items()}
        for name, value in (record.metrics | params).items():
            if value is not None and is_number(value):
                tag = f"by_generation/{name}" if name in self._curve_names else name
                yield scalar_record(tag, record.generation, value, ended)
