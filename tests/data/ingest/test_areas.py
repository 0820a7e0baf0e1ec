"""The weights of a list of points: by area for a model's cells, and equal for stations."""

import numpy as np
import pytest
import xarray as xr
from scipy.spatial import ConvexHull, Delaunay, SphericalVoronoi

from firnline.core.checks.check import Refusal
from firnline.data.ingest.spacing import estimate_areas, on_sphere
from firnline.data.store.reader import Store
from firnline.data.windows.likeness import likeness
from firnline.data.windows.reader import open_variant
from firnline.data.windows.settings import WindowsConfig
from firnline.data.windows.weights import area_weights
from tests.data.ingest.archives import save
from tests.data.ingest.jobs import ingest, make_windows

close = np.testing.assert_allclose


def positions(points):
    x, y, z = np.moveaxis(points, -1, 0)
    return np.degrees(np.arctan2(z, np.hypot(x, y))), np.degrees(np.arctan2(y, x))


def stretched(count, factor=3):
    """A synthetic global mesh, whose cells are `factor` squared times as wide in the south."""
    number = np.arange(count)
    even = np.arccos(1 - 2 * (number + 0.5) / count)
    lat = 90 - np.degrees(2 * np.arctan(np.tan(even / 2) / factor))
    lon = number * 180 * (3 - np.sqrt(5)) % 360
    return lat, lon, SphericalVoronoi(on_sphere(lat, lon)).calculate_areas()


LAT, LON, AREA = stretched(600)
GIVEN = np.random.default_rng(0).uniform(1, 9, 600)
"""Unlike any estimate."""
SCATTERED = np.random.default_rng(1).uniform(30, 50, (2, 600))
MEASURED = {"cell_measures": "area: areacello"}


def values(dim, lat=LAT, lon=LON, placed=True, **attrs):
    noise = np.random.default_rng(0).normal(size=(40, len(lat)))
    clock = "time", np.arange(40.0), {"units": "days since 2001-01-01"}
    places = {"lat": (dim, lat), "lon": (dim, lon)} if placed else {}
    tas = ("time", dim), noise, {"units": "K", **attrs}
    return xr.Dataset({"tas": tas}, {"time": clock, **places})


def header_of(result):
    return Store(result.path / "data.zarr").header


def weights_of(header):
    return area_weights(header.grid, header.lat, header.lon, header.area).ravel()


def weights(folder, source, **settings):
    save(source, folder / "a.nc")
    return weights_of(header_of(ingest(folder, **settings)))


def windows_weights(windows):
    [variant] = WindowsConfig.model_validate(windows.folder.plan().settings).variants()
    return open_variant(windows.path, variant, test=False, is_local=False, seed=0).target.weights


def shares(area):
    return area / area.mean()


@pytest.mark.parametrize("placed", [True, False])
@pytest.mark.parametrize(
    ("dim", "name", "own", "of_values"),
    [
        ("i", "size", {}, {"cell_measures": "volume: v area: size"}),
        ("i", "size", {"standard_name": "cell_area"}, {}),
        ("nCells", "areaCell", {}, {}),
        ("ncol", "area", {}, {}),
    ],
)
def test_areas_beside_the_values(tmp_path, dim, name, own, of_values, placed):
    source = values(dim, placed=placed, **of_values).assign({name: (dim, GIVEN, own)})
    close(weights(tmp_path, source), shares(GIVEN), 1e-6)


def test_a_region_of_a_mesh_whose_grid_file_has_areas_by_level(tmp_path):
    mesh = {"lat": ("nod2", LAT), "lon": ("nod2", LON), "elem_area": ("elem", np.ones(1196))}
    mesh["nod_area"] = ("nz", "nod2"), [GIVEN * (LAT > 0), GIVEN, 0 * GIVEN]
    save(xr.Dataset(mesh), tmp_path / "grid/mesh.nc")
    settings = {"static_files": "grid/*", "region": {"lat": [-30, 60]}}
    found = weights(tmp_path, values("nod2", placed=False), **settings)
    close(found, shares(GIVEN[(LAT > -30) & (LAT < 60)]), 1e-6)


