"""The reader of GRIB 1 and 2. Each field stands alone, so a file may mix levels and steps."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import eccodes
import numpy as np

from firnline.core.errors import FirnlineError
from firnline.data.ingest.grib_grids import grid_of, optional, plane
from firnline.data.ingest.grib_kinds import Kind, has_keys, kind_of, require_one_kind
from firnline.data.ingest.grids import Grid, Selection
from firnline.data.ingest.packing import is_code
from firnline.data.ingest.series import (
    PRESSURE,
    SUM_NAMES,
    Contents,
    Series,
    Sought,
    choose_levels,
    method_of,
)
from firnline.data.ingest.step_types import AT_START
from firnline.data.ingest.timing import NONE, timing_of, whole_months
from firnline.data.store.calendars import DAY, seconds_of

CALENDAR = "proleptic_gregorian"
_MISSING = 3e38
_PRESSURES = {"isobaricInhPa": 1.0, "isobaricInPa": 0.01}
_POSITIONS = {"tlat": 0, "clat": 0, "nlat": 0, "tlon": 1, "clon": 1, "elon": 1}
_STEP_UNITS = {0: 60, 1: 3600, 2: DAY, 10: 3 * 3600, 11: 6 * 3600, 12: 12 * 3600, 13: 1}
_PADDING = 128
"""The most bytes that a bulletin's heading or GRIB 1's rounding puts between messages."""


class Place(NamedTuple):
    offset: int
    length: int
    field: int
    """Within the message."""


class Places(NamedTuple):
    steps: tuple[Place, ...]
    chunk_steps: int = 1
    codes: tuple[float, ...] = ()


class Field(NamedTuple):
    level: float
    kind: str
    member: str | None
    time: int
    units: str
    grid: Grid
    place: Place
    start: int
    lead: int
    step_type: str
    since: int
    """When its sum, mean or extreme began."""
    quantity: Kind


@contextlib.contextmanager
def open_grib(path: Path) -> Iterator["GribReader"]:
    with path.open("rb") as file:
        try:
            yield GribReader(file, path)
        except eccodes.PrematureEndOfFileError:
            raise ValueError("it is truncated") from None
        except eccodes.CodesInternalError as error:
            raise ValueError(str(error)) from None


@contextlib.contextmanager
def _released(handle: Any) -> Iterator[Any]:
    try:
        yield handle
    finally:
        eccodes.codes_release(handle)


def _split(message: bytes) -> list[bytes]:
    """A message for each field. NCEP puts u and v in one, and ecCodes alone would skip v."""
    if message[7] != 2:
        return [message]
    sections, fields, at = {}, [], 16
    while at < len(message) - 4:
        length, number = int.from_bytes(message[at : at + 4], "big"), message[at + 4]
        if length < 5:
            raise ValueError("a message is damaged")
        if number != 6 or message[at + 5] != 254:  # 254 keeps the previous bitmap.
            sections[number] = message[at : at + length]
        if number == 7:
            body = b"".join(sections[n] for n in sorted(sections))
            fields.append(message[:8] + (len(body) + 20).to_bytes(8, "big") + body + b"7777")
        at += length
    return fields


def _span_seconds(handle: Any) -> int:
    unit, start, end = (optional(handle, k, int) for k in ("stepUnits", "startStep", "endStep"))
    return int((end or 0) - (start or 0)) * _STEP_UNITS.get(unit, 0)


def _date(handle: Any, kind: str) -> int:
    day, clock = (eccodes.codes_get(handle, kind + key, int) for key in ("Date", "Time"))
    start = seconds_of(CALENDAR, day // 10000, day // 100 % 100, day % 100)
    return int(start + clock // 100 * 3600 + clock % 100 * 60)


class GribReader:
    def __init__(self, file: BinaryIO, path: Path) -> None:
        self._file, self._path, self.clipped = file, path, False
        self._grids: dict[str, Grid] = {}
        self._skipped = 0
        """The longest run of bytes that is no message."""

    def _handles(self) -> Iterator[tuple[Place, Any]]:
        end = 0
        with self._path.open("rb") as file:
            while handle := eccodes.codes_grib_new_from_file(file):
                with _released(handle):
                    offset, message = (
                        eccodes.codes_get(handle, "offset", int),
                        eccodes.codes_get_message(handle),
                    )
                    self._skipped = max(self._skipped, offset - end)
                    end, fields = offset + len(message), _split(message)
                    if len(fields) == 1:
                        yield Place(offset, len(message), 0), handle
                        continue
                for number, field in enumerate(fields):
                    with _released(eccodes.codes_new_from_message(field)) as part:
                        yield Place(offset, len(message), number), part
        self._skipped = max(self._skipped, self._path.stat().st_size - end)
        self._file.seek(end)
        if (rest := self._file.read(4096).lstrip(b"\0")) and b"GRIB".startswith(rest[:4]):
            raise ValueError("it is truncated")

    def scan(self, wanted: Sought) -> Contents:
        fields: dict[str, list[Field]] = defaultdict(list)
        present: dict[str, None] = {}
        positions: dict[int, np.ndarray] = {}
        for place, handle in self._handles():
            names = [eccodes.codes_get(handle, key) for key in ("cfVarName", "shortName")]
            present[names[names[0] == "unknown"]] = None
            for name in {*names} & {*wanted.variables, *wanted.static}:
                if has_keys(handle, (wanted.config.grib_keys or {}).get(name, {})):
                    fields[name].append(self._field(handle, place))
            if wanted.positions and (axis := _POSITIONS.get(names[1].lower())) is not None:
                positions[axis] = eccodes.codes_get_values(handle)
        # Messages have fixed keys for their axes, and `axes: {level: ...}` is checked below.
        contents = Contents(variables=list(present), axes={"level": True}, lead_name="step")
        if len(positions) == 2 and positions[0].shape == positions[1].shape:
            contents.positions.append(Grid("points", positions[0], positions[1]))
        if self._skipped > _PADDING:
            contents.warnings.append(
                "Part of this is no GRIB message. Unless that is padding, steps are lost, as in an "
                "unfinished download: fetch it again."
            )
        for name, found in fields.items():
            try:
                if name in wanted.variables:
                    contents.series += _series(name, found, wanted, contents)
                if name in wanted.static:
                    for f in found:
                        at = Places((f.place,), codes=wanted.codes(name))
                        contents.series.append(
                            Series(name, None, "", None, None, "", f.units, f.grid, at)
                        )
            except FirnlineError as error:
                contents.problems.append(str(error))
        return contents

    def _field(self, handle: Any, place: Place) -> Field:
        kind, level = eccodes.codes_get(handle, "typeOfLevel"), optional(handle, "level", float)
        start, valid = _date(handle, "data"), _date(handle, "validity")
        step_type = optional(handle, "stepType", str) or ""
        time, lead = valid, valid - start
        span = _span_seconds(handle) if step_type != "instant" else 0
        if month := optional(handle, "verifyingMonth", int):
            # A seasonal forecast's January is valid on 1 February.
            time = seconds_of(CALENDAR, month // 100, month % 100)
        elif step_type == "avg" and span >= 28 * DAY:
            time -= span // 2  # Likewise the mean of January.
        if time != valid:
            lead = int(whole_months(lead))
        number = optional(handle, "number", int)
        section = eccodes.codes_get(handle, "md5GridSection")
        if section not in self._grids:
            self._grids[section] = grid_of(handle)
        return Field(
            level=(level or 0) * _PRESSURES.get(kind, 1),
            kind=PRESSURE if kind in _PRESSURES else kind,
            member=None if number is None else str(number),
            time=time,
            units=eccodes.codes_get(handle, "units"),
            grid=self._grids[section],
            place=place,
            start=start,
            lead=lead,
            step_type=step_type,
            since=valid - span if span and time == valid else NONE,
            quantity=kind_of(handle),
        )

    def _open(self, place: Place) -> contextlib.AbstractContextManager[Any]:
        self._file.seek(place.offset)
        message = _split(self._file.read(place.length))[place.field]
        return _released(eccodes.codes_new_from_message(message))

    def read(self, address: Any, steps: np.ndarray, selection: Selection) -> np.ndarray:
        frames = []
        for step in steps:
            with self._open(address.steps[step]) as handle:
                eccodes.codes_set(handle, "missingValue", _MISSING)
                values = plane(handle, eccodes.codes_get_values(handle))[selection.box]
                for code in address.codes:
                    error = optional(handle, "packingError", float) or 0.0
                    values = np.where(is_code(values, code, error), _MISSING, values)
            frames.append(selection.take(np.where(values == _MISSING, np.nan, values)[None]))
        return np.concatenate(frames, dtype=np.float32)

    def precision(self, address: Any) -> float:
        with self._open(address.steps[0]) as handle:
            return optional(handle, "packingError", float) or 0.0


def _totals(name: str, fields: list[Field]) -> list[Field]:
    """GFS gives each step's total both since the start and in its bucket. One will do."""
    if other := {field.step_type for field in fields} & {"avg", "max", "min"}:
        raise FirnlineError(
            f"{name} is no sum over time, but of the kind '{other.pop()}'. Take it out of "
            "`deaccumulate`."
        )
    earliest: dict[tuple[int, int], int] = {}
    for f in fields:
        earliest[f.start, f.time] = min(f.since, earliest.get((f.start, f.time), f.since))
    return [f for f in fields if f.since == earliest[f.start, f.time]]


