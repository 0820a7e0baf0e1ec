"""What all files hold, in a few numbers for each, and where they disagree."""

from array import array
from collections import defaultdict

import numpy as np

from firnline.core.checks.datasets import UNCLEAR_DATES
from firnline.core.errors import FirnlineError, suggest
from firnline.data.ingest.archive import Archive, FileScan
from firnline.data.ingest.attributes import read_attribute
from firnline.data.ingest.cells import Cells
from firnline.data.ingest.clocks import Clocks
from firnline.data.ingest.findings import Doubts, Findings, Numbered, Tally
from firnline.data.ingest.gauges import series_of
from firnline.data.ingest.grids import Grid
from firnline.data.ingest.readings import SPOOLED, Gauge
from firnline.data.ingest.series import (
    WIDE_TABLE,
    Address,
    Attribute,
    Contents,
    Series,
    levels_text,
)
from firnline.data.ingest.settings import STATION
from firnline.data.ingest.step_types import mixed_step_types
from firnline.data.ingest.timing import NONE
from firnline.data.ingest.written_dates import may_be_parts_of_months
from firnline.data.store.calendars import GREGORIAN, seconds_of
from firnline.data.store.units import canonical

_COLUMNS = ("file", "address", "selection", "member", "channel", "clock", "timing", "station")
ROW = np.dtype([(name, "i4") for name in _COLUMNS])
"""One series, as places in the catalogue's lists. `selection` is -1 if it fits no store with the
first series, and the `clock` of a static field is its number of copies."""
ONLY_MEMBER = "0"