def test_a_grid_file_in_another_order_gives_only_areas(tmp_path):
    grid = values("cell").drop_dims("time").assign(cell_area=("cell", GIVEN))
    save(grid.isel(cell=slice(None, None, -1)), tmp_path / "grid/icon.nc")
    part = values("ncells", LAT[:200].astype("f4"), LON[:200].astype("f4"))
    close(weights(tmp_path, part, static_files="grid/*"), shares(GIVEN[:200]), 1e-6)


def test_corners_in_radians(tmp_path):
    corners = on_sphere(LAT, LON)[ConvexHull(on_sphere(LAT, LON)).simplices]
    source = values("ncells", corners[:, 0, 0], placed=False)
    places = zip(("clat", "clon"), positions(corners.sum(1)), positions(corners), strict=True)
    for name, centres, bounds in places:
        source[name] = "ncells", np.radians(centres), {"units": "radian", "bounds": f"{name}_bnds"}
        source[f"{name}_bnds"] = ("ncells", "vertices"), np.radians(bounds[:, [0, 1, 2, 2]])
    save(source, tmp_path / "a.nc")
    area = header_of(ingest(tmp_path)).area.ravel()
    flat = np.linalg.norm(np.cross(*np.moveaxis(corners[:, 1:] - corners[:, :1], 1, 0)), axis=1) / 2
    close(area.sum(), 4 * np.pi)
    close(area, flat, 0.1)


def test_a_mesh_without_areas_is_measured_before_the_region_cuts_it(tmp_path):
    numbered = values("ncol").assign_coords(ncol=np.arange(600) + 7)
    close(weights(tmp_path, numbered, region={"lat": [0, 90]}), shares(AREA[LAT > 0]), 0.03)


def test_the_edge_of_a_regional_mesh_gets_no_outsized_cells():
    lat, lon, area = stretched(20_000)
    inside = (lat > 20) & (lat < 60) & (lon < 90)
    errors = np.abs(estimate_areas(lat[inside], lon[inside]) / area[inside] - 1)
    assert np.median(errors) < 0.002 and errors.mean() < 0.02 and errors.max() < 1


def cube(side=12):
    """Equally spaced on the faces, so that cells differ fivefold."""
    u, v = np.meshgrid(*2 * [(np.arange(side) + 0.5) * 2 / side - 1])
    faces = [np.roll([sign + 0 * u, u, v], turn, 0) for sign in (1, -1) for turn in range(3)]
    return *positions(np.moveaxis(faces, 1, -1)), np.tile((1 + u**2 + v**2) ** -1.5, (6, 1, 1))


@pytest.mark.parametrize("files", ["a.nc", "tile{station}.nc"])
def test_a_cubed_sphere(tmp_path, files):
    lat, lon, area = cube()
    dims, clock = ("nf", "Ydim", "Xdim"), values("n").time[:2]
    coordinates = {"time": clock, "lats": (dims, lat), "lons": (dims, lon)}
    source = xr.Dataset({"tas": (("time", *dims), [lat, lon], {"units": "K"})}, coordinates)
    for face in range(6):
        save(source.isel(nf=face), tmp_path / f"tile{face}.nc")
    close(weights(tmp_path, source, files=files), shares(area.ravel()), 0.15)


def test_reduced_gaussian_grib(tmp_path):
    eccodes = pytest.importorskip("eccodes")
    handle = eccodes.codes_grib_new_from_samples("reduced_gg_pl_32_grib2")
    (tmp_path / "a.nc").write_bytes(eccodes.codes_get_message(handle))
    counts = eccodes.codes_get_array(handle, "pl")
    exact = np.repeat(np.polynomial.legendre.leggauss(64)[1] / counts, counts)
    close(weights_of(header_of(ingest(tmp_path, variables="t"))), shares(exact), 0.02)


def test_the_land_points_of_a_regular_grid():
    lat, lon = np.meshgrid(np.arange(-88.0, 90, 2), np.arange(0.0, 360, 2), indexing="ij")
    land = (lat < -70) | ((lat > 0) & (lon % 180 < 60)) | ((lat == -2) & (lon % 180 == 0))
    close(shares(estimate_areas(lat[land], lon[land])), shares(np.cos(np.radians(lat[land]))))


