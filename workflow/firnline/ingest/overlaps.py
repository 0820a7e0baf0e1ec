"""Comparing what the sources hold more than once: overlapping steps and static fields."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from firnline.errors import FirnlineError
from firnline.ingest.archive import Archive
from firnline.ingest.catalogue import Catalogue
from firnline.ingest.layout import Layout
from firnline.ingest.series import Reader
from firnline.ingest.workers import mapped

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


def read_static(catalogue: Catalogue, cpus: int) -> dict[str, np.ndarray]:
    """Each static field as (y, x). Copies that differ are noted as problems."""
    archive, addresses = catalogue.archive, list(catalogue.addresses)
    rows = catalogue.rows(static=True)
    rows, names = rows[rows["selection"] >= 0], list(catalogue.statics)

    def read(some: np.ndarray) -> list[tuple[np.ndarray, float]] | FirnlineError:
        found = []
        readers: dict[str, Reader] = {}
        try:
            with contextlib.ExitStack() as stack:
                for row in some:
                    part, address = addresses[row["address"]]
                    if part not in readers:
                        readers[part] = stack.enter_context(archive.open(row["file"], part))
                    selection = catalogue.selections[row["selection"]]
                    values = readers[part].read(address, np.zeros(1, int), selection)
                    found.append((values, readers[part].precision(address)))
        except FirnlineError as error:
            return error
        return found

    by_file = np.split(rows, np.flatnonzero(np.diff(rows["file"])) + 1) if len(rows) else []
    kept: dict[str, tuple[np.ndarray, float, int]] = {}
    with mapped(read, by_file, cpus) as results:
        for some, result in zip(by_file, results, strict=True):
            if isinstance(result, FirnlineError):
                catalogue.problems.note(str(result))
                continue
            for row, (values, precision) in zip(some, result, strict=True):
                name = names[row["channel"]]
                if name not in kept or archive.config.overlap == "last":
                    kept[name] = values, precision, row["file"]
                first, rough, file = kept[name]
                if archive.config.overlap == "refuse" and _differs(
                    first, values, rough + precision
                ):
                    catalogue.problems.add(
                        f"The static field {name} differs from the first in {archive.name(file)}. "
                        "If it changes with time, move it to `variables:`. Else choose with "
                        "`overlap: first` or `overlap: last`.",
                        archive.name(row["file"]),
                    )
    return {name: values[0] for name, (values, _, _) in kept.items()}
