"""Means, spreads and the seasonal climatology, from the training steps alone."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Self

import numpy as np

from firnline.core.errors import FirnlineError
from firnline.data.store.calendars import DAY, MONTH
from firnline.data.store.layout import Header
from firnline.data.store.reader import Store
from firnline.data.windows.dates import places_in_cycle
from firnline.data.windows.index import Moments
from firnline.data.windows.transforms import log1p

_CHUNK_BYTES = 4 * 2**20


@dataclass(frozen=True)
class Sums:
    """Counts, means and squared distances from them. Merging these cannot go negative."""

    count: np.ndarray
    mean: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        """Along the first axis, skipping NaN."""
        known = ~np.isnan(values)
        distances = np.where(known, values, 0).astype(np.float64)
        count = known.sum(axis=0)
        with np.errstate(invalid="ignore"):  # Infinite values are refused in `moments`.
            mean = distances.sum(axis=0) / np.maximum(count, 1)
            distances -= mean
            distances *= known
        return cls(count, mean, np.einsum("i...,i...->...", distances, distances))

    def __add__(self, other: "Sums") -> "Sums":
        count, apart = self.count + other.count, other.mean - self.mean
        share = other.count / np.maximum(count, 1)
        squares = self.squares + other.squares + apart**2 * self.count * share
        return Sums(count, self.mean + apart * share, squares)

    def about_own_means(self) -> "Sums":
        return Sums(self.count, np.zeros_like(self.mean), self.squares)

    def moments(self, names: list[str]) -> dict[str, Moments]:
        """Of each channel of (channel, y, x) sums."""
        found = {}
        for name, count, means, squares in zip(
            names, self.count, self.mean, self.squares, strict=True
        ):
            if not count.any():
                raise FirnlineError(
                    f"{name} has no value in the training steps. Change `split`, or leave the "
                    "variable out of the dataset."
                )
            mean = (count * means).sum() / count.sum()
            std = np.sqrt((squares + count * (means - mean) ** 2).sum() / count.sum())
            if not np.isfinite(std):
                raise FirnlineError(f"{name} has infinite values. Mask them in its files.")
            constant = std <= 1e-12 * abs(mean) or std < np.finfo(np.float32).tiny
            found[name] = Moments(mean=float(mean), std=1.0 if constant else float(std))
        return found


def choose_seasons(
    header: Header, steps: dict[str, np.ndarray], stations: int = 1
) -> tuple[str, np.ndarray]:
    """The finest cycle that training sees often enough: its name, and each time's place in it.

    `steps` has the (member, time) mask of each split. If those are the series of `stations`, the
    median training station must see the cycle often enough, since each has its own climatology.
    """
    by_station = steps["train"].reshape(stations, -1, len(header.times))
    train = [masks.sum(axis=0, dtype=np.int32) for masks in by_station if masks.any()]
    used = np.any([mask.any(axis=0) for mask in steps.values()], axis=0)
    step = header.step_seconds
    hourly = " and time of day" if 0 < step < DAY else ""
    cycles = [(f"day of year{hourly}", 3)] if step <= DAY else []
    if step < 12 * MONTH:
        cycles.append((f"month{hourly}", 2))
    if hourly:
        cycles.append(("time of day", 2))
    for name, fewest in cycles:
        places = places_in_cycle(name, header.times, header.calendar)
        known, seasons = np.unique(places[used], return_inverse=True)
        rarest = [np.bincount(seasons, counts[used]).min() for counts in train]
        if rarest and np.median(rarest) >= fewest:
            return name, np.minimum(np.searchsorted(known, places), len(known) - 1).astype(np.int32)
    return "none", np.zeros(len(header.times), np.int32)


def measure(
    store: Store,
    train: np.ndarray,
    seasons: np.ndarray,
    means: np.ndarray,
    logs: bool,
    cpus: int,
    stations: np.ndarray | None = None,
) -> dict[str, dict[str, Moments]]:
    """Fills `means` with the climatology, in one pass over the training pointers `train`.

    For `per_station`, `stations` is the (y, x) mask of those that are trained on.
    """
    size = max(1, _CHUNK_BYTES // store.sharding.step_bytes)
    season = seasons[train % len(seasons)]
    order = np.argsort(season, kind="stable")
    groups = np.split(train[order], np.cumsum(np.bincount(season))[:-1])
    chunks = [(n, g[at : at + size]) for n, g in enumerate(groups) for at in range(0, len(g), size)]

    def sums(pointers: np.ndarray) -> tuple[Sums, Sums | None]:
        values = store.read(pointers)[:, 0]
        if stations is not None:
            values[..., ~stations] = np.nan
        plain = Sums.of(values)
        if logs:
            log1p(values)
        return plain, Sums.of(values) if logs else None

    nothing = Sums.of(np.empty((0, *means.shape[1:]), np.float32))
    totals = dict.fromkeys(("none", "anomaly", "log1p") if logs else ("none", "anomaly"), nothing)
    current = nothing
    results = _in_order(sums, [pointers for _, pointers in chunks], cpus)
    for at, (plain, logged) in enumerate(results):
        current += plain
        if logged:
            totals["log1p"] += logged
        if at + 1 == len(chunks) or chunks[at + 1][0] != chunks[at][0]:
            means[chunks[at][0]] = np.where(current.count, current.mean, np.nan)
            totals["none"] += current
            totals["anomaly"] += current.about_own_means()
            current = nothing

    header = store.header
    found = {name: total.moments(header.channels) for name, total in totals.items()}
    # A cell that training lacks in one season takes its own mean, or else its channel's.
    overall = np.array([found["none"][name].mean for name in header.channels])[:, None, None]
    fallback = np.where(totals["none"].count, totals["none"].mean, overall)
    for row in means:
        np.copyto(row, fallback, casting="same_kind", where=np.isnan(row))
    static = header.static[None].copy()
    if stations is not None:
        static[..., ~stations] = np.nan
        # A station that training has not seen gets the seasons of the others.
        is_known = totals["none"].count > 0
        for row in means:
            usual = row.mean(axis=(1, 2), where=is_known, keepdims=True)
            np.copyto(row, usual, where=~is_known)
    found["none"] |= Sums.of(static).moments(header.static_channels)
    if logs:
        log1p(static)
        found["log1p"] |= Sums.of(static).moments(header.static_channels)
    return found


def _in_order(
    function: Callable[[np.ndarray], tuple[Sums, Sums | None]], items: list[np.ndarray], cpus: int
) -> Iterator[tuple[Sums, Sums | None]]:
    """A few at a time, which bounds memory; and in order, so that `cpus` changes no digit."""
    with ThreadPoolExecutor(cpus) as pool:
        for at in range(0, len(items), 4 * cpus):
            yield from pool.map(function, items[at : at + 4 * cpus])
