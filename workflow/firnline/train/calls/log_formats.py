"""The values of one name in a file of metrics: CSV, JSON, JSON lines or TensorBoard events."""

import csv
import json
import re
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MAX_JSON_BYTES = 32 << 20
"""A JSON document is loaded whole. The other formats are read a record at a time."""
MAX_RECORD_BYTES = 4 << 20

_GAPS = ("", "NA", "N/A", "None")
_STEP_NAMES = ("step", "global_step", "_step", "iteration", "iter", "epoch")
_NUMBER_TYPES = {1: "<f", 2: "<d", 3: "<i", 9: "<q"}  # By TensorFlow's number for each.


@dataclass(frozen=True)
class Logged:
    value: Any
    """None for a gap, such as an empty cell or a null."""
    record: Any
    """The row, line or event that holds it. None for a value that is no part of a history."""

    @property
    def names(self) -> set[str]:
        """Those that have a value in its row or line."""
        record = self.record if isinstance(self.record, dict) else {}
        return {name for name, value in _flattened(record) if value is not None}

    @property
    def step(self) -> float | None:
        if isinstance(self.record, tuple):
            return float(self.record[0])
        for name in _STEP_NAMES if self.record else ():
            with suppress(KeyError, TypeError, ValueError):
                return float(self.record[name])
        return None


Reader = Callable[[Path, str], Iterator[Logged]]
"""Oldest first. It raises ValueError if the file is damaged."""


def reader_for(file: Path) -> Reader | None:
    if "tfevents" in file.name:
        return _events
    return {
        ".csv": _table,
        ".tsv": _table,
        ".json": _json,
        ".jsonl": _json_lines,
        ".ndjson": _json_lines,
        ".log": _lines_or_table,
        ".txt": _lines_or_table,
    }.get(file.suffix.lower())


def _lines(file: Path) -> Iterator[str]:
    with file.open(encoding="utf-8-sig", errors="replace", newline="") as text:
        while line := text.readline(MAX_RECORD_BYTES):
            yield line


def _lines_or_table(file: Path, name: str) -> Iterator[Logged]:
    """Keras's examples call their CSV file training.log, and many call JSON lines log.txt."""
    is_table = name in re.split(r"\s*[,;\t]\s*", next(_lines(file), "").strip())
    return _table(file, name) if is_table else _json_lines(file, name)


def _table(file: Path, name: str) -> Iterator[Logged]:
    first = next((line for line in _lines(file) if not _is_preamble(line, name)), "")
    if name not in first:
        return
    rows = csv.reader(_lines(file), delimiter=max(",;\t", key=first.count))
    header: list[str] = []
    try:
        for row in rows:
            cells = [cell.strip() for cell in row]
            if name in (names := [cell.removeprefix("# ") for cell in cells]):
                header = names  # A program that appends may repeat it.
            elif header and any(cells) and not cells[0].startswith("#"):
                if any(cells[len(header) :]):
                    raise ValueError(
                        f"line {rows.line_num} has more cells than the header, so '{name}' may be "
                        "any of them. Name every column, and quote values that hold a comma"
                    )
                record = {k: v for k, v in zip(header, cells, strict=False) if v not in _GAPS}
                yield Logged(record.get(name), record)
    except csv.Error as error:
        raise ValueError(error) from None


def _is_preamble(line: str, name: str) -> bool:
    """A comment, or Excel's note of the delimiter. NumPy writes its header as a comment."""
    return line.startswith(("#", "sep=")) and name not in re.split(r"[#,;\t]\s*", line.strip())


def _json(file: Path, name: str) -> Iterator[Logged]:
    lines = filter(str.strip, _lines(file))
    first, second = next(lines, "").strip(), next(lines, "")
    if first.startswith("{") and first.endswith("}") and second:
        yield from _json_lines(file, name)
    elif file.stat().st_size <= MAX_JSON_BYTES:
        if _key_ending(name).encode() in (content := file.read_bytes()):
            yield from _within(json.loads(content), name, is_history=False)
    elif any(_key_ending(name) in line for line in _lines(file)):
        raise ValueError("it is larger than the limit of 32 MB for JSON. Log JSON lines or CSV")


def _json_lines(file: Path, name: str) -> Iterator[Logged]:
    """A broken line, as a killed attempt leaves, matters only if no later one has the name."""
    ending, damage = _key_ending(name), None
    for line in _lines(file):
        if ending in line and line.lstrip().startswith("{"):
            try:
                record = json.loads(line)
            except ValueError as error:
                damage = error
                continue
            for logged in _within(record, name, is_history=True):
                damage = None
                yield logged
    if damage:
        raise damage


def _key_ending(name: str) -> str:
    """What a text must hold to have this key, however it is nested or escaped."""
    return re.split(r"[^A-Za-z0-9_]", name)[-1] + '"'


def _within(data: Any, name: str, is_history: bool) -> Iterator[Logged]:
    """A list of objects is a history, as `log_history` is in Hugging Face's trainer_state.json."""
    if isinstance(data, list):
        for item in data:
            yield from _within(item, name, is_history=True)
    elif isinstance(data, dict):
        flat = dict(_flattened(data))
        for value in flat.values():
            if isinstance(value, list):
                yield from _within(value, name, is_history=True)
        keys = [name] if name in flat else [key for key in flat if key.endswith(f".{name}")]
        if len(keys) > 1:
            raise ValueError(f"it has both {keys[0]} and {keys[1]}. Give one of them as `name`")
        for key in keys:
            for value in flat[key] if isinstance(flat[key], list) else [flat[key]]:
                yield Logged(value, data if is_history else None)


def _flattened(data: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in data.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _events(file: Path, name: str) -> Iterator[Logged]:
    from google.protobuf.message import DecodeError
    from tensorboardX.proto.event_pb2 import Event

    for data in _event_records(file):
        try:
            event = Event.FromString(data if name.encode() in data else b"")
        except DecodeError as error:
            raise ValueError(error) from None
        for value in event.summary.value:
            if value.tag == name:
                yield Logged(_scalar(value), (event.step, event.wall_time))


def _event_records(file: Path) -> Iterator[bytes]:
    """Each is a length and its checksum, then the data and its checksum."""
    size = file.stat().st_size
    with file.open("rb") as records:
        while header := records.read(12):
            length = int.from_bytes(header[:8], "little")
            if (end := records.tell() + length + 4) > size:
                raise ValueError("its last event is cut off. Have the program close its writer")
            if length <= MAX_RECORD_BYTES:  # Larger ones are images and graphs.
                yield records.read(length)
            records.seek(end)


def _scalar(value: Any) -> float:
    """PyTorch writes a plain number, and TensorFlow 2 a tensor."""
    if value.HasField("simple_value"):
        return float(value.simple_value)
    tensor = value.tensor
    numbers = [*tensor.float_val, *tensor.double_val, *tensor.int_val, *tensor.int64_val]
    if layout := _NUMBER_TYPES.get(tensor.dtype):
        numbers += [number for (number,) in struct.iter_unpack(layout, tensor.tensor_content)]
    if len(numbers) != 1:
        raise ValueError(f"{value.tag} is not a single number")
    return float(numbers[0])
