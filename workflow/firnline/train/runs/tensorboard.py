"""Metrics for TensorBoard, one folder per trial."""

import importlib
import sys
import time
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Any

from firnline.core.config.params import dotted, is_number
from firnline.train.lineage.models import CallRecord


class Board:
    """Each job writes the files anew from the ledger, so a resume repeats and loses nothing."""

    def __init__(self, run: Path) -> None:
        self._folder = run / "tensorboard"
        self._writers: dict[str, Any] = {}

    def add(self, entries: Iterable[CallRecord]) -> None:
        for entry in entries:
            if scalars := _scalars(entry):
                self._write(entry, scalars)
        for writer in self._writers.values():
            writer.flush()

    def close(self) -> None:
        for writer in self._writers.values():
            writer.close()

    def _write(self, entry: CallRecord, scalars: dict[str, Any]) -> None:
        _import_tensorboardx()
        from tensorboardX.proto.event_pb2 import Event
        from tensorboardX.proto.summary_pb2 import Summary
        from tensorboardX.record_writer import RecordWriter

        if entry.trial_id not in self._writers:
            folder = self._folder / entry.trial_id
            folder.mkdir(parents=True, exist_ok=True)
            for old in folder.glob("events.out.tfevents.*"):
                old.unlink()
            # A running TensorBoard follows a file with a later name, not a rewritten one.
            writer = RecordWriter(str(folder / f"events.out.tfevents.{time.time_ns()}"))
            writer.write(Event(file_version="brain.Event:2").SerializeToString())
            self._writers[entry.trial_id] = writer
        values = [Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items()]
        ended = datetime.fromisoformat(entry.start).timestamp() + entry.seconds
        event = Event(wall_time=ended, step=entry.generation, summary=Summary(value=values))
        self._writers[entry.trial_id].write(event.SerializeToString())


def _import_tensorboardx() -> None:
    """It imports torch if it can, only to name a type. That takes longer than a short job."""
    if "torch" not in sys.modules:
        sys.modules["torch"] = None  # type: ignore[assignment]  # Makes its import fail.
        try:
            importlib.import_module("tensorboardX")
        finally:
            del sys.modules["torch"]


def _scalars(entry: CallRecord) -> dict[str, Any]:
    if entry.status != "ok" or not entry.metrics:
        return {}
    params = dotted(entry.params)
    named = entry.metrics | {f"params/{name}": value for name, value in params.items()}
    return {name: value for name, value in named.items() if is_number(value)}
