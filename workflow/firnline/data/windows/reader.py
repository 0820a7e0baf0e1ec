"""Windows as trainers and notebooks read them.

A pointer names a step as `member * n_times + time`, and a window by its last input step. The
window's first target is the step `pointer + lead`. Masked cells are NaN, in inputs and in targets.
"""

import mmap
import os
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any

import cftime
import numpy as np

from firnline.code.freezing.frozen import FrozenCode
from firnline.core.checksums import digest
from firnline.core.errors import FirnlineError, suggest
from firnline.core.records.folds import FOLD, fold_folders
from firnline.core.records.layout import PHYSICAL_VARIABLE
from firnline.data.store.calendars import EPOCH
from firnline.data.windows.batches import Split
from firnline.data.windows.entry import open_entry
from firnline.data.windows.fields import Fields
from firnline.data.windows.index import INDEX, Variant
from firnline.data.windows.pointers import Places, Pointers, places_of, within_member
from firnline.data.windows.purity import Purity
from firnline.data.windows.read_ahead import ReadAhead, Values
from firnline.data.windows.settings import is_reference
from firnline.data.windows.transforms import Pipeline, users_function


def open_windows(path: str | os.PathLike[str], **variant: Any) -> "Windows":
    """Open results/windows/NAME/KEY or its manifest. Settings such as `length=4` pick a variant."""
    folder = Path(path).expanduser()
    return open_variant(folder.parent if folder.is_file() else folder, variant, test=True)


def open_variant(
    folder: Path, variant: dict[str, Any], *, test: bool, is_local: bool = False, seed: int = 0
) -> "Windows":
    """Cheap after the first call in a process: the store stays mapped."""
    folder = Path(folder).resolve()
    if folds := fold_folders(folder):
        if variant.get(FOLD) not in range(len(folds)):
            raise FirnlineError(
                f"These windows have {len(folds)} folds. Choose one of fold=0 to {len(folds) - 1}."
            )
        folder = folds[variant[FOLD]]
    return Windows(folder, variant, test, is_local, seed)


def _choose(variants: list[Variant], wanted: dict[str, Any]) -> Variant:
    known = variants[0].settings
    for name in wanted.keys() - known.keys():
        raise FirnlineError(f"These windows have no setting '{name}'. {suggest(name, known)}")

    def same(have: Any, want: Any) -> bool:
        return want == have or (isinstance(want, str | tuple) and have in ([want], list(want)))

    found = [v for v in variants if all(same(v.settings[k], want) for k, want in wanted.items())]
    if len(found) == 1:
        return found[0]
    axes = [k for k in known if any(v.settings[k] != known[k] for v in variants)] or list(wanted)
    choices = "; ".join(", ".join(f"{k}={v.settings[k]!r}" for k in axes) for v in variants)
    asked = f" with {wanted}" if wanted else ""
    raise FirnlineError(f"There are {len(found)} variants{asked}. Choose one of: {choices}.")


