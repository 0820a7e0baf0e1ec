"""Whether two windows entries give a trainer the same steps, however they are stored."""

from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from firnline.core.checksums import digest
from firnline.core.files import json_bytes, read_json, replace_file
from firnline.core.records.folds import FOLD, fold_folder
from firnline.core.records.layout import committed
from firnline.core.records.models import Manifest
from firnline.data.store.layout import Header, unbroken_steps
from firnline.data.windows.entry import OpenEntry
from firnline.data.windows.fields import Side
from firnline.data.windows.index import Stretches
from firnline.planning.stages.variants import Likeness

_CHUNK_BYTES = 16 << 20
_BY_STEP = ("members", "times", "breaks")


class _Compared(OpenEntry):
    """Its methods list facts that must be equal. A pointer's number shifts when a dataset grows."""

    @property
    def content(self) -> str:
        """Equal if the stores have the same bytes."""
        inputs = self.folder.plan().inputs
        edges = (inputs[name] for name in ("dataset", "target_dataset") if name in inputs)
        return digest(
            [Manifest.read(committed(self.folder.input_manifest(e))).outputs for e in edges]
        )

    def for_training(self, variants: list[dict[str, Any]], firsts: set[str]) -> list[Any]:
        facts: list[Any] = [list((self.index.forcings or {}).items())]
        facts += [len(self.sides), *self._steps(self.open_steps), *self._stretches(self.index.val)]
        facts += [self.config.per_station, *(side.channels for side in self.sides)]
        for side in self.sides:
            header = side.dataset.header
            facts += [getattr(header, f.name) for f in fields(Header) if f.name not in _BY_STEP]
            facts += [{first: side.statistics[first] for first in firsts}, side.climatology.means]
        for settings in variants:
            [variant] = (each for each in self.index.variants if each.settings == settings)
            facts += [self.names(settings), *self._stretches(variant.train)]
        return facts

    def for_evaluation(self) -> list[Any]:
        return self._steps(self.present) + self._stretches(self.index.test)

    def _named(self, pointers: np.ndarray) -> list[Any]:
        member, time = np.divmod(pointers, len(self.header.times))
        used, counts = np.unique(member, return_counts=True)  # The pointers are in order.
        return [np.array(self.header.members)[used], counts, self.header.times[time]]

    def _stretches(self, stretches: Stretches) -> list[Any]:
        firsts, stops = np.array(stretches).T
        return [*self._named(firsts), stops - firsts]

    def _steps(self, mask: np.ndarray) -> list[Any]:
        member, time = np.nonzero(mask)
        forcings = (
            np.empty(0)
            if self.forcings is None
            else self.forcings[member % len(self.forcings), time]
        )
        unbroken = unbroken_steps(mask, self.header.breaks)[mask]
        has_target = self.targets.store.present[mask]
        return [
            *self._named(np.flatnonzero(mask)),
            unbroken,
            has_target,
            self.seasons[time],
            forcings,
        ]


def likeness(new: Path, old: Path, variants: list[dict[str, Any]]) -> Likeness:
    a, b = (_Compared(fold_folder(each, variants[0].get(FOLD))) for each in (new, old))
    firsts = a.index.statistics.keys() & b.index.statistics.keys()
    if not _equal(a.for_training(variants, firsts), b.for_training(variants, firsts)):
        return Likeness()
    if not _same_values(a, b, a.open_steps, b.open_steps):
        return Likeness()
    differences = {
        "identity": a.index.identity != b.index.identity,
        "n_times": len(a.header.times) != len(b.header.times),
        "members": a.header.members != b.header.members,
        "pointers": not np.array_equal(np.flatnonzero(a.open_steps), np.flatnonzero(b.open_steps)),
    }
    whole = _equal(a.for_evaluation(), b.for_evaluation()) and _same_values(
        a, b, a.present & ~a.open_steps, b.present & ~b.open_steps
    )
    return Likeness(True, whole, frozenset(name for name, is_so in differences.items() if is_so))


def _equal(first: list[Any], second: list[Any]) -> bool:
    def same(x: Any, y: Any) -> bool:
        if isinstance(x, np.ndarray) and isinstance(y, np.ndarray):
            return np.array_equal(x, y, equal_nan=x.dtype.kind == "f")
        return not (isinstance(x, np.ndarray) or isinstance(y, np.ndarray)) and x == y

    return len(first) == len(second) and all(map(same, first, second))


def _same_values(a: _Compared, b: _Compared, *masks: np.ndarray) -> bool:
    """The answer is kept, since every run of a grid asks, and it may take reading both stores."""
    contents = [a.content, b.content]
    if contents[0] == contents[1]:
        return True
    asked = digest([contents, [np.packbits(mask).tobytes().hex() for mask in masks]])
    answer = a.folder.path / "compared" / f"{asked[:16]}.json"
    with suppress(OSError, ValueError):
        return read_json(answer) is True
    same = all(_same_side(sides, masks) for sides in zip(a.sides, b.sides, strict=True))
    with suppress(OSError):
        replace_file(answer, json_bytes(same), durable=False)
    return same


def _same_side(sides: tuple[Side, Side], masks: tuple[np.ndarray, ...]) -> bool:
    a, b = (side.store for side in sides)
    ours, theirs = np.flatnonzero(masks[0] & a.present), np.flatnonzero(masks[1] & b.present)
    size = max(1, _CHUNK_BYTES // a.sharding.step_bytes)
    return all(
        a.read(ours[at : at + size]).tobytes() == b.read(theirs[at : at + size]).tobytes()
        for at in range(0, len(ours), size)
    )
