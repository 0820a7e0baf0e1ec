"""Static attributes that come in a table for all stations, and are matched by name."""

from collections.abc import Sequence

import numpy as np

from firnline.data.ingest.archive import Archive
from firnline.data.ingest.findings import Files, Findings
from firnline.data.ingest.grids import Selection
from firnline.data.ingest.series import Attribute, Series
from firnline.data.ingest.stations import StationIndex


def read_attribute(archive: Archive, file: int, part: str, series: Series) -> Attribute:
    """From a static field whose grid names its stations."""
    stations = series.grid.stations or ()
    with archive.open(file, part) as reader:
        everything = Selection(np.arange(len(stations)), np.arange(1))
        values = reader.read(series.address, np.arange(1), everything)
    return Attribute(series.variable, series.units, stations, values.ravel())


def _listed(stations: Sequence[str], mask: np.ndarray) -> Files:
    names = Files()
    for place in np.flatnonzero(mask).tolist():
        names.add(stations[place])
    return names


def match_attributes(
    tables: Sequence[tuple[str, Attribute]],
    stations: Sequence[str] | None,
    problems: Findings,
    warnings: Findings,
) -> dict[str, np.ndarray]:
    """Each attribute's value for each of the store's stations. `tables` name their files."""
    if tables and not stations:
        if all(attribute.stations == ("",) for _, attribute in tables):
            stations = [""]
        else:
            problems.add(
                "This has a row for each station, and the series name no stations. Put {station} "
                "in `files`, or name what holds them as in `axes: {station: NAME}`.",
                tables[0][0],
            )
            return {}
    stations = stations or []
    own = {name: place for place, name in enumerate(stations)}
    values: dict[str, np.ndarray] = {}
    has_row: dict[str, np.ndarray] = {}
    for file, (name, _, names, column) in tables:
        if len(names) == 1 and names[0] in own:  # There may be such a file for each station.
            places, found = np.array([own[names[0]]]), column
        else:
            rows = StationIndex(names).places(stations)
            places, found = np.flatnonzero(rows >= 0), column[rows[rows >= 0]]
        if name not in values:
            values[name], has_row[name] = np.full(len(own), np.nan), np.zeros(len(own), bool)
        known = values[name][places]
        differs = ~np.isclose(known, found, rtol=3e-7, atol=0) & ~np.isnan(known + found)
        if differs.any():
            at = differs.argmax()
            problems.add(
                f"The {name} of station {stations[places[at]]} is {found[at]:g} here, and "
                f"{known[at]:g} in an earlier file. Keep one.",
                file,
            )
        values[name][places] = np.where(np.isnan(known), found, known)
        has_row[name][places] = True
    for name, column in values.items():
        if not has_row[name].all():
            file, example = next((f, a.stations[0]) for f, a in tables if a.variable == name)
            problems.add(
                f"No row is for the station(s) {_listed(stations, ~has_row[name])}; the first is "
                f"for '{example}'. Add rows, whose cells may be empty, or leave those stations "
                "out. If another column names them, say so as in `axes: {station: NAME}`.",
                file,
            )
        elif np.isnan(column).any():
            warnings.note(
                f"{name} is NaN for the station(s) {_listed(stations, np.isnan(column))}."
            )
    return values