def _step_types(fields: list[Field]) -> tuple[str, ...]:
    """GRIB 1 calls a sum or an extreme an instant at a forecast's start, where it has no span."""
    types = (AT_START if f.step_type == "instant" and not f.lead else f.step_type for f in fields)
    return tuple(dict.fromkeys(types))


def _timing(fields: list[Field]) -> np.ndarray:
    times, since, start, lead = np.array([(f.time, f.since, f.start, f.lead) for f in fields]).T
    upper = np.where(since == NONE, NONE, times)
    return timing_of(times, lower=since, upper=upper, start=start, lead=lead)


def _series(name: str, fields: list[Field], wanted: Sought, contents: Contents) -> list[Series]:
    config = wanted.config
    kinds = list(dict.fromkeys(field.kind for field in fields))
    asked = PRESSURE if config.axes.level in _PRESSURES else config.axes.level
    kind = (
        asked if asked in kinds else PRESSURE if config.levels and PRESSURE in kinds else kinds[0]
    )
    if len(kinds) > 1 and kind != asked and not (config.levels and kind == PRESSURE):
        raise FirnlineError(
            f"{name} lies on several kinds of level: {', '.join(kinds)}. Choose pressure levels "
            f"with `levels:`, or another kind as in `axes: {{level: {max(kinds, key=len)}}}`."
        )
    fields = [field for field in fields if field.kind == kind]
    have = contents.levels[name] = sorted({field.level for field in fields})
    chosen = {have[i]: (level, text) for i, level, text in choose_levels(name, have, kind, config)}
    groups: dict[Any, list[Field]] = defaultdict(list)
    for field in fields:
        if field.level in chosen:
            groups[field.level, field.member, field.units, field.grid].append(field)
    for group in groups.values():
        require_one_kind(name, [field.quantity for field in group])
    if wanted.is_total(name):
        groups = {key: _totals(name, group) for key, group in groups.items()}
    several = len({field.member for field in fields}) > 1
    return [
        Series(
            name,
            chosen[level][0],
            # NetCDF writers name single levels in other words, so only pressures are compared.
            chosen[level][1] if kind == PRESSURE else f"GRIB {chosen[level][1]}",
            member,
            np.array([field.time for field in group]),
            CALENDAR,
            units,
            grid,
            Places(tuple(field.place for field in group), codes=wanted.codes(name)),
            among_members=several,
            timing=_timing(group),
            step_types=_step_types(group),
            summed=group[0].step_type == "accum" or bool(SUM_NAMES.fullmatch(name)),
            method=method_of(group[0].step_type),
        )
        for (level, member, units, grid), group in groups.items()
    ]
