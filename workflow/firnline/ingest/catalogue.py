"""What all files hold, in a few numbers for each, and where they disagree."""

from array import array
from collections import defaultdict
from collections.abc import Hashable
from typing import Any, Generic, TypeVar

import numpy as np

from firnline.errors import FirnlineError, suggest
from firnline.ingest.archive import Archive, FileScan
from firnline.ingest.findings import Findings, Tally
from firnline.ingest.grids import Grid, Selection, align, crop
from firnline.ingest.series import Address, Contents, Series, levels_text
from firnline.ingest.timeline import JITTER
from firnline.ingest.units import canonical
from firnline.store.calendars import GREGORIAN, period_bounds, seconds_of

T = TypeVar("T", bound=Hashable)

ROW = np.dtype([(n, "i4") for n in ("file", "address", "selection", "member", "channel", "clock")])
"""One series, as places in the catalogue's lists. `selection` is -1 if it fits no store with the
first series, and the `clock` of a static field is its number of copies."""
ONLY_MEMBER = "0"


class Numbered(dict[T, int], Generic[T]):
    """Gives each distinct value the next number."""

    def __missing__(self, value: T) -> int:
        self[value] = len(self)
        return self[value]


class Catalogue:
    def __init__(self, archive: Archive) -> None:
        self.archive, self.config = archive, archive.config
        self.files = 0
        self.problems, self.warnings = Findings(), Findings()
        self.synthetic = self.config.synthetic
        self.digests = np.zeros((len(archive.sources), 32), np.uint8)
        self.members: Numbered[str] = Numbered()
        self.channels: Numbered[tuple[str, float | None]] = Numbered()
        self.statics: Numbered[str] = Numbered()
        self.clocks: Numbered[bytes] = Numbered()
        self.addresses: Numbered[tuple[str, Address]] = Numbered()
        self.selections: list[Selection] = []
        self.grid: Grid | None = None
        """The first file's. All others are brought into its order."""
        self.units: dict[tuple[str, bool], str] = {}
        self.calendars = Tally()
        self._rows = {False: array("i"), True: array("i")}
        self._grids = Tally()
        self._aligned: dict[bytes, tuple[int, str]] = {}
        self._selections: Numbered[tuple[bytes, bytes, bool]] = Numbered()
        self._spellings: dict[tuple[str, bool], Tally] = defaultdict(Tally)
        self._verticals: dict[tuple[str, bool], Tally] = defaultdict(Tally)
        self._levels: dict[str, set[float]] = defaultdict(set)
        self._variables: dict[str, None] = {}
        self._all_members: dict[str, None] = {}
        self._earliest = np.inf
        self._unreadable = False

    def rows(self, static: bool = False) -> np.ndarray:
        return np.frombuffer(self._rows[static], ROW).copy()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "archive": None}  # The campaign folder may move between attempts.

    def add(self, scan: FileScan) -> None:
        """Take in the next file of the archive."""
        file, self.files = self.files, self.files + 1
        if scan.sha256:
            self.digests[file] = np.frombuffer(bytes.fromhex(scan.sha256), np.uint8)
        for part, contents in scan.parts.items():
            name = self.archive.name(file, part)
            self._note(name, contents)
            for series in contents.series:
                try:
                    self._add(file, part, name, series)
                except FirnlineError as error:
                    self.problems.add(str(error), name)

    def _note(self, name: str, contents: Contents) -> None:
        for problem in contents.problems:
            self.problems.add(problem, name)
        for warning in contents.warnings:
            self.warnings.add(warning, name)
        if not (contents.series or contents.problems or contents.levels or contents.warnings):
            self.warnings.add("None of the variables is here, so this was passed over.", name)
        self.synthetic |= contents.synthetic
        self._unreadable |= contents.unreadable
        self._variables.update(dict.fromkeys(contents.variables))
        for variable, levels in contents.levels.items():
            self._levels[variable].update(levels)

    def _add(self, file: int, part: str, name: str, series: Series) -> None:
        static = series.times is None
        member, clock = 0, series.copies
        if series.times is not None:
            label = self._member(file, series)
            self._all_members[label] = None
            wanted = self.config.members or [label]
            if label not in wanted and label.partition("/")[0] not in wanted:
                return
            if (times := self._in_period(series.times, series.calendar)) is None:
                return
            self.calendars.add(series.calendar, name)
            self._earliest = min(self._earliest, times.min())
            member, clock = self.members[label], self.clocks[times.tobytes()]
            family = (series.variable, series.vertical.startswith("GRIB"))
            if series.level is not None or series.vertical:
                kind = series.vertical if series.level is None else f"levels in {series.vertical}"
                self._verticals[family].add(kind, name)
        if series.units:
            self._spellings[series.variable, static].add(series.units, name)
        else:
            self.warnings.add(f"{series.variable} has no units.", name)
        selection = self._align(series.grid, name)
        if not static and {series.calendar, self.calendar()} not in ({series.calendar}, GREGORIAN):
            selection = -1
        variable = series.variable
        channel = self.statics[variable] if static else self.channels[variable, series.level]
        address = self.addresses[part, series.address]
        self._rows[static].extend((file, address, selection, member, channel, clock))

    def _member(self, file: int, series: Series) -> str:
        named = self.archive.sources[file].member
        if named is None:
            return series.member or ONLY_MEMBER
        return f"{named}/{series.member}" if series.among_members else named

    def _in_period(self, times: np.ndarray, calendar: str) -> np.ndarray | None:
        """`times`, unless all lie outside the period: such files cannot conflict with any."""
        times = times.astype(np.int64)
        if not self.config.period:
            return times
        start, stop = period_bounds(self.config.period, calendar)
        return times if ((times > start - JITTER) & (times < stop)).any() else None

    def _align(self, grid: Grid, name: str) -> int:
        """The number of the selection that gives the store's grid, or -1 if none does."""
        if grid.key not in self._aligned:
            cropped, kept = crop(grid, self.config.region)
            self.grid = self.grid or cropped
            number, text = -1, str(cropped)
            if chosen := align(cropped, kept, self.grid):
                key = (chosen.rows.tobytes(), chosen.columns.tobytes(), chosen.transposed)
                number, text = self._selections[key], str(self.grid)
                self.selections[number : number + 1] = [chosen]
            elif text == str(self.grid):
                text += ", with other cells or station names"
            self._aligned[grid.key] = number, text
        number, text = self._aligned[grid.key]
        self._grids.add(text, name)
        return number

    def calendar(self) -> str:
        """The first file's."""
        first = str(next(iter(self.calendars), ""))
        return "standard" if first in GREGORIAN and "standard" in self.calendars else first

    def check(self) -> None:
        """Note what is absent, and what the files disagree on."""
        self._check_complete()
        if len(self._grids) > 1:
            self.problems.note(
                "The files lie on different grids. Regrid them, choose a `region` that they "
                f"share, or make a dataset for each grid.{self._grids}"
            )
        modern = self._earliest >= seconds_of("standard", 1582, 10, 15)
        if len(self.calendars) > 1 and not (set(self.calendars) == GREGORIAN and modern):
            self.problems.note(
                "The files have different calendars. Convert them, or make a dataset for each "
                f"calendar.{self.calendars}"
            )
        for (variable, static), spellings in self._spellings.items():
            self.units[variable, static] = str(next(iter(spellings)))
            if len({canonical(str(units)) for units in spellings}) > 1:
                self.problems.note(
                    f"{variable} has different units. Convert the files, or leave some "
                    f"out.{spellings}"
                )
        for (variable, _), kinds in self._verticals.items():
            if len(kinds) > 1:
                self.problems.note(
                    f"{variable} lies on different levels in different files. Name the levels to "
                    f"read with `levels:` (for heights, also `axes: {{level: NAME}}`), or leave "
                    f"some files out.{kinds}"
                )

    def _check_complete(self) -> None:
        config, blamed = self.config, bool(self.problems)
        for name in (*config.variables, *config.static):
            if name not in self._variables and (self._variables or not self._unreadable):
                near = {known.lower(): known for known in self._variables}.get(name.lower())
                hint = f"Did you mean '{near}'?" if near else suggest(name, self._variables)
                listed = f" They have: {', '.join(list(self._variables)[:40])}." * ("?" in hint)
                self.problems.note(
                    f"No file has the variable '{name}' ({self.archive.name(0)} is the first of "
                    f"{len(self.archive.sources)}). {hint}{listed}"
                )
            elif name in config.static and name not in self.statics and not blamed:
                self.problems.note(f"No file has {name} as a static field. Check `static_files`.")
        if blamed:
            return  # What could not be read may hold all that seems absent below.
        known = [*self._all_members, *(label.partition("/")[0] for label in self._all_members)]
        for member in config.members or ():
            if known and member not in known:
                hint = suggest(member, list(self._all_members)[:40])
                self.problems.note(f"No file has member '{member}'. {hint}")
        levelled = False
        for name in filter(self._variables.__contains__, config.variables):
            found = [level for variable, level in self.channels if variable == name]
            on_levels = any(level is not None for level in found)
            levelled |= on_levels
            absent = [level for level in config.levels if level not in found]
            if on_levels and None in found:
                self.problems.note(
                    f"{name} has levels in some files and none in others. Narrow the patterns."
                )
            elif absent and name in self._levels and (on_levels or not (found or config.period)):
                self.problems.note(
                    f"No file has {name} on the levels {levels_text(absent)}. Choose from "
                    f"`levels: {levels_text(list(self._levels[name]))}`."
                )
            elif not found and not self.problems:
                limits = [key for key in ("period", "members", "levels") if getattr(config, key)]
                asked = " and ".join(f"`{key}: {getattr(config, key)}`" for key in limits)
                self.problems.note(
                    f"No file has a step of {name}"
                    + (f" within {asked}. Widen that." if limits else ". Check the patterns.")
                )
        if config.levels and not levelled and not self.problems:
            self.problems.note("No variable has any of these `levels`. Remove the setting.")
