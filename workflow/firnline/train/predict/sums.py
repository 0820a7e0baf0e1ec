"""One pass over a target's forecasts, which leaves the sums that its scores are made of.

Dates are summed into a fixed number of bins, so memory does not grow with the period.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from firnline.core.processes.signals import raise_if_terminated
from firnline.data.windows.reader import Windows
from firnline.train.predict.bootstrap import MOST_BINS
from firnline.train.predict.formulas import FORMULAS, TERMS, Sample, Sums
from firnline.train.predict.spread import SpreadSums
from firnline.train.predict.store import PredictionStore
from firnline.train.predict.summary import WINNER

_VALUES_AT_ONCE = 2**18


class TargetSums:
    """Every forecast counts on the same values: those that the truth and all forecasts have."""

    def __init__(
        self,
        store: PredictionStore,
        data: Windows,
        target: str,
        scores: Sequence[str],
        scratch: Path,
        *,
        with_persistence: bool,
    ) -> None:
        self._store, self._data, self._target = store, data, target
        baselines = ["persistence", "climatology"] if with_persistence else ["climatology"]
        is_ensemble = store.realizations > 1
        self.forecasts = ["model", *([WINNER] if is_ensemble else []), *baselines]
        self._terms = sorted({"weight"}.union(*(FORMULAS[name].terms for name in scores)))
        leads = data.horizon or 1
        self._shape = min(store.n_dates, MOST_BINS), leads, len(store.stations) or 1
        # On disk, since thousands of stations with many leads make gigabytes.
        with TemporaryFile(dir=scratch) as file:
            shape = len(self.forecasts), len(self._terms), *self._shape
            self._sums = np.asarray(np.memmap(file, float, "w+", shape=shape))
        self.spread = SpreadSums(leads, data.target.std[target]) if is_ensemble else None
        self.with_truth = self.with_model = self.scored = 0
        """How many values have a truth; a forecast of the model too; and every forecast."""
        self.with_baselines = 0
        """How many have a truth and every baseline."""
        for block in store.blocks:
            self._add_block(block)
            raise_if_terminated()

    def of(self, forecast: str) -> Sums:
        """Each term as (bin, lead, station). A grid counts as one station."""
        return dict(zip(self._terms, self._sums[self.forecasts.index(forecast)], strict=True))

    def _add_block(self, block: np.ndarray) -> None:
        stored, places = self._store.read(block, self._target), self._store.places_of(block)
        n_bins, n_leads, n_stations = self._shape
        bins = places.dates * n_bins // self._store.n_dates
        rows = (bins[:, None] * n_leads + np.arange(n_leads)) * n_stations
        cells = np.arange(1 if self._data.per_station else n_stations)
        slots = (rows + places.stations[:, None])[..., None] + cells
        size = max(_VALUES_AT_ONCE // stored[:, 0].size, 1)
        for part in (slice(at, at + size) for at in range(0, len(block), size)):
            for forecast, sample, weights in self._samples(block[part], stored[:, part]):
                if forecast == "model" and self.spread:
                    self.spread.add(sample, weights)
                for name, sums in self.of(forecast).items():
                    values = weights * TERMS[name](sample)
                    values = values if self._store.stations else values.sum(axis=2)
                    np.add.at(sums.reshape(-1), slots[part].ravel(), values.ravel())
        self._data._entry.targets.dataset.unmap()

    def _samples(
        self, pointers: np.ndarray, stored: np.ndarray
    ) -> Iterator[tuple[str, Sample, np.ndarray]]:
        """Each forecast with the weights, as (window, lead, cell). What is not scored is 0."""
        data, shape = self._data, stored.shape[1:]
        truth = self._observed(pointers[:, None] + data.lead + np.arange(shape[1]), pointers)
        number = data.targets.index(self._target)
        climatology = data.target_climatology(pointers)[..., number, :, :].reshape(shape)
        forecasts = {"model": stored, WINNER: stored[:1], "climatology": climatology[None]}
        counts = ~np.isnan(truth)
        self.with_truth += int(counts.sum())
        has_model = ~np.isnan(stored).any(axis=0)
        self.with_model += int((counts & has_model).sum())
        if "persistence" in self.forecasts:
            forecasts["persistence"] = self._observed(pointers[:, None], pointers)[None]
            counts &= ~np.isnan(forecasts["persistence"][0])
        self.with_baselines += int(counts.sum())
        counts &= has_model
        self.scored += int(counts.sum())

        def counted(values: np.ndarray) -> np.ndarray:
            return np.where(counts, values, 0).astype(float)

        weights = counted(data.target.weights.ravel())
        truth, climatology = counted(truth), counted(climatology)
        for name in self.forecasts:
            own = counted(forecasts[name])
            yield name, Sample(own, own.mean(axis=0), truth, climatology), weights

    def _observed(self, steps: np.ndarray, pointers: np.ndarray) -> np.ndarray:
        """(window, step, cell). NaN in gaps, and past the end of each window's series."""
        fields, n_times = self._data.target, self._data.n_times
        exists = steps // n_times == pointers[:, None] // n_times
        exists[exists] = fields._store.present.ravel()[steps[exists]]
        values = np.full((*steps.shape, fields.lat.size), np.nan, np.float32)
        if exists.any():
            frames = fields.frames(steps[exists], [self._target])
            values[exists] = frames.reshape(len(frames), -1)
        return values
