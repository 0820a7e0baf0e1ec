"""A store as a lazy xarray Dataset."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path

import dask.array
import numpy as np
import xarray

from firnline.core.errors import FirnlineError
from firnline.core.records.layout import KeyFolder, committed
from firnline.data.store.axes import grid_axes, time_axis
from firnline.data.store.layout import AREA, AREA_MEANING, STORE
from firnline.data.store.reader import Store

_CHUNK_BYTES = 8 << 20


def open_dataset(path: str | os.PathLike[str]) -> xarray.Dataset:
    """Open results/datasets/NAME/KEY, its manifest or its store; or NAME, if it has one key.

    Each channel is a variable over `member`, `time` and the grid. Steps without data are NaN.
    A mesh has the coordinate `cell_area`, if its areas are known.
    """
    store = Store(_store_at(Path(path).expanduser().resolve()))
    header = store.header
    grid, coordinates = grid_axes(header)
    coordinates["member"] = ("member",), np.array(header.members, object), {}
    coordinates["time"] = time_axis(header.times, header.calendar)
    if header.has_cell_areas and grid and AREA not in header.units:
        assert header.area is not None
        coordinates[AREA] = tuple(grid), np.ravel(header.area), {"long_name": AREA_MEANING}
    variables = {}
    steps = max(1, _CHUNK_BYTES // (4 * header.lat.size))
    for number, name in enumerate(header.channels):
        channel = _Channel(store, number, tuple(grid.values()))
        chunks = (1, steps, *grid.values())
        values = dask.array.from_array(
            channel, chunks, name=False, fancy=False, meta=np.empty(0, "f4")
        )
        variables[name] = ("member", "time", *grid), values, {"units": header.units[name]}
    for name, field in zip(header.static_channels, header.static, strict=True):
        variables[name] = (
            tuple(grid),
            field.reshape(tuple(grid.values())),
            {"units": header.units[name]},
        )
    plain = xarray.Dataset(
        variables, coordinates, {"synthetic": "true"} if header.synthetic else {}
    )
    with warnings.catch_warnings():  # It says so when dates must be cftime's.
        warnings.simplefilter("ignore", xarray.SerializationWarning)
        return xarray.decode_cf(plain, decode_timedelta=False)


def with_common_areas(datasets: Sequence[xarray.Dataset]) -> list[xarray.Dataset]:
    """So that xarray can merge them: those on one mesh get the first's `cell_area`, in its unit."""
    if any(AREA in dataset.data_vars for dataset in datasets):
        return [each.drop_vars({AREA} & set(each.coords)) for each in datasets]

    def cells(dataset: xarray.Dataset) -> xarray.Dataset:
        return dataset[AREA].drop_vars(AREA).coords.to_dataset()

    meshes, common = [dataset for dataset in datasets if AREA in dataset.coords], []
    for dataset in datasets:
        if AREA in dataset.coords:
            alike = (mesh for mesh in meshes if mesh[AREA].size == dataset[AREA].size)
            first = next(mesh for mesh in alike if cells(mesh).equals(cells(dataset)))
            dataset = dataset.assign_coords({AREA: first[AREA].variable})
        common.append(dataset)
    return common


def _store_at(path: Path) -> Path:
    folder = path.parent if path.is_file() or path.name == STORE else path
    if (folder / STORE).is_dir():
        return folder / STORE
    keys = [
        f.parent
        for f in folder.glob(f"*/{STORE}")
        if committed(KeyFolder(f.parent).manifest()).exists()
    ]
    if len(keys) == 1:
        return keys[0] / STORE
    if keys:
        names = ", ".join(sorted(key.name for key in keys))
        raise FirnlineError(f"{folder} holds {len(keys)} datasets. Name one of them: {names}.")
    raise FirnlineError(f"{path} holds no dataset. Name a folder results/datasets/NAME/KEY.")


class _Channel:
    """What dask slices. It pickles as a path."""

    dtype = np.dtype("f4")

    def __init__(self, store: Store | Path, number: int, grid: tuple[int, ...]) -> None:
        self._store = Store(store) if isinstance(store, Path) else store
        self._number, self._grid = number, grid
        self.shape = (*self._store.header.shape[:2], *grid)
        self.ndim = len(self.shape)

    def __reduce__(self) -> tuple[type, tuple[Path, int, tuple[int, ...]]]:
        return _Channel, (self._store.path, self._number, self._grid)

    def __getitem__(self, index: tuple[int | slice, ...]) -> np.ndarray:
        store = self._store.mapped_anew()
        members, times = (
            np.arange(n)[part] for n, part in zip(self.shape[:2], index, strict=False)
        )
        pointers = np.add.outer(members * store.n_times, times)
        values = np.full((pointers.size, *self._grid), np.nan, self.dtype)
        for place in np.flatnonzero(store.present.ravel()[pointers]).tolist():
            [step] = store.pieces(int(pointers.flat[place]), 1)
            values[place] = step[0, self._number].reshape(self._grid)
        return np.asarray(values.reshape((*pointers.shape, *self._grid))[(..., *index[2:])])
