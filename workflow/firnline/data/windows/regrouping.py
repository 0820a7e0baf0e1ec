"""Writing a dataset's values station by station, for `per_station`.

In the store a station's values lie far apart, and picking them takes three times as long.
"""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np

from firnline.core.checksums import file_sha256
from firnline.core.errors import FirnlineError
from firnline.core.records.layout import KeyFolder, committed, key_folders
from firnline.core.records.models import Manifest
from firnline.data.store.layout import Header
from firnline.data.store.reader import Store
from firnline.data.windows.index import BY_STATION, COVERAGE, new_array, save_array
from firnline.data.windows.settings import WindowsConfig
from firnline.data.windows.stations import StationFiles, cells_of

_CHUNK_BYTES = 64 << 20


def write_station_files(
    folder: KeyFolder, config: WindowsConfig, stores: list[Store]
) -> StationFiles:
    """`stores` are the dataset and any `target_dataset`."""
    for name, store in zip(BY_STATION, stores, strict=False):
        file = folder.path / name
        file.parent.mkdir(exist_ok=True)
        if not file.exists() and not _link_from_other_entry(folder, name):
            _regroup(store, stores[0].header, file)
    first, last = (folder.path / name for name in (BY_STATION[0], BY_STATION[len(stores) - 1]))
    present, has_inputs = _coverage(first, stores[0].header, config.inputs)
    _, has_targets = _coverage(last, stores[-1].header, config.targets)
    save_array(folder.path / COVERAGE, np.stack([present, has_inputs, has_targets]))
    return StationFiles.open(folder.path, len(stores))


def _link_from_other_entry(folder: KeyFolder, name: str) -> bool:
    """So that entries over the same datasets, such as one for each basin, share the bytes."""

    def datasets(of: KeyFolder) -> list[object]:
        return [of.plan().inputs.get(setting) for setting in ("dataset", "target_dataset")]

    for other in key_folders(folder.results, folder.section):
        with suppress(FirnlineError, OSError, ValueError):  # It is unfinished or damaged.
            if (other.path / name).exists() and datasets(other) == datasets(folder):
                recorded = Manifest.read(committed(other.manifest())).outputs.get(name)
                if file_sha256(other.path / name) == recorded:
                    os.link(other.path / name, folder.path / name)
                    return True
    return False


def _regroup(store: Store, inputs: Header, file: Path) -> None:
    cells, (members, n_times, channels) = cells_of(store.header, inputs), store.header.shape[:3]
    unfinished = file.with_suffix(".tmp")
    values = new_array(unfinished, (len(cells) * members, n_times, channels))
    size = max(1, _CHUNK_BYTES // (4 * channels * max(len(cells), store.header.lat.size)))
    for member in range(members):
        for start in range(0, n_times, size):
            is_present = store.present[member, start : start + size]
            steps = store.read(member * n_times + start + np.flatnonzero(is_present))
            block = np.full((len(is_present), channels, len(cells)), np.nan, np.float32)
            block[is_present] = steps.reshape(-1, channels, store.header.lat.size)[..., cells]
            block[..., cells < 0] = np.nan
            values[member::members, start : start + size] = block.transpose(2, 0, 1)
    values.flush()
    unfinished.rename(file)


def _coverage(file: Path, header: Header, choices: list[list[str]] | None) -> np.ndarray:
    """Two masks, packed as bits: where a series has any channel, and where it has all chosen."""
    is_chosen = np.isin(header.channels, np.concatenate(choices or [header.channels]))
    known = (~np.isnan(series.T, order="C") for series in np.load(file, mmap_mode="r"))
    masks = [np.packbits([each.any(axis=0), each[is_chosen].all(axis=0)], -1) for each in known]
    return np.stack(masks, axis=1)