class Catalogue:
    def __init__(self, archive: Archive, positions: dict[str, list[Grid]]) -> None:
        self.archive, self.config = archive, archive.config
        self.files = 0
        self.problems, self.doubts, self.warnings = Findings(), Doubts(), Findings()
        self.synthetic = self.config.synthetic
        self.digests = np.zeros((len(archive.sources), 32), np.uint8)
        self.members: Numbered[str] = Numbered()
        self.channels: Numbered[tuple[str, float | None]] = Numbered()
        self.statics: Numbered[str] = Numbered()
        self.stations: Numbered[str] = Numbered()
        self.clocks = Clocks(self.config)
        self.addresses: Numbered[tuple[str, Address]] = Numbered()
        self.cells = Cells(self.config.region, positions)
        self.attributes: list[tuple[str, Attribute]] = []
        """Static values that are matched to stations by name, each with its file."""
        self._gauges: list[Gauge] = []
        self.methods: dict[str, set[str]] = defaultdict(set)
        """By variable, each `Series.method` that it has, and `sum` if it is described as one."""
        self.files_without_units: dict[str, array[int]] = defaultdict(lambda: array("i"))
        self._overruled_stamps = Tally()
        self.lead_name = ""
        self.unreadable = False
        self.units: dict[tuple[str, bool], str] = {}
        self.calendars = Tally()
        self._rows = {False: array("i"), True: array("i")}
        self._spellings: dict[tuple[str, bool], Tally] = defaultdict(Tally)
        self._verticals: dict[tuple[str, bool], Tally] = defaultdict(Tally)
        self._step_types: dict[str, Tally] = defaultdict(Tally)
        self._levels: dict[str, set[float]] = defaultdict(set)
        self._variables: dict[str, None] = {}
        self._has_axis: dict[str, bool] = defaultdict(bool)
        self._all_members: dict[str, None] = {}
        self._outside_region = False
        self._has_tables = False

    def rows(self, static: bool = False) -> np.ndarray:
        return np.frombuffer(self._rows[static], ROW).copy()

    def add(self, scan: FileScan) -> None:
        """Take in the next file of the archive."""
        file, self.files = self.files, self.files + 1
        if scan.sha256:
            self.digests[file] = np.frombuffer(bytes.fromhex(scan.sha256), np.uint8)
        station = self.archive.station(file)
        for part, contents in scan.parts.items():
            name = self.archive.name(file, part)
            self._note(name, contents)
            self._gauges += [Gauge(file, r.station or station, r) for r in contents.spooled]
            for attribute in contents.attributes:
                if attribute.stations == ("",):
                    attribute = attribute._replace(stations=(station,))
                self._add_attribute(name, attribute)
            for series in contents.series:
                try:
                    if self._is_matched_by_name(station, series):
                        self._add_attribute(name, read_attribute(self.archive, file, part, series))
                    else:
                        self._add(file, part, name, station, series)
                except FirnlineError as error:
                    self.problems.add(str(error), name)
        if self._gauges and self.files == len(self.archive.sources):
            self._add_gauges()

    def _is_matched_by_name(self, station: str, series: Series) -> bool:
        """Whether this is a static field of many stations, whose series come one by one."""
        one_by_one = self._gauges or STATION in self.config.files[0]
        return bool(series.times is None and series.grid.stations and one_by_one and not station)

    def _add_attribute(self, name: str, attribute: Attribute) -> None:
        self.attributes.append((name, attribute))
        self.statics.setdefault(attribute.variable, len(self.statics))
        self._note_units(attribute.variable, True, attribute.units, name)

    def _add_gauges(self) -> None:
        """Only all files together show whether their stations can be joined."""
        try:
            for found in series_of(self.archive, self._gauges, set(self.cells.grids)):
                self._add(found.file, SPOOLED, found.name, found.station, found.series)
        except FirnlineError as error:
            self.problems.note(str(error))

    def _note(self, name: str, contents: Contents) -> None:
        for problem in contents.problems:
            self.problems.add(problem, name)
        for check, doubt in contents.doubts:
            self.doubts[check].add(doubt, name)
        if contents.overruled_stamp is not None:
            self._overruled_stamps.add(contents.overruled_stamp, name)
        for warning in contents.warnings:
            self.warnings.add(warning, name)
        told = contents.problems or contents.warnings
        rows = contents.spooled or contents.attributes
        if not (contents.series or rows or contents.levels or contents.positions or told):
            self.warnings.add("None of the variables is here, so this was passed over.", name)
        self.synthetic |= contents.synthetic
        self._has_tables |= contents.is_table
        self.unreadable |= contents.unreadable
        self.lead_name = self.lead_name or contents.lead_name
        self._variables.update(dict.fromkeys(contents.variables))
        for axis, is_there in contents.axes.items():
            self._has_axis[axis] |= is_there
        for variable, levels in contents.levels.items():
            self._levels[variable].update(levels)

    def _add(self, file: int, part: str, name: str, station: str, series: Series) -> None:
        static = series.times is None
        member, clock, label = 0, (series.copies, -1), ""
        if series.times is not None:
            label = self._member(file, series)
            self._all_members[label] = None
            wanted = self.config.members or [label]
            if label not in wanted and label.partition("/")[0] not in wanted:
                return
            if (numbers := self.clocks.add(series, series.times)) is None:
                return
            clock = numbers
        selection = self.cells.select(series.grid, station, name, self.warnings)
        if selection is None:
            self._outside_region = True
            return
        if not static:
            self.calendars.add(series.calendar, name)
            member = self.members[label]
            self.methods[series.variable].add(series.method)
            if series.summed:
                self.methods[series.variable].add("sum")
            if not series.units:
                self.files_without_units[series.variable].append(file)
            for step_type in series.step_types:
                self._step_types[series.variable].add(step_type, name)
            family = (series.variable, series.vertical.startswith("GRIB"))
            if series.level is not None or series.vertical:
                kind = series.vertical if series.level is None else f"levels in {series.vertical}"
                self._verticals[family].add(kind, name)
        self._note_units(series.variable, static, series.units, name)
        if not static and {series.calendar, self.calendar()} not in ({series.calendar}, GREGORIAN):
            selection = -1
        variable = series.variable
        channel = self.statics[variable] if static else self.channels[variable, series.level]
        address = self.addresses[part, series.address]
        place = self.stations[station]
        self._rows[static].extend((file, address, selection, member, channel, *clock, place))

    def _note_units(self, variable: str, static: bool, stated: str, name: str) -> None:
        given = (self.config.units or {}).get(variable, "")
        if stated and given and canonical(stated) != canonical(given):
            self.problems.add(
                f"The config gives {variable} the units '{given}', and the file says '{stated}'. "
                "`units` is for files that do not say, and converts nothing: correct or remove it.",
                name,
            )
        elif units := given or stated:
            self._spellings[variable, static].add(units, name)
        else:
            self.warnings.add(f"{variable} has no units.", name)

    def _member(self, file: int, series: Series) -> str:
        named = self.archive.sources[file].member
        if named is None:
            return series.member or ONLY_MEMBER
        return f"{named}/{series.member}" if series.among_members else named

    def redate(self) -> None:
        """Once all files are in."""
        rows = np.frombuffer(self._rows[False], ROW)
        for (variable, _), channel in self.channels.items():
            own = rows[rows["channel"] == channel]
            self.clocks.redate(variable, own)
            rows[rows["channel"] == channel] = own

    def calendar(self) -> str:
        """The first file's."""
        first = str(next(iter(self.calendars), ""))
        return "standard" if first in GREGORIAN and "standard" in self.calendars else first

    def check(self) -> None:
        """Note what is absent, and what the files disagree on."""
        if self._outside_region and not self.cells.grids:
            self.problems.note("No station lies in `region`. Move or widen it.")
        self._check_complete()
        self.cells.check(self.problems)
        if self.config.static_files and not (
            self.config.static or self.cells.borrowed or self.problems
        ):
            self.problems.note(
                "Nothing is read from `static_files`: they have no positions or areas that the "
                "other files lack. Name the variables to read from them, as in `static: [lsm]`."
            )
        self._check_dates_in_names()
        if self.config.leads and not (self.clocks.has_leads or self.problems):
            self.problems.note("No file holds forecasts with leads. Remove `leads`.")
        times = np.frombuffer(b"".join(self.clocks.times), np.int64)
        modern = (times[times != NONE] >= seconds_of("standard", 1582, 10, 15)).all()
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
        for variable, tally in self._step_types.items():
            if mixed := mixed_step_types(variable, tally):
                self.problems.note(mixed)
        for (variable, _), kinds in self._verticals.items():
            if len(kinds) > 1:
                self.problems.note(
                    f"{variable} lies on different levels in different files. Name the levels to "
                    f"read with `levels:` (for heights, also `axes: {{level: NAME}}`), or leave "
                    f"some files out.{kinds}"
                )

    def _check_dates_in_names(self) -> None:
        if may_be_parts_of_months(self.archive.dates_in_names) and not self.archive.parts_of_month:
            self.doubts[UNCLEAR_DATES].note(
                "The three digits after the year in {date} would be taken for a day of the year. "
                "If they are a month and its dekad, add the files of the other dekads and months, "
                "or link to the files by their first days, as in 20100211."
            )
        for files in self._overruled_stamps.values():
            if files.count > 1:  # A stamp that several files share dates none of them.
                self.warnings.add("The one stamp is a dummy, so {date} dates the file.", str(files))
            else:
                self.doubts[UNCLEAR_DATES].add(
                    "The file's stamp disagrees with the {date} that would date it. If the stamp "
                    "is right, write * in place of {date}.",
                    str(files),
                )

    def _check_complete(self) -> None:
        config, blamed = self.config, bool(self.problems)
        for name in (*config.variables, *config.static):
            if name not in self._variables and (self._variables or not self.unreadable):
                near = {known.lower(): known for known in self._variables}.get(name.lower())
                hint = f"Did you mean '{near}'?" if near else suggest(name, self._variables)
                listed = (
                    f" They have: {', '.join(list(self._variables)[:40])}." if "?" in hint else ""
                )
                if self._has_tables and name in config.variables:
                    listed += (
                        f" If a column holds it, set `table: {{columns: {{{name}: NAME}}}}`. "
                        + WIDE_TABLE
                    )
                self.problems.note(
                    f"No file has the variable '{name}' ({self.archive.name(0)} is the first of "
                    f"{len(self.archive.sources)}). {hint}{listed}"
                )
            elif name in config.static and name not in self.statics and not blamed:
                self.problems.note(f"No file has {name} as a static field. Check `static_files`.")
        if blamed:
            return  # What could not be read may hold all that seems absent below.
        for axis, name in config.axes:
            if not (self._has_axis.get(axis, True) or blamed):
                self.problems.note(
                    f"No file has '{name}', which `axes` names as the {axis}. Correct it, or "
                    "leave it out."
                )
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
                limits = [
                    key for key in ("period", "members", "levels", "leads") if getattr(config, key)
                ]
                asked = " and ".join(f"`{key}: {getattr(config, key)}`" for key in limits)
                self.problems.note(
                    f"No file has a step of {name}"
                    + (f" within {asked}. Widen that." if limits else ". Check the patterns.")
                )
        if config.levels and not levelled and not self.problems:
            self.problems.note("No variable has any of these `levels`. Remove the setting.")