class Windows(Fields):
    """One variant of a windows entry. It pickles as a reference to its folder."""

    __module__ = "firnline"  # Pickles then hold the public name, which never moves.

    def __init__(
        self, folder: Path, variant: dict[str, Any], test: bool, is_local: bool, seed: int
    ) -> None:
        if not (folder / INDEX).is_file():
            raise FirnlineError(
                f"{folder} holds no finished windows over a dataset. Name a folder "
                "results/windows/NAME/KEY, or the manifest in it."
            )
        entry = open_entry(folder, test, is_local, (folder / INDEX).stat().st_mtime_ns)
        super().__init__(entry.inputs)
        chosen, header = _choose(entry.index.variants, variant), entry.header
        self._entry, self._reference = entry, (folder, chosen.settings, test, is_local, seed)

        self.variant: dict[str, Any] = chosen.model_dump()["settings"]
        self.identity: str = digest([entry.index.identity, self.variant])[:16]
        """The same wherever these windows lie, and different for any others."""
        self.length: int = self.variant["length"]
        self.lead: int = self.variant["lead"]
        self.horizon: int | None = self.variant.get("horizon")
        self.target: Fields = self if entry.targets is entry.inputs else Fields(entry.targets)
        """The dataset that holds the targets: these windows, but for `target_dataset`."""
        names = entry.names(self.variant)
        self.inputs: list[str] = names["inputs"]
        self.targets: list[str] = names["targets"]
        self.forcing_names: list[str] = names["forcings"]
        self.per_station: bool = entry.config.per_station
        self.members: list[str] = list(header.members)
        """With `per_station` each station counts as one: `STATION`, or `STATION/MEMBER`."""
        self.n_times: int = len(header.times)
        self.step: timedelta = timedelta(seconds=header.step_seconds)
        """From one step to the next. A month counts as a twelfth of 365.25 days."""
        self.synthetic: bool = header.synthetic or entry.targets.store.header.synthetic

        self._gave_physical = False
        self._purity: Purity | None = None
        self._steps = self.horizon or 1
        self._window_bytes = self.length * self._store.sharding.step_bytes
        self._window_bytes += self._steps * self.target._store.sharding.step_bytes
        self._inputs = self._transformed(self, self.inputs)
        self._targets = self._transformed(self.target, self.targets)

        self.train = Split(self, "train", chosen.train, seed, stride=self.variant["stride"])
        self.val = Split(self, "val", entry.index.val, seed, shift=-self.lead)
        self._test = Split(self, "test", entry.index.test, seed, shift=-self.lead) if test else None

    @property
    def test(self) -> "Split":
        if self._test is None:
            raise FirnlineError(
                "The test split is open only to `evaluate`, which runs once, on the winner. "
                "Score a generation on `trial.data.val`."
            )
        return self._test

    def gather(self, pointers: Any) -> np.ndarray:
        """The transformed inputs of windows: float32 (batch, length, input, y, x)."""
        return self._prepared(self._read_inputs, pointers)

    def gather_targets(self, pointers: Any) -> np.ndarray:
        """The transformed targets: float32 (batch, target, y, x), with any horizon second."""
        return self._prepared(self._read_targets, pointers)

    def truth(self, pointers: Any) -> np.ndarray:
        """The targets in physical units, shaped like `gather_targets`."""
        self._note_physical()
        return self._prepared(self._read_truth, pointers)

    def physical(self, targets: Any, pointers: Any) -> np.ndarray:
        """Undo the transform of the targets, or forecasts, of the windows at `pointers`."""
        self._note_physical()
        values, places = np.asarray(targets), self._target_places(pointers)
        frames = values.reshape(-1, *values.shape[2:]) if self.horizon else values
        return self._targets.invert(frames, places).reshape(values.shape)

    def target_climatology(self, pointers: Any) -> np.ndarray:
        """Shaped like `gather_targets`. Like `target_dates`, it goes on past the data's end."""
        return self._shaped(
            self.target._climatology_at(self._target_places(pointers), self.targets)
        )

    def target_dates(self, pointers: Any) -> np.ndarray:
        """The cftime dates of the targets: (batch,), or (batch, horizon)."""
        return self._dates_at(self._shaped(self._target_places(pointers).times))

    def dates(self, pointers: Any) -> np.ndarray:
        """The cftime date of each step."""
        return self._dates_at(places_of(pointers, self._entry.header.shape).times)

    def stations(self, pointers: Any) -> np.ndarray:
        """With `per_station`, the id of each pointer's station."""
        if not (names := self._entry.stations):
            raise FirnlineError("These windows hold all stations. Give them `per_station: true`.")
        series = places_of(pointers, self._entry.header.shape).members
        return np.asarray(np.array(names)[series // (len(self.members) // len(names))])

    def forcings(self, pointers: Any) -> np.ndarray:
        """float32 (batch, step, forcing), from a window's first input to its last target."""
        entry, ahead = self._entry, self.lead + self._steps - 1
        last_inputs = self._store.check(within_member(pointers, self.n_times), self.length)
        # In a sweep, a forcing tells no more of the test split than a field.
        if self._test is None:
            self._store.check(self._last_targets(pointers))
        if entry.forcings is None or entry.index.forcings is None:
            return np.empty((len(last_inputs), self.length + ahead, 0), np.float32)
        member, time = np.divmod(last_inputs[:, None], self.n_times)
        times = time + np.arange(1 - self.length, ahead + 1)
        values = entry.forcings[member % len(entry.forcings), times]
        if (lacking := np.argwhere(np.isnan(values))).size:
            window, step, column = lacking[0]
            raise FirnlineError(
                f"The forcing {self.forcing_names[column]} has no value for "
                f"{self._dates_at(times[window, step])}. Extend its dataset to that date."
            )
        if self.variant["transform"] != "none":
            mean, std = np.array([(m.mean, m.std) for m in entry.index.forcings.values()]).T
            values = (values - mean) / std
        return np.asarray(values, np.float32)

    def _prepared(self, read: Callable[[Any], Values], pointers: Any) -> Values:
        """`read(pointers)`. For the current batch of a loop, a thread may have it ready."""
        loop: ReadAhead | None = pointers.loop if isinstance(pointers, Pointers) else None
        if self._is_pure() and loop:
            return loop.read(read, pointers, self._is_pure)
        return read(pointers)

    def _is_pure(self) -> bool:
        return self._purity is None or self._purity.holds()

    def _read_inputs(self, pointers: Any) -> np.ndarray:
        return self._inputs.read(within_member(pointers, self.n_times), self.length)

    def _read_targets(self, pointers: Any) -> np.ndarray:
        return self._shaped(self._targets.read(self._last_targets(pointers), self._steps))

    def _read_both(self, pointers: Any) -> tuple[np.ndarray, np.ndarray]:
        return self._read_inputs(pointers), self._read_targets(pointers)

    def _read_truth(self, pointers: Any) -> np.ndarray:
        steps = self._last_targets(pointers)[:, None] + np.arange(1 - self._steps, 1)
        return self._shaped(self.target.frames(steps, self.targets))

    def _note_physical(self) -> None:
        """Tables, and searches over transforms, need to know which units a trainer scores in."""
        if not self._gave_physical and (mark := os.environ.get(PHYSICAL_VARIABLE)):
            Path(mark).touch()
        self._gave_physical = True

    def _last_targets(self, pointers: Any) -> np.ndarray:
        return within_member(pointers, self.n_times, self.lead + self._steps - 1)

    def _target_places(self, pointers: Any) -> Places:
        """(batch, horizon or 1)"""
        members, times = (
            each.reshape(-1, 1) for each in places_of(pointers, self._entry.header.shape)
        )
        return Places(members, times + self.lead + np.arange(self._steps))

    def _shaped(self, by_step: np.ndarray) -> np.ndarray:
        return by_step if self.horizon else by_step[:, 0]

    def _dates_at(self, times: np.ndarray) -> np.ndarray:
        calendar = self._entry.header.calendar
        return np.asarray(cftime.num2date(self._entry.seconds_at(times), EPOCH, calendar))

    def _touch(self, pointers: np.ndarray) -> None:
        """Bring the pages of these windows into the system's cache."""
        for pointer in pointers.tolist():
            inputs = self._store.pieces(pointer, self.length)
            targets = self.target._store.pieces(pointer + self.lead + self._steps - 1, self._steps)
            for piece in inputs + targets:
                flat = piece.reshape(-1)
                # Unlike a strided sum, this lets go of the interpreter however small it is.
                flat.take(np.arange(0, flat.size, mmap.PAGESIZE // flat.itemsize))

    def _transformed(self, fields: Fields, names: list[str]) -> Pipeline:
        transform, function = self.variant["transform"], None
        if is_reference(transform):
            key = self._entry.folder
            loaded = FrozenCode.of(key.results, key.plan()).load(transform)
            self._purity = Purity(loaded)
            function = users_function(
                loaded, transform, fields._store.header.channels, fields.channels
            )
        return fields._pipeline(names, transform, function)

    def __reduce__(self) -> tuple[Any, ...]:
        return Windows, self._reference

    def __repr__(self) -> str:
        return f"<Windows {self.variant}: {len(self.train)} train, {len(self.val)} val>"
