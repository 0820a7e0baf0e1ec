"""The reader of GRIB 1 and 2. Each field stands alone, so a file may mix levels and steps."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from firnline.errors import FirnlineError
from firnline.ingest.grids import Grid, Selection
from firnline.ingest.series import PRESSURE, Contents, Series, Sought, choose_levels
from firnline.store.calendars import DAY, seconds_of

try:
    import eccodes
except (ImportError, RuntimeError) as error:
    raise FirnlineError(
        f"Reading GRIB needs ecCodes ({error}). Install it with `pip install eccodes`."
    ) from None

CALENDAR = "proleptic_gregorian"
_MISSING = 3e38
_PRESSURES = {"isobaricInhPa": 1.0, "isobaricInPa": 0.01}
_REGULAR = ("regular_ll", "regular_gg")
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


class Field(NamedTuple):
    level: float
    kind: str
    member: str | None
    time: int
    units: str
    grid: Grid
    place: Place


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


def _optional(handle: Any, key: str, kind: type) -> Any:
    known = eccodes.codes_is_defined(handle, key) and not eccodes.codes_is_missing(handle, key)
    return eccodes.codes_get(handle, key, kind) if known else None


def _averaged_seconds(handle: Any) -> int:
    if _optional(handle, "stepType", str) != "avg":
        return 0
    unit, start, end = (_optional(handle, k, int) for k in ("stepUnits", "startStep", "endStep"))
    return int((end or 0) - (start or 0)) * {1: 3600, 2: DAY}.get(unit, 0)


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
        for place, handle in self._handles():
            names = [eccodes.codes_get(handle, key) for key in ("cfVarName", "shortName")]
            present[names[names[0] == "unknown"]] = None
            for name in {*names} & {*wanted.variables, *wanted.static}:
                fields[name].append(self._field(handle, place))
        contents = Contents(variables=list(present))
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
                    contents.series += [
                        Series(name, None, "", None, None, "", f.units, f.grid, Places((f.place,)))
                        for f in found
                    ]
            except FirnlineError as error:
                contents.problems.append(str(error))
        return contents

    def _field(self, handle: Any, place: Place) -> Field:
        kind, level = eccodes.codes_get(handle, "typeOfLevel"), _optional(handle, "level", float)
        day, clock = (eccodes.codes_get(handle, k, int) for k in ("validityDate", "validityTime"))
        if month := _optional(handle, "verifyingMonth", int):
            day, clock = month * 100 + 1, 0  # A seasonal forecast's January is valid on 1 February.
        time = seconds_of(CALENDAR, day // 10000, day // 100 % 100, day % 100)
        if not month and (span := _averaged_seconds(handle)) >= 28 * DAY:
            time -= span // 2  # Likewise the mean of January.
        number = _optional(handle, "number", int)
        section = eccodes.codes_get(handle, "md5GridSection")
        if section not in self._grids:
            self._grids[section] = _grid(handle)
        return Field(
            level=(level or 0) * _PRESSURES.get(kind, 1),
            kind=PRESSURE if kind in _PRESSURES else kind,
            member=None if number is None else str(number),
            time=time + clock // 100 * 3600 + clock % 100 * 60,
            units=eccodes.codes_get(handle, "units"),
            grid=self._grids[section],
            place=place,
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
                values = _plane(handle, eccodes.codes_get_values(handle))[selection.box]
            frames.append(selection.take(np.where(values == _MISSING, np.nan, values)[None]))
        return np.concatenate(frames, dtype=np.float32)

    def precision(self, address: Any) -> float:
        with self._open(address.steps[0]) as handle:
            return _optional(handle, "packingError", float) or 0.0


def _plane(handle: Any, values: np.ndarray) -> np.ndarray:
    """One number for each point of a message, as (y, x)."""
    columns, rows = _optional(handle, "Ni", int), _optional(handle, "Nj", int)
    if not columns or not rows or columns * rows != values.size:
        return values[:, None]
    by_column = _optional(handle, "jPointsAreConsecutive", int)
    return values.reshape((rows, columns), order="F" if by_column else "C")


def _grid(handle: Any) -> Grid:
    kind = eccodes.codes_get(handle, "gridType")
    # ecCodes gives the positions on a projected grid in one order, whatever that of the values.
    projected = not kind.endswith(("_ll", "_gg")) and _optional(handle, "scanningMode", int)
    if (
        kind == "sh"
        or _optional(handle, "alternativeRowScanning", int)
        or (projected and projected != 64)
    ):
        raise FirnlineError(
            f"This {kind} GRIB grid is spectral or has an unusual scanning mode, and its points "
            "cannot be placed safely. Convert it, as with `cdo -f nc`."
        )
    lat, lon = (
        _plane(handle, eccodes.codes_get_array(handle, key)) for key in ("latitudes", "longitudes")
    )
    if kind in _REGULAR:
        return Grid("regular", lat[:, 0].copy(), lon[0].copy())
    if lat.shape[1] == 1:
        return Grid("points", lat[:, 0], lon[:, 0])
    return Grid("curvilinear", lat, lon)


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
            Places(tuple(field.place for field in group)),
            among_members=several,
        )
        for (level, member, units, grid), group in groups.items()
    ]
