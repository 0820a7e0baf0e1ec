"""Comparing what the sources hold more than once: overlapping steps and static fields."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from firnline.core.checks.datasets import MERGED_STATIONS
from firnline.core.errors import FirnlineError
from firnline.data.ingest.archive import Archive
from firnline.data.ingest.catalogue import Catalogue
from firnline.data.ingest.layout import Layout
from firnline.data.ingest.series import Address, Reader
from firnline.data.ingest.timing import NONE, TIMING
from firnline.data.ingest.workers import mapped

_COMPARED_CELLS = 2**21


class Overlap(NamedTuple):
    """Steps that two series both hold."""

    rows: tuple[int, int]
    steps: tuple[np.ndarray, np.ndarray]
    times: np.ndarray


class Difference(NamedTuple):
    overlap: Overlap
    times: np.ndarray
    largest: float
    """NaN if they differ only in which cells are masked."""


def find_overlaps(layout: Layout, member: int, times: range, cells: int) -> Iterator[Overlap]:
    found, repeats = layout.steps(member, times)
    originals = np.maximum.accumulate(np.where(repeats, 0, np.arange(len(found))))
    first, again = found[originals[repeats]], found[repeats]
    size = max(1, _COMPARED_CELLS // cells)
    for run in again.runs(first.row, again.row):
        for at in range(0, len(run), size):
            a, b = first[run[at : at + size]], again[run[at : at + size]]
            yield Overlap((int(a.row[0]), int(b.row[0])), (a.step, b.step), a.time)


def find_padding(catalogue: Catalogue, layout: Layout, cells: int) -> dict[int, np.ndarray]:
    """cfgrib fills up a forecast that two files share with NaN. Gives `Layout.padding`."""
    timing = [np.frombuffer(each, TIMING) for each in catalogue.clocks.timing]
    padding: dict[int, np.ndarray] = {}
    times = range(int(layout.places.max()) + 1)
    for member in range(len(catalogue.members)):
        for rows, steps, _ in find_overlaps(layout, member, times, cells):
            if (numbers := layout.rows["timing"][list(rows)]).min() < 0:
                continue
            a, b = (timing[n]["lead"][own] for n, own in zip(numbers, steps, strict=True))
            if (a != b).any() or a[0] == NONE:
                break
            first, second = (
                np.isnan(catalogue.archive.gather(layout, np.full(len(own), row), own)[0]).all(
                    (1, 2)
                )
                for row, own in zip(rows, steps, strict=True)
            )
            for row, own in zip(rows, (steps[0][first & ~second], steps[1][second]), strict=True):
                if own.size:
                    padding[row] = np.union1d(padding.get(row, own), own)
    return padding


def _differs(a: np.ndarray, b: np.ndarray, precision: float) -> np.ndarray:
    """For each step, whether more than packing and rounding sets two copies apart."""
    return ~np.isclose(a, b, rtol=3e-7, atol=precision, equal_nan=True).all(axis=(1, 2))


def compare(
    archive: Archive, layout: Layout, overlaps: Sequence[Overlap], cpus: int
) -> Iterator[Difference | FirnlineError]:
    def read(row: Any, steps: np.ndarray) -> tuple[np.ndarray, float]:
        part, address = layout.addresses[row["address"]]
        with archive.open(row["file"], part) as reader:
            values = reader.read(address, steps, layout.selections[row["selection"]])
            return values, reader.precision(address)

    def differ(overlap: Overlap) -> Difference | FirnlineError | None:
        try:
            (a, rough_a), (b, rough_b) = map(read, layout.rows[list(overlap.rows)], overlap.steps)
        except FirnlineError as error:
            return error
        if not (bad := _differs(a, b, rough_a + rough_b)).any():
            return None
        largest = np.fmax.reduce(np.abs(a - b)[bad], axis=None)
        return Difference(overlap, overlap.times[bad], float(largest) or np.nan)

    with mapped(differ, overlaps, cpus) as results:
        yield from (result for result in results if result is not None)


class _Static(NamedTuple):
    values: np.ndarray
    precision: float
    varies: bool
    """From step to step within one file."""


def _read_static(catalogue: Catalogue, reader: Reader, row: Any, address: Address) -> _Static:
    selection, steps = catalogue.cells.selections[row["selection"]], np.arange(row["clock"])
    rule, precision = catalogue.config.overlap, reader.precision(address)
    kept = reader.read(address, steps[-1:] if rule == "last" else steps[:1], selection)
    size = max(1, _COMPARED_CELLS // kept.size)
    others = (reader.read(address, steps[at : at + size], selection) for at in steps[1::size])
    varies = rule == "refuse" and any(_differs(kept, o, precision).any() for o in others)
    return _Static(kept, precision, varies)


def read_static(catalogue: Catalogue, cpus: int) -> dict[tuple[str, int], np.ndarray]:
    """Each static field of each station as (1, y, x). Copies that differ are noted as problems."""
    archive, addresses = catalogue.archive, list(catalogue.addresses)
    rows, rule = catalogue.rows(static=True), catalogue.config.overlap
    rows, names = rows[rows["selection"] >= 0], list(catalogue.statics)

    def read(row: Any) -> _Static | FirnlineError:
        part, address = addresses[row["address"]]
        try:
            with archive.open(row["file"], part) as reader:
                return _read_static(catalogue, reader, row, address)
        except FirnlineError as error:
            return error

    kept: dict[tuple[str, int], tuple[_Static, str]] = {}
    with mapped(lambda at: read(rows[at]), range(len(rows)), cpus) as results:
        for row, found in zip(rows, results, strict=True):
            if isinstance(found, FirnlineError):
                catalogue.problems.note(str(found))
                continue
            name, file = names[row["channel"]], archive.name(row["file"])
            key = name, int(row["station"])
            first, origin = kept.setdefault(key, (found, file))
            apart = _differs(first.values, found.values, first.precision + found.precision).any()
            if rule == "last":
                kept[key] = found, file
            seen = f"The static field {name} differs from its copy in {origin}."
            if apart and found.values.size == 1 and not archive.station(row["file"]):
                # To choose among these would give every station the attributes of one.
                told = catalogue.problems if rule == "refuse" else catalogue.doubts[MERGED_STATIONS]
                told.add(f"{seen} If each file is a station, put {{station}} in the pattern.", file)
            elif rule == "refuse" and (apart or found.varies):
                catalogue.problems.add(
                    f"{seen} If it changes with time, move it to `variables:`. If these are "
                    "versions of one field, choose with `overlap: first` or `overlap: last`.",
                    file,
                )
    return {key: found.values for key, (found, _) in kept.items()}
