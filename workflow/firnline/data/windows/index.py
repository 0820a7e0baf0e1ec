"""The files of a windows entry, which the job writes and the reader opens."""

import io
from pathlib import Path
from typing import Any

import numpy as np

from firnline.core.files import json_bytes, replace_file
from firnline.core.records.models import FORMAT, Record

INDEX = "index.json"
CLIMATOLOGY = "climatology.npy"
"""float32 (season, channel, y, x)"""
SEASONS = "seasons.npy"
"""For each time step, its row of the climatology."""
TARGET_CLIMATOLOGY = "target_climatology.npy"
"""The same for a `target_dataset`."""
FORCINGS = "forcings.npy"
"""float32 (member or 1, time, forcing), physical, and up to the last window's last target."""
COVERAGE = "coverage.npy"
"""For `per_station`: the masks of `Coverage`, packed as bits along time."""
BY_STATION = ("by_station/dataset.npy", "by_station/target_dataset.npy")
"""For `per_station`: the datasets' values as float32 (series, time, channel)."""
FILES = (INDEX, CLIMATOLOGY, TARGET_CLIMATOLOGY, SEASONS, FORCINGS, COVERAGE, *BY_STATION)


Stretches = list[tuple[int, int]]
"""Runs of consecutive pointers, each as its first and the one after its last."""


class Moments(Record):
    mean: float
    std: float
    """1 for a constant channel."""


Statistics = dict[str, dict[str, Moments]]
"""Of the training steps, by what was done to them (none, anomaly, log1p) and by channel."""


class Variant(Record):
    settings: dict[str, Any]
    train: Stretches


class Index(Record):
    format: int = FORMAT
    identity: str
    dataset: str
    """The dataset's folder, relative to this one."""
    variants: list[Variant]
    val: Stretches
    """Pointers to first targets, which all variants share. `train` points to last inputs."""
    test: Stretches
    statistics: Statistics
    target_statistics: Statistics | None = None
    forcings: dict[str, Moments] | None = None
    """By column. The clock's have mean 0 and spread 1, whatever was measured."""
    cycle: str | None = None
    """That of the climatology, where it does not follow from this entry's split alone."""
    entry: str | None = None
    """In a fold, and in windows adapted to a model: their entry's folder, relative to this one."""
    fold: int | None = None
    order: dict[str, list[str]] | None = None
    """In adapted windows: the model's `inputs`, `targets`, `channels` and `target_channels`."""

    def to_bytes(self) -> bytes:
        return json_bytes(self.model_dump(mode="json", exclude_none=True))


def save_array(file: Path, values: np.ndarray) -> None:
    content = io.BytesIO()
    np.save(content, values)
    replace_file(file, content.getvalue())


def new_array(file: Path, shape: tuple[int, ...]) -> np.memmap:
    """A float32 .npy file, mapped for writing."""
    values: np.memmap = np.lib.format.open_memmap(file, "w+", np.float32, shape)
    # Claims the space now: a full disk would kill a process that writes through a mapping.
    with file.open("r+b") as opened:
        opened.seek(values.offset)
        for row in values:
            opened.write(bytes(row.nbytes))
    return values