def lattice(south, north, west, east, step):
    rows, columns = np.arange(south, north, step), np.arange(west, east, step)
    return np.reshape(np.meshgrid(rows, columns, indexing="ij"), (2, -1))


def test_holes_in_a_mask_widen_no_cell():
    lat, lon = lattice(-60, 80, 0, 360, 2.0)
    kept = np.random.default_rng(0).random(len(lat)) < 0.7
    close(shares(estimate_areas(lat[kept], lon[kept])), shares(np.cos(np.radians(lat[kept]))))


@pytest.mark.parametrize("shift", [0, 0.125])
def test_a_fine_grid_nested_in_a_coarse_one(shift):
    coarse, fine = lattice(-58, 60, 0, 360, 2.0), lattice(19, 39, 9, 39, 0.25) + shift
    coarse = coarse[:, (np.abs(coarse[0] - 29) > 10) | (np.abs(coarse[1] - 24) > 15)]
    lat, lon = np.c_[coarse, fine]
    sides = np.radians(np.repeat([2, 0.25], [coarse.shape[1], fine.shape[1]]))
    errors = np.abs(estimate_areas(lat, lon) / (sides**2 * np.cos(np.radians(lat))) - 1)
    assert np.quantile(errors, 0.95) < 0.05


@pytest.mark.parametrize(
    "source",
    [
        values("station"),
        values("n").assign_coords(n=[f"gauge {n}" for n in range(600)]),
        values("n").assign_coords(n=np.arange(600) + 1000),
        values("n", *SCATTERED).assign(area=("n", GIVEN)),
        values("ncells", *SCATTERED),  # As from `cdo remapnn`.
        values("n", *SCATTERED.round(1)),
        values("n", placed=False),
        values("ncol", *SCATTERED[:, :20]),
        values("node", *SCATTERED).assign_attrs(featureType="timeSeries"),
        values("n").assign(id=("n", np.arange(600), {"cf_role": "timeseries_id"})),
        # Picks from a model's output keep its attributes.
        values("points", *SCATTERED, mesh="mesh", location="node", **MEASURED),
        values("n", *SCATTERED, **MEASURED).assign(rlat=("n", SCATTERED[0], {"axis": "Y"})),
        values("n", *SCATTERED, **MEASURED).assign_coords(n=np.arange(600) + 1000),
        values("ncells", *SCATTERED, CDI_grid_type="unstructured", **MEASURED),
        values("reach", *SCATTERED, mesh="net", location="edge").assign(
            net=((), 0, {"cf_role": "mesh_topology", "topology_dimension": 1})
        ),
    ],
)
def test_stations_weigh_the_same(tmp_path, source):
    save(source, tmp_path / "a.nc")
    dataset = ingest(tmp_path)
    assert header_of(dataset).area is None
    assert (windows_weights(make_windows(dataset)) == 1).all()


@pytest.mark.parametrize(
    "source",
    [
        values("nCells", placed=False),
        values("nCells", *SCATTERED),
        values("i", *SCATTERED, **MEASURED),
        values("i", *SCATTERED, mesh="Mesh2", location="face"),
        values("i", placed=False, number_of_grid_in_reference=1),
    ],
)
def test_unknown_areas_are_refused_until_the_grid_file_is_named(tmp_path, source):
    save(source, tmp_path / "a.nc")
    bare = ingest(tmp_path)
    with pytest.raises(Refusal, match=r"(?s)`static_files`.*unknown-areas"):
        make_windows(bare)
    make_windows(bare, per_station=True)
    assert (windows_weights(make_windows(bare, accept=["unknown-areas"])) == 1).all()
    save(xr.Dataset({"areaCell": ("nCells", GIVEN)}), tmp_path / "grid/mpas.nc")
    mended = make_windows(ingest(tmp_path, static_files="grid/*"))
    close(windows_weights(mended).ravel(), shares(GIVEN), 1e-6)


