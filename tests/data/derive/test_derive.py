"""Datasets that a function makes of others."""

import numpy as np
import pytest
import xarray as xr

from firnline import FirnlineError, open_dataset, open_windows
from firnline.data.derive import job
from tests.campaigns import Campaign
from tests.quick import DATASET, command, finish, write_member


@pytest.fixture
def daily(tmp_path):
    campaign = Campaign(tmp_path)
    write_member(campaign, "a", range(400))
    write_member(campaign, "b", range(400), shift=100)
    return campaign


def derive(campaign, body, status=0, sources="d", arguments="d", **sections):
    campaign.write("prep.py", f"import numpy as np\ndef make({arguments}):\n    return {body}")
    datasets = {"new": {"from": sources, "derive": "prep.py:make"}, "d": DATASET}
    datasets |= {"rain": DATASET | {"variables": "pr"}} if "rain" in sources else {}
    return finish(campaign, datasets=datasets, status=status, **sections)[-1]


def source(campaign):
    members = [xr.load_dataset(campaign.path / f"data/{member}.nc") for member in "ab"]
    return xr.concat(members, xr.DataArray(["a", "b"], dims="member"))


def test_open_dataset_is_lazy_and_equals_the_files(daily):
    write_member(daily, "b", [*range(5), *range(7, 300)], shift=100)
    [folder] = finish(daily, datasets={"d": DATASET})
    opened = open_dataset(folder.parent)
    assert opened.tas.chunks and opened.tas.dims == ("member", "time", "lat", "lon")
    assert (opened.tas.units, opened.pr.units) == ("K", "mm")
    expected = xr.load_dataset(daily.path / "data/b.nc").tas.reindex(time=opened.time)
    xr.testing.assert_allclose(opened.tas.sel(member="b", drop=True), expected)
    assert float(opened.tas[1, 7, 2, 0]) == 137 and np.isnan(opened.tas[1, 5, 2, 0])
    with pytest.raises(FirnlineError, match="holds no dataset"):
        open_dataset(daily.path)


@pytest.mark.parametrize(
    "body",
    [
        "d.resample(time='MS').mean().isel(time=slice(-1))",
        "d.assign(tas=(d.tas - 273.15).assign_attrs(units='degC'))",
        "d.coarsen(lat=2, lon=3).mean()",
        "d.interp(lat=[15, 25], lon=[5])",
        "d.weighted(np.cos(np.radians(d.lat))).mean(['lat', 'lon'])",
        "d.assign(height=d.lat * d.lon).transpose('lon', 'time', 'member', 'lat')",
    ],
)
def test_the_store_holds_what_plain_xarray_computes(daily, monkeypatch, body):
    monkeypatch.setattr(job, "_PASS_BYTES", 1)
    made, expected = open_dataset(derive(daily, body)), eval(body, {"np": np, "d": source(daily)})
    xr.testing.assert_allclose(made, expected.transpose(*made.tas.dims), rtol=1e-5, atol=1e-4)


def test_several_sources_and_windows_over_the_result(daily, capsys):
    body = "(d.tas + rain.pr).mean('member').isel(time=slice(None, None, -2)).rename('sum')"
    windows = {"w": {"dataset": "new", "length": 2}}
    data = open_windows(derive(daily, body, 0, ["d", "rain"], "d, rain", windows=windows))
    assert (data.members, data.n_times, data.step.days) == (["0"], 200, 2)
    assert data.frames([0])[0, 0, 0, 1] == 1 + 10 + 50 + 10
    status, said = command(daily, capsys, "verify", "w")
    assert status == 0 and said.count("ok      datasets/") == 3


def test_a_killed_job_keeps_its_passes(daily, monkeypatch):
    members, write = [], job._write

    def dying(its_job, layout, sharding, member, numbers):
        members.append(member)
        if members == [0, 1]:
            raise OSError("planted")
        return write(its_job, layout, sharding, member, numbers)

    monkeypatch.setattr(job, "_write", dying)
    derive(daily, "d", status=1)
    xr.testing.assert_allclose(open_dataset(derive(daily, "d")), source(daily))
    assert members == [0, 1, 1]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("d.tas.values", "returned a ndarray"),
        ("d.mean('time')", "No variable has the dimension `time`"),
        ("d.sel(lat=slice(40, 10))", "Its `lat` is empty"),
        ("d.assign(index=d.tas.mean(['lat', 'lon']))", "index lies over (member, time)"),
        ("d.expand_dims(level=[1, 2])", "tas has the dimensions level, lat, lon"),
        ("d.assign(pr=np.log(d.pr))", "pr has infinite values"),
        ("d.assign(pr=d.pr.where(d.pr < 0))", "Every value of pr is NaN"),
        ("d.isel(time=[0, 1, 1, 2])", "has the step of 2000-01-02 twice"),
        ("d.assign_coords(time=np.arange(400))", "not all dates"),
        ("d.assign(name=d.tas.astype(str))", "name holds <U"),
    ],
)
def test_what_cannot_be_stored_is_named(daily, capsys, body, words):
    folder = derive(daily, body, status=1)
    assert words in capsys.readouterr().err and not (folder / "manifest.json").exists()


def test_gaps_get_a_warning(daily, capsys):
    derive(daily, "d.drop_isel(time=[5, 6])")
    assert "2 step(s) are missing in 1 gap(s)" in capsys.readouterr().err


@pytest.mark.parametrize(
    "body", ["d.resample(time='5D').mean()", "d.resample(time='5D').sum()", "d.where(d.tas > 20)"]
)
def test_a_static_field_stays_static(daily, body):
    daily.write("prep.py", f"def make(d):\n    return {body}")
    height = source(daily).tas[0, 0].drop_vars(["member", "time"]).assign_attrs(units="m")
    height.rename("height").to_netcdf(daily.path / "height.nc")
    dataset = DATASET | {"static": "height", "static_files": "height.nc"}
    datasets = {"d": dataset, "new": {"from": "d", "derive": "prep.py:make"}}
    windows = {"w": {"dataset": "new", "length": 1}}
    *_, derived, folder = finish(daily, datasets=datasets, windows=windows)
    xr.testing.assert_allclose(open_dataset(derived).height, height)
    assert open_windows(folder).targets == ["tas", "pr"]
