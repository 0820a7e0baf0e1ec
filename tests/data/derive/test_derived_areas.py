"""The areas of cells in a dataset that a function makes of others."""

import numpy as np
import pytest
import xarray as xr

from firnline import open_dataset
from firnline.data.derive.layout import lay_out
from firnline.data.ingest.findings import Doubts
from firnline.data.store.dataset import with_common_areas
from firnline.data.store.reader import Store
from firnline.data.store.shards import Sharding
from firnline.data.store.writer import write_metadata
from firnline.data.windows.weights import area_weights
from tests.data.ingest.archives import save
from tests.data.ingest.jobs import ingest
from tests.data.ingest.test_areas import (
    AREA,
    GIVEN,
    SCATTERED,
    close,
    header_of,
    shares,
    values,
    weights,
    weights_of,
)


def derived(folder, source, function):
    save(source, folder / "a.nc")
    result = ingest(folder)
    return lay_out(function(open_dataset(result.path)), [header_of(result)], Doubts()).header


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda d: d.resample(time="10D").mean(), GIVEN),
        (lambda d: d.isel(station=[9, 2, 5]), GIVEN[[9, 2, 5]]),
        (lambda d: d.assign_coords(station=np.arange(600)), GIVEN),
        (lambda d: d.isel(station=range(99)).drop_vars(["lat", "lon"]), GIVEN[:99]),
        (lambda d: d.assign_coords(cell_area=("station", AREA)), AREA),
        (lambda d: d.coarsen(station=4).mean(), GIVEN.reshape(-1, 4).sum(axis=1)),
        (lambda d: d.groupby_bins("lat", [-90, -30, 30, 90]).mean(), np.array([1, 2, 1])),
        (lambda d: d.isel(station=[9, 2]).assign_coords(station=["Oslo", "Bern"]), np.ones(2)),
    ],
)
def test_derived_cells_keep_their_areas(tmp_path, function, expected):
    header = derived(tmp_path, values("ncol").assign(area=("ncol", GIVEN)), function)
    close(weights_of(header), shares(expected), 1e-6)


def test_derived_cells_that_lose_their_positions_have_unknown_areas(tmp_path):
    header = derived(
        tmp_path, values("ncol"), lambda d: d.isel(station=range(99)).reset_coords(drop=True)
    )
    assert np.isnan(header.area).all()


@pytest.mark.parametrize(
    "function",
    [
        lambda d: d.mean("lon"),
        lambda d: d.mean("lon").isel(lat=[7, 0, 3, 2, 1, 4, 5, 6]),
        lambda d: d.stack(n=["lat", "lon"]),
    ],
)
def test_lists_made_of_a_regular_grid(tmp_path, function):
    axes = {"time": values("n").time, "lat": np.arange(80.0, 0, -10), "lon": np.arange(8.0)}
    source = xr.Dataset({"tas": (tuple(axes), np.ones((40, 8, 8)), {"units": "K"})}, axes)
    header = derived(tmp_path, source, function)
    close(weights_of(header), shares(np.cos(np.radians(header.lat.ravel()))), 1e-6)


def test_means_over_a_mesh_are_not_its_cells(tmp_path):
    def basins(d):
        return xr.concat([d.isel(station=[n, n + 1]).mean("station") for n in range(60)], "basin")

    assert derived(tmp_path, values("ncol"), basins).area is None


def test_stations_along_their_latitudes_weigh_the_same(tmp_path):
    assert derived(tmp_path, values("station"), lambda d: d.swap_dims(station="lat")).area is None


def test_the_stacked_cells_of_a_curvilinear_grid_keep_their_weights(tmp_path):
    lat, lon = np.meshgrid(np.arange(40.0, 88, 4), np.arange(12.0), indexing="ij")
    lat += lon / 100
    lat[0, 0] = np.nan
    axes = {"time": values("n").time, "lat": (("y", "x"), lat), "lon": (("y", "x"), lon)}
    source = xr.Dataset({"tas": (("time", "y", "x"), np.ones((40, 12, 12)), {"units": "K"})}, axes)
    header = derived(tmp_path, source, lambda d: d.stack(n=["x", "y"]))
    expected = area_weights("curvilinear", lat, lon).T.ravel()
    close(shares(weights_of(header)[1:]), shares(expected[1:]), 1e-5)