def test_an_irregular_coastal_mesh_is_refused_unless_it_has_its_areas(tmp_path):
    mesh = values("node", *SCATTERED)
    save(mesh, tmp_path / "a.nc")
    with pytest.raises(Refusal, match="unknown-areas"):
        make_windows(ingest(tmp_path))
    save(mesh.assign(art1=("node", GIVEN)), tmp_path / "with/a.nc")
    close(windows_weights(make_windows(ingest(tmp_path / "with"))).ravel(), shares(GIVEN), 1e-6)


def test_healpix_needs_no_positions(tmp_path):
    source = values("cell", placed=False).assign(crs=((), 0, {"grid_mapping_name": "healpix"}))
    save(source, tmp_path / "a.nc")
    assert (windows_weights(make_windows(ingest(tmp_path))) == 1).all()


def test_runs_on_a_store_from_before_areas_are_not_taken_over(tmp_path, monkeypatch):
    save(values("ncol"), tmp_path / "a.nc")
    new, same = (make_windows(ingest(tmp_path)) for _ in range(2))
    monkeypatch.setattr("firnline.data.windows.likeness._same_values", lambda *given: True)
    monkeypatch.setattr("firnline.data.ingest.survey.find_areas", lambda catalogue: None)
    old = make_windows(ingest(tmp_path))
    assert (windows_weights(old) == 1).all()
    variants = WindowsConfig.model_validate(new.folder.plan().settings).variants()
    assert likeness(new.path, same.path, variants).all_steps
    assert not likeness(new.path, old.path, variants).all_steps
    assert not likeness(old.path, new.path, variants).all_steps


def test_positions_and_areas_that_repeat_for_each_step(tmp_path):
    source = values("ncol").assign(area=("ncol", GIVEN)).reset_coords()
    joined = xr.concat([source.isel(time=[0]), source.isel(time=[1])], "time", data_vars="all")
    joined["area"][1] *= np.arange(600)  # Only the first step is to be read.
    close(weights(tmp_path, joined), shares(GIVEN), 1e-6)


@pytest.mark.parametrize("fill", [-9999, 1e20])
def test_a_fill_value_that_is_not_declared_is_no_area(tmp_path, fill):
    source = values("ncol").assign(area=("ncol", np.where(LAT > 0, GIVEN, fill)))
    expected = np.where(LAT > 0, GIVEN, GIVEN[LAT > 0].mean())
    close(weights(tmp_path, source), shares(expected), 1e-6)


def test_boxes_around_sites_in_grib_are_no_mesh(tmp_path):
    eccodes = pytest.importorskip("eccodes")
    for site, (lat, lon) in enumerate(SCATTERED.T[:20].round(2).tolist()):
        handle = eccodes.codes_grib_new_from_samples("regular_ll_sfc_grib2")
        keys = {"Ni": 2, "Nj": 2}
        for end, (y, x) in {"First": (lat + 0.25, lon), "Last": (lat, lon + 0.25)}.items():
            keys[f"latitudeOf{end}GridPointInDegrees"] = y
            keys[f"longitudeOf{end}GridPointInDegrees"] = x
        keys |= {f"{axis}DirectionIncrementInDegrees": 0.25 for axis in "ij"}
        eccodes.codes_set_key_vals(handle, keys)
        eccodes.codes_set_values(handle, np.arange(280.0, 284))
        (tmp_path / f"{site}.grib").write_bytes(eccodes.codes_get_message(handle))
    assert header_of(ingest(tmp_path, files="{station}.grib", variables="t")).area is None


def test_one_cell_of_a_mesh_needs_no_area(tmp_path):
    save(values("nCells", *SCATTERED), tmp_path / "a.nc")
    make_windows(ingest(tmp_path, region={"lat": [SCATTERED[0].max() - 1e-6, 90]}))


def boxes(south, north, west, east, step):
    """The latitude, longitude and area of each cell."""
    lat, lon = lattice(south, north, west, east, step) + step / 2
    height = np.sin(np.radians(lat + step / 2)) - np.sin(np.radians(lat - step / 2))
    return np.array([lat, lon, height * np.radians(step)])


