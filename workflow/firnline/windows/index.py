"""The files of a windows entry, which the job writes and the reader opens."""

from typing import Any

from firnline.records.models import FORMAT, Record

INDEX = "index.json"
CLIMATOLOGY = "climatology.npy"
"""float32 (season, channel, y, x)"""
SEASONS = "seasons.npy"
"""For each time step, its row of the climatology."""

Stretches = list[tuple[int, int]]
"""Runs of consecutive pointers, each as its first and the one after its last."""


class Moments(Record):
    mean: float
    std: float
    """1 for a constant channel."""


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
    """Pointers to the targets, which all variants share. Those of `train` are to last inputs."""
    test: Stretches
    statistics: dict[str, dict[str, Moments]]
    """Of the training steps, by what was done to them (none, anomaly, log1p) and by channel."""
