"""What the models on a windows entry are scored on, in a form that compares between entries."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from firnline.core.records.folds import fold_folders
from firnline.core.records.layout import KeyFolder, committed
from firnline.data.windows.entry import OpenEntry, open_if_stored
from firnline.data.windows.index import Statistics
from firnline.data.windows.settings import is_reference
from firnline.data.windows.transforms import steps_of


@dataclass(frozen=True)
class Targets:
    dataset: str
    """The folder of the one that they come from."""
    units: dict[str, str]
    """Of each of its channels."""
    steps: list[str]
    """For each fold, a checksum of the members and dates of the validation and test targets."""
    statistics: list[Statistics]
    """For each fold."""
    code: dict[str, str]
    """The fingerprints of the user's transforms."""

    def names(self, variant: dict[str, Any]) -> list[str]:
        return sorted(variant.get("targets") or self.units)

    def scaling(self, variant: dict[str, Any]) -> list[Any]:
        """Equal for variants that give these targets the same values."""
        if is_reference(transform := variant["transform"]):
            return [transform, self.code]
        found: list[Any] = []
        for name in self.names(variant):
            first, is_standardized = steps_of(transform, name)
            found += [first, is_standardized]
            if is_standardized or first == "anomaly":
                moments = (statistics[first][name] for statistics in self.statistics)
                found += [f"{each.mean:.6g} {each.std:.6g}" for each in moments]
        return found


def targets_of(path: Path) -> Targets | None:
    """None unless these are finished windows over a dataset that is still there."""
    folder = KeyFolder(path)
    if not committed(folder.manifest()).exists() or "dataset" not in (plan := folder.plan()).inputs:
        return None
    entries = [entry for fold in fold_folders(path) or [path] if (entry := open_if_stored(fold))]
    if not entries:
        return None
    header = entries[0].target_store.header
    return Targets(
        dataset=plan.inputs.get("target_dataset", plan.inputs["dataset"]).folder,
        units={name: header.units[name] for name in header.channels},
        steps=[_steps(entry) for entry in entries],
        statistics=[entry.targets.statistics for entry in entries],
        code=plan.code.fingerprints,
    )


def _steps(entry: OpenEntry) -> str:
    """A pointer's number depends on the dataset of the inputs, so it is put into words."""
    header, checksum = entry.header, hashlib.sha256()
    for stretches in (entry.index.val, entry.index.test):
        firsts, stops = np.array(stretches, np.int64).reshape(-1, 2).T
        members, times = np.divmod(firsts, len(header.times))
        names = [header.members[member] for member in members]
        parts = [names, header.times[times].tolist(), (stops - firsts).tolist()]
        checksum.update(repr(parts).encode())
    return checksum.hexdigest()
