"""The store's cells, and where each file's cells go among them."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from firnline.data.ingest.findings import Findings, Tally
from firnline.data.ingest.grids import Grid, OutsideRegion, Selection, align, crop
from firnline.data.ingest.listing import natural
from firnline.data.ingest.positions import located, placed_by_name
from firnline.data.selection import Region


class Uncut(NamedTuple):
    """A file's whole grid, and the part of it that `region` keeps."""

    grid: Grid
    kept: Selection


class Cells:
    """Each {station} has a grid of its own, its first file's. Without that, the station is ''."""

    def __init__(self, region: Region, positions: dict[str, list[Grid]]) -> None:
        self.selections: list[Selection] = []
        self.grids: dict[str, Grid] = {}
        self.uncut: dict[str, Uncut] = {}
        """What each of `grids` was made of."""
        self.positions = positions
        """By station, the grids that lend their positions to files without any."""
        self.borrowed = False
        self._region = region
        self._tallies: dict[str, Tally] = defaultdict(Tally)
        self._aligned: dict[tuple[str, bytes], tuple[int, str, bool]] = {}
        self._numbers: dict[bytes, int] = {}
        self._seen: dict[bytes, Grid] = {}

    def select(self, grid: Grid, station: str, name: str, warnings: Findings) -> int | None:
        """The number of the selection that gives the store's cells, or -1 if none does.

        None for a station outside the region.
        """
        if (station, grid.key) not in self._aligned:
            self._seen[grid.key] = grid
            try:
                self._aligned[station, grid.key] = self._align(grid, station)
            except OutsideRegion:
                if station:
                    return None
                raise
        number, text, lost = self._aligned[station, grid.key]
        self._tallies[station].add(text, name)
        if lost:
            warnings.add(
                f"No latitude or longitude was found, so {' and '.join(grid.dims) or 'the points'} "
                "are taken for the grid. Unless a list of cells comes with its areas, all weigh "
                "the same. `axes:` can name the positions, and `static_files` a file with them.",
                name,
            )
        return number

    def _align(self, grid: Grid, station: str) -> tuple[int, str, bool]:
        placed = self._placed(grid, station)
        self.borrowed |= placed is not grid
        grid = placed
        cropped, kept = crop(grid, self._region)
        reference = self.grids.setdefault(station, cropped)
        self.uncut.setdefault(station, Uncut(grid, kept))
        if (
            station
            and grid.shape == reference.shape == (1, 1)
            and grid.located != reference.located
        ):
            # One of a station's files is enough to place it.
            if grid.located:
                del self._tallies[station], self._aligned[station, reference.key]
            self.grids[station] = reference = cropped = cropped if grid.located else reference
        number, text = -1, str(cropped)
        if chosen := align(cropped, kept, reference):
            number, text = self._numbers.setdefault(chosen.key, len(self._numbers)), str(reference)
            self.selections[number : number + 1] = [chosen]
        elif text == str(reference):
            text += ", with other cells or station names"
        return number, text, not (grid.located or grid.stations) and grid.shape != (1, 1)

    def _placed(self, grid: Grid, station: str) -> Grid:
        """With the positions that it lacks, as far as other files have them."""
        for_all = self.positions.get("", [])
        if not grid.located:
            # The rows of a table are in any order, so only names tie them to another file.
            lenders = [
                other
                for other in self.positions.get(station, [])
                if station or not (other.is_table or grid.is_table)
            ]
            grid = located(grid, lenders)
        if station and grid.shape == (1, 1):
            return placed_by_name(grid, [station], for_all)
        if grid.stations and (grid.is_table or not grid.located):
            return placed_by_name(grid, grid.stations, for_all)
        return grid

    def lenders(self) -> list[Grid]:
        """The files' own grids, if some lack positions that others could lend them."""
        have = [grid for grid in self._seen.values() if grid.located]
        lacking = {g.shape for g in self._seen.values() if not g.located and g.shape != (1, 1)}
        fitting = [grid for grid in have if {grid.shape, grid.shape[::-1]} & lacking]
        return [] if self.positions else fitting

    def check(self, problems: Findings) -> None:
        for station, tally in self._tallies.items():
            if len(tally) > 1 and station:
                problems.note(
                    f"The files of station {station} lie in different places. Leave some out, or "
                    f"make {{station}} cover more of their names.{tally}"
                )
            elif len(tally) > 1:
                are_points = all(" points," in str(text) for text in tally)
                hint = " If each is a station, put {station} in the pattern." if are_points else ""
                problems.note(
                    "The files lie on different grids. Regrid them, choose a `region` that they "
                    f"share, or make a dataset for each grid.{hint}{tally}"
                )

    def joined(self, stations: list[str]) -> tuple[Grid, np.ndarray | None]:
        """The store's grid, and `Layout.station_rows` for these stations."""
        if "" in self.grids:
            return self.grids[""], None
        lats, lons, names, rows = [], [], list[str](), {}
        for station in sorted(stations, key=natural):
            lat, lon = self.grids[station].planes()
            lats.append(lat.ravel())
            lons.append(lon.ravel())
            own = self.grids[station].stations or range(lat.size)
            rows[station] = len(names), len(names) + lat.size
            names += [station] if lat.size == 1 else [f"{station}/{name}" for name in own]
        grid = Grid("points", np.concatenate(lats), np.concatenate(lons), tuple(names))
        return grid, np.array([rows[station] for station in stations])