@pytest.mark.parametrize(("step", "fine", "worst"), [(3, 0.5, 0.05), (3, 1.5, 0.4), (3, 2, 0.4)])
def test_a_global_grid_with_a_nest_is_right_up_to_the_poles(step, fine, worst):
    coarse = boxes(-90, 90, 0, 360, step)
    coarse = coarse[:, (np.abs(coarse[0] - 36) > 15) | (np.abs(coarse[1] - 27) > 15)]
    lat, lon, area = np.c_[coarse, boxes(21, 51, 12, 42, fine)]
    found, polar = estimate_areas(lat, lon), np.abs(lat) > 60
    close(found[polar], area[polar], 0.01)
    assert np.quantile(np.abs(found / area - 1), 0.99) < worst
    assert np.abs(found - area).sum() < 0.005 * area.sum()


def test_a_rotated_grid_as_a_list_measured_in_parts(monkeypatch):
    monkeypatch.setattr("firnline.data.ingest.spacing._POINTS_AT_ONCE", 10_000)
    lat, lon, area = boxes(-90, 90, 0, 360, 2)
    lat, lon = positions(on_sphere(lat, lon) @ [[0.8, 0, 0.6], [0, 1, 0], [-0.6, 0, 0.8]])
    assert np.abs(estimate_areas(lat, lon) - area).sum() < 0.005 * area.sum()


def triangles():
    """Of an irregular mesh, with their areas and those of their nodes."""
    nodes = Delaunay(SCATTERED.T).simplices
    a, b, c = np.moveaxis(on_sphere(*SCATTERED)[nodes], 1, 0)
    area = np.abs((a * np.cross(b, c)).sum(axis=1)) / 2
    return nodes, area, np.bincount(nodes.ravel(), area.repeat(3))


def ugrid(nodes, start):
    roles = {"node_coordinates": "lon lat", "face_node_connectivity": "corners"}
    padded = np.c_[nodes + start, np.full(len(nodes), -999)]
    mesh = {"mesh": ((), 0, {"cf_role": "mesh_topology", **roles})}
    return mesh | {"corners": (("triangle", "most"), padded, {"start_index": start})}


@pytest.mark.parametrize("start", [0, 1])
def test_the_nodes_of_a_ugrid_mesh_share_its_faces(tmp_path, start):
    nodes, _, area = triangles()
    source = values("np", *SCATTERED, mesh="mesh", location="node").assign(ugrid(nodes, start))
    close(weights(tmp_path, source), shares(area), 0.02)


def test_the_faces_of_a_projected_ugrid_mesh_in_a_grid_file(tmp_path):
    nodes, x, y = triangles()[0], *SCATTERED * 1000 + 5e5
    grid = xr.Dataset(ugrid(nodes, 0) | {"x": ("np", x), "y": ("np", y)})
    grid.mesh.attrs["node_coordinates"] = "x y"
    save(grid, tmp_path / "grid/net.nc")
    area = np.abs(np.linalg.det(np.stack([x[nodes], y[nodes], np.ones(nodes.shape)], -1)))
    source = values("triangle", area, placed=False)
    close(weights(tmp_path, source, static_files="grid/*"), shares(area), 1e-3)


def test_the_elements_of_fvcom(tmp_path):
    nodes, area, _ = triangles()
    source = values("nele", area, placed=False).assign(
        nv=(("three", "nele"), nodes.T + 1), lat=("node", SCATTERED[0]), lon=("node", SCATTERED[1])
    )
    close(weights(tmp_path, source), shares(area), 0.03)


def test_nodes_picked_from_a_ugrid_mesh_are_stations(tmp_path):
    source = values("np", *SCATTERED, mesh="mesh", location="node").assign(ugrid(triangles()[0], 0))
    picked = source.isel(np=xr.DataArray(np.arange(99), dims="points"))
    assert (weights(tmp_path, picked) == 1).all()


def test_land_points_gathered_from_a_regular_grid(tmp_path):
    lat, land = np.arange(-85.0, 90, 10), np.arange(3, 18 * 36, 5)
    source = values("land", land, placed=False).assign_coords(
        lat=lat, lon=np.arange(0.0, 360, 10), land=("land", land, {"compress": "lat lon"})
    )
    close(weights(tmp_path, source), shares(np.cos(np.radians(lat[land // 36]))), 1e-6)