def test_a_function_sees_the_areas(tmp_path):
    source = values("ncol").assign(area=("ncol", GIVEN))
    save(source, tmp_path / "a.nc")
    mesh = open_dataset(ingest(tmp_path).path)
    mean = mesh.tas.weighted(mesh.cell_area).mean("station")
    close(mean[0], np.average(source.tas, axis=1, weights=GIVEN), atol=1e-6)


def test_a_field_called_cell_area_stays_one(tmp_path):
    header = derived(tmp_path, values("ncol"), lambda d: d.assign(cell_area=("station", GIVEN)))
    assert header.static_channels == ["cell_area"]
    assert not derived(tmp_path, values("ncol"), lambda d: d.drop_attrs()).static_channels


@pytest.mark.parametrize("static", [[], ["cell_area"]])
def test_datasets_on_one_mesh_merge_whatever_their_areas(tmp_path, static):
    save(values("ncol").assign(cell_area=("ncol", GIVEN)), tmp_path / "a.nc")
    save(values("ncol").rename(tas="ts"), tmp_path / "b/a.nc")
    results = ingest(tmp_path, static=static), ingest(tmp_path / "b", variables="ts")
    merged = xr.merge(with_common_areas([open_dataset(r.path) for r in results]), compat="equals")
    close(
        weights_of(lay_out(merged, list(map(header_of, results)), Doubts()).header),
        shares(GIVEN),
        1e-6,
    )


def regular(lat):
    axes = {"time": values("n").time, "lat": lat, "lon": np.arange(0.0, 360, 30)}
    return xr.Dataset({"tas": (tuple(axes), np.ones((40, len(lat), 12)), {"units": "K"})}, axes)


def test_a_grid_regridded_to_an_irregular_mesh_needs_its_areas(tmp_path):
    source = regular(np.arange(0.0, 90, 10))
    mesh = xr.Dataset({"lat": ("node", SCATTERED[0]), "lon": ("node", SCATTERED[1])})
    assert np.isnan(derived(tmp_path, source, lambda d: d.interp(mesh)).area).all()
    header = derived(
        tmp_path, source, lambda d: d.interp(mesh).assign_coords(cell_area=("node", GIVEN))
    )
    close(weights_of(header), shares(GIVEN), 1e-6)


def test_absent_rows_widen_no_others(tmp_path):
    source = regular(np.arange(-87.5, 90, 5))
    polar = source.sel(lat=abs(source.lat) > 60)
    expected = shares(np.cos(np.radians(polar.lat.values)).repeat(12))
    close(weights(tmp_path, polar), expected, 1e-6)
    header = derived(tmp_path, source, lambda d: d.sel(lat=abs(d.lat) > 60))
    close(weights_of(header), expected, 1e-6)
    assert derived(tmp_path, source, lambda d: d.isel(lat=slice(0, None, 3))).area is None


def test_absent_rows_of_a_curvilinear_grid_widen_no_others(tmp_path):
    lat, lon = np.meshgrid(np.arange(-80.0, 81, 4), np.arange(12.0), indexing="ij")
    axes = {"time": values("n").time, "lat": (("y", "x"), lat + lon / 9), "lon": (("y", "x"), lon)}
    source = xr.Dataset({"tas": (("time", "y", "x"), np.ones((40, 41, 12)), {"units": "K"})}, axes)
    rows = [*range(5), *range(36, 41)]
    header, path = derived(tmp_path, source, lambda d: d.isel(y=rows)), tmp_path / "data.zarr"
    sharding = Sharding.choose(header.shape, header.step_seconds)
    write_metadata(path, header, sharding, np.zeros(header.shape[:2], bool))
    expected = area_weights("curvilinear", lat + lon / 9, lon)[rows].ravel()
    close(weights_of(Store(path).header), shares(expected), 1e-5)
    assert derived(tmp_path, source, lambda d: d.isel(y=slice(5, 30))).area is None
