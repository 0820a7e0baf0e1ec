"""Whether two windows entries give a trainer the same steps, however they are stored."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields
from typing import Any

import numpy as np

from firnline.config.windows import WindowsConfig
from firnline.records.layout import KeyFolder, committed
from firnline.records.models import Manifest
from firnline.stages.variants import Likeness
from firnline.storage.checksums import digest
from firnline.storage.files import json_bytes, read_json, replace_file
from firnline.store.layout import STORE, Header, unbroken_steps
from firnline.store.reader import Store
from firnline.windows.index import CLIMATOLOGY, INDEX, SEASONS, Index, Stretches
from firnline.windows.splits import open_to_training

_CHUNK_BYTES = 16 << 20
_BY_STEP = ("members", "times", "breaks")


class _Side:
    def __init__(self, folder: KeyFolder) -> None:
        self.folder, self.plan = folder, folder.plan()
        self.index = Index.read(folder.path / INDEX)
        dataset = folder.input(self.plan.inputs["dataset"])
        self.store = Store(dataset.path / STORE)
        self.header = self.store.header
        self.content = digest(Manifest.read(committed(dataset.manifest())).outputs)
        split = WindowsConfig.model_validate(self.plan.settings).split
        self.open = open_to_training(split, self.header, self.store.present)
        self.seasons = np.load(folder.path / SEASONS)

    def named(self, pointers: Any) -> tuple[np.ndarray, np.ndarray]:
        """The member and time of steps. A pointer's number shifts when a dataset grows."""
        member, time = np.divmod(np.asarray(pointers, np.int64), self.store.n_times)
        return np.array(self.header.members)[member], self.header.times[time]

    def stretches(self, stretches: Stretches) -> list[np.ndarray]:
        firsts, stops = np.array(stretches).T
        return [*self.named(firsts), stops - firsts]

    def steps(self, mask: np.ndarray) -> list[np.ndarray]:
        pointers = np.flatnonzero(mask)
        unbroken = unbroken_steps(mask, self.header.breaks).ravel()[pointers]
        return [*self.named(pointers), unbroken, self.seasons[pointers % self.store.n_times]]

    def for_training(self, variants: list[dict[str, Any]], statistics: set[str]) -> list[Any]:
        facts = [getattr(self.header, f.name) for f in fields(Header) if f.name not in _BY_STEP]
        facts += [self.plan.code.fingerprints, {k: self.index.statistics[k] for k in statistics}]
        facts += [np.load(self.folder.path / CLIMATOLOGY, mmap_mode="r"), *self.steps(self.open)]
        for settings in variants:
            [variant] = (each for each in self.index.variants if each.settings == settings)
            facts += self.stretches(variant.train)
        return facts + self.stretches(self.index.val)

    def for_evaluation(self) -> list[Any]:
        return self.steps(self.store.present) + self.stretches(self.index.test)


def likeness(new: KeyFolder, old: KeyFolder, variants: list[dict[str, Any]]) -> Likeness:
    a, b = _Side(new), _Side(old)
    statistics = a.index.statistics.keys() & b.index.statistics.keys()
    if not _equal(*(side.for_training(variants, statistics) for side in (a, b))):
        return Likeness()
    if not _same_values(a, b, "open", lambda side: side.open):
        return Likeness()
    differences = {
        "identity": a.index.identity != b.index.identity,
        "n_times": a.store.n_times != b.store.n_times,
        "members": a.header.members != b.header.members,
        "pointers": not np.array_equal(np.flatnonzero(a.open), np.flatnonzero(b.open)),
    }
    whole = _equal(a.for_evaluation(), b.for_evaluation()) and _same_values(
        a, b, "closed", lambda side: side.store.present & ~side.open
    )
    return Likeness(True, whole, frozenset(name for name, is_so in differences.items() if is_so))


def _equal(first: list[Any], second: list[Any]) -> bool:
    return all(
        np.array_equal(x, y, equal_nan=x.dtype.kind == "f") if isinstance(x, np.ndarray) else x == y
        for x, y in zip(first, second, strict=True)
    )


def _same_values(a: _Side, b: _Side, which: str, mask: Callable[[_Side], np.ndarray]) -> bool:
    """The answer is kept, since every run of a grid asks, and it may take reading both stores."""
    if a.content == b.content:
        return True
    answer = (
        a.folder.path
        / "compared"
        / f"{b.plan.key}-{digest([a.content, b.content])[:12]}-{which}.json"
    )
    with suppress(OSError, ValueError):
        return read_json(answer) is True
    ours, theirs = np.flatnonzero(mask(a)), np.flatnonzero(mask(b))
    size = max(1, _CHUNK_BYTES // a.store.sharding.step_bytes)
    same = all(
        a.store.read(ours[at : at + size]).tobytes()
        == b.store.read(theirs[at : at + size]).tobytes()
        for at in range(0, len(ours), size)
    )
    with suppress(OSError):
        replace_file(answer, json_bytes(same), durable=False)
    return same
