"""What is done to values on their way from the store into a batch, and back."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from firnline.core.errors import FirnlineError
from firnline.data.store.buffers import empty
from firnline.data.store.reader import SMALL_WINDOW, Store
from firnline.data.windows.index import Moments
from firnline.data.windows.pointers import Places
from firnline.data.windows.settings import is_reference
from firnline.data.windows.stations import StationStore

Function = Callable[[np.ndarray], np.ndarray]


def steps_of(transform: Any, channel: str, static: bool = False) -> tuple[str, bool]:
    """What comes first for a channel (none, anomaly or log1p), and whether to standardize then."""
    if is_reference(transform):
        return "none", False
    name = transform.get(channel, "standardize") if isinstance(transform, dict) else transform
    first = name.removesuffix("standardize").removesuffix("+") or "none"
    # A static field is its own climatology, and its anomaly would be all zeros.
    return "none" if static and first == "anomaly" else first, name.endswith("standardize")


def log1p(values: np.ndarray) -> None:
    """In place. Packing and interpolation leave slightly negative rain, which counts as none."""
    np.log1p(np.maximum(values, 0, out=values), out=values)


def users_function(
    function: Any, reference: str, stored: list[str], channels: list[str] | None = None
) -> Function:
    """A user's transform of (step, channel, y, x), checked on every call.

    It is handed the `stored` channels in the order of `channels`.
    """
    if channels and channels != stored:
        inner = users_function(function, reference, channels)
        order = [stored.index(name) for name in channels]
        return lambda frames: inner(frames[:, order])[:, np.argsort(order)]
    named = inspect.isfunction(function) and "channels" in inspect.signature(function).parameters
    extra = {"channels": list(stored)} if named else {}

    def apply(frames: np.ndarray) -> np.ndarray:
        result = np.asarray(function(frames, **extra))
        if result.shape != frames.shape:
            raise FirnlineError(
                f"{reference} got an array (step, channel, y, x) of shape {frames.shape} and "
                f"returned shape {result.shape}. Return the same shape."
            )
        return result.astype(np.float32, copy=False)

    return apply


@dataclass(frozen=True)
class Climatology:
    means: np.ndarray
    rows: Callable[[np.ndarray], np.ndarray]
    """The row of `means` for places on the time axis."""
    cells: np.ndarray | None = None
    """For `per_station`: the cell of each series, or -1 if a `target_dataset` lacks its station."""

    def at(self, places: Places, channels: Sequence[int]) -> np.ndarray:
        """(*places, channel, y, x)"""
        rows = self.rows(places.times)[..., None]
        if self.cells is None:
            return np.asarray(self.means[rows, channels])
        cells = self.cells[places.members][..., None]
        found = self.means.reshape(*self.means.shape[:2], -1)[rows, channels, cells]
        if (cells < 0).any():
            found = np.where(cells < 0, self._of_all_cells[rows, channels], found)
        return np.asarray(found[..., None, None])

    @functools.cached_property
    def _of_all_cells(self) -> np.ndarray:
        return np.asarray(self.means.mean(axis=(2, 3)))


class Pipeline:
    """Reads some channels of a store, transformed."""

    def __init__(
        self,
        store: Store,
        names: Sequence[str],
        transform: Any,
        statistics: Mapping[str, Mapping[str, Moments]],
        climatology: Climatology,
        function: Function | None = None,
    ) -> None:
        header = store.header
        self._store, self._climatology, self._function = store, climatology, function
        self._names = list(names)
        steps = [steps_of(transform, n, n in header.static_channels) for n in names]
        self._first = [first for first, _ in steps]
        plain = Moments(mean=0, std=1)
        moments = [
            statistics[first][name] if scaled else plain
            for name, (first, scaled) in zip(names, steps, strict=True)
        ]
        self._mean = np.array([m.mean for m in moments], np.float32)[:, None, None]
        self._std = np.array([m.std for m in moments], np.float32)[:, None, None]
        self._scaled = any(scaled for _, scaled in steps)
        self._affine = set(self._first) == {"none"}
        self._whole = self._names == header.channels
        self._sources = [(header.channels + header.static_channels).index(n) for n in names]

    def read(self, pointers: Any, length: int) -> np.ndarray:
        """(pointer, length, channel, y, x) for the steps that end at each pointer."""
        store = self._store
        pointers = store.check(pointers, length)
        out = empty((len(pointers), length, len(self._names), *store.header.lat.shape))
        steps = pointers[:, None] % store.n_times + np.arange(1 - length, 1)
        if length * store.sharding.step_bytes < SMALL_WINDOW and len(pointers):
            source = store.read(pointers, length)
            self._fill(
                out.reshape(-1, *out.shape[2:]),
                source.reshape(-1, *source.shape[2:]),
                steps.ravel(),
            )
            return out
        # A window at a time, so that each pass over it finds it in the processor's cache.
        for window, its_steps, pointer in zip(out, steps, pointers.tolist(), strict=True):
            at = 0
            for piece in store.pieces(pointer, length):
                self._fill(window[at : at + len(piece)], piece, its_steps[at : at + len(piece)])
                at += len(piece)
        return out

    def _fill(self, out: np.ndarray, source: np.ndarray, steps: np.ndarray) -> None:
        if self._function:
            source = self._function(source.copy())
        if self._whole and self._affine:
            if not self._scaled:
                out[...] = source
                return
            np.subtract(source, self._mean, out=out)
        else:
            dynamic = source.shape[1]
            for place, (channel, first) in enumerate(zip(self._sources, self._first, strict=True)):
                values = out[:, place]
                if channel >= dynamic:
                    values[...] = self._store.header.static[channel - dynamic]
                else:
                    values[...] = source[:, channel]
                if first == "log1p":
                    log1p(values)
                elif first == "anomaly":
                    values -= self._climatology.means[self._climatology.rows(steps), channel]
            if not self._scaled:
                return
            out -= self._mean
        out /= self._std

    def invert(self, values: np.ndarray, places: Places) -> np.ndarray:
        """Physical values for transformed (step, channel, y, x), with a place for each step."""
        if self._function:
            raise FirnlineError(
                "Firnline cannot undo your own transform. `frames()` gives the physical values."
            )
        out = np.asarray(values, np.float32) * self._std + self._mean
        for place, (channel, first) in enumerate(zip(self._sources, self._first, strict=True)):
            if first == "log1p":
                out[:, place] = np.expm1(out[:, place])
            elif first == "anomaly":
                out[:, place] += self._climatology.at(places, [channel]).reshape(out[:, 0].shape)
        return out


def _as_slice(numbers: list[int]) -> slice | list[int]:
    """If they are consecutive, as they usually are. A slice is much quicker than a list."""
    is_run = numbers and numbers == list(range(numbers[0], numbers[-1] + 1))
    return slice(numbers[0], numbers[-1] + 1) if is_run else numbers


class StationPipeline(Pipeline):
    """Its windows are small, so it works on a channel of the whole batch at a time."""

    _store: StationStore

    def read(self, pointers: Any, length: int) -> np.ndarray:
        store, n_channels = self._store, len(self._store.header.channels)
        pointers = store.check(pointers, length)
        series, last = np.divmod(pointers[:, None], store.n_times)
        places = [place for place, source in enumerate(self._sources) if source < n_channels]
        channels = [self._sources[place] for place in places]
        values = store.windows(pointers, length)
        if self._function and len(pointers):
            values = self._function(values.reshape(-1, n_channels, 1, 1)).reshape(values.shape)
        for place, channel in zip(places, channels, strict=True):
            own = values[..., channel]
            if self._first[place] == "anomaly":
                steps = Places(series, last + np.arange(1 - length, 1))
                own -= self._climatology.at(steps, [channel]).reshape(own.shape)
            self._rescale(own, place)
        out = empty((len(pointers), length, len(self._names)))
        if len(places) < len(self._names):
            out[...] = self._static[store.cells[series]]
        out[..., _as_slice(places)] = values[..., _as_slice(channels)]
        return out.reshape(*out.shape, 1, 1)

    @functools.cached_property
    def _static(self) -> np.ndarray:
        """(cell, name): the transformed static fields, and 0 in the place of each channel."""
        header = self._store.dataset.header
        table = np.zeros((header.lat.size, len(self._names)), np.float32)
        for place, name in enumerate(self._names):
            if name in header.static_channels:
                table[:, place] = header.static[header.static_channels.index(name)].ravel()
                self._rescale(table[:, place], place)
        return table

    def _rescale(self, values: np.ndarray, place: int) -> None:
        """In place."""
        if self._first[place] == "log1p":
            log1p(values)
        if self._scaled:
            values -= self._mean[place, 0]
            values /= self._std[place, 0]
