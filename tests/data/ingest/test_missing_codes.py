"""Codes for "no data"."""

import numpy as np
import pytest
import xarray as xr

from firnline.data.store import shards
from tests.data.ingest.archives import grib_message, save
from tests.data.ingest.jobs import advice, ingest, refused
from tests.data.ingest.rainfall import rain, showers, stored

equal = np.testing.assert_allclose


def series(values, units="mm"):
    source = rain(np.arange(len(values)), np.reshape(values, (-1, 1, 1)), "q")
    source.q.attrs["units"] = units
    return source


RANDOM = np.random.default_rng(1)
FLOW, KELVIN = 2 + RANDOM.gamma(2, 30, 400), RANDOM.normal(280, 5, 400)
RAIN = showers(400, (1, 1)).ravel().round(1)


@pytest.mark.parametrize(
    ("values", "units", "code"),
    [
        (FLOW, "m3 s-1", -1.2345),
        (RAIN, "mm", -1),
        (RAIN, "mm", 999.9),
        (RAIN, "mm", 1e20),
        (KELVIN, "K", 0),
        (KELVIN - 280, "degC", -88.8),
        (KELVIN, "K", -9999),
    ],
)
def test_odd_value_is_named_and_can_be_masked(values, units, code, tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "_USUAL_BYTES", 600)
    coded = np.arange(400) >= 290
    save(series(np.where(coded, code, values), units), tmp_path / "a.nc")
    fix = advice(refused(tmp_path, "missing-code", variables="q"))
    result = ingest(tmp_path, variables="q", **fix)
    equal(stored(result).ravel(), np.where(coded, np.nan, values), 1e-6)


@pytest.mark.parametrize(
    "values",
    [
        RAIN,
        np.where(RAIN > 0, 50 + RAIN, 0),
        np.where(RAIN > 0, RAIN, -3e-5),
        np.minimum(FLOW, 100),
        np.maximum(KELVIN - 280, -1.8),
        RANDOM.integers(-1, 4, 400),
        RAIN > 0,
    ],
    ids=["rain", "heavy rain", "packed zero", "saturated", "frozen sea", "classes", "mask"],
)
def test_values_that_repeat_by_nature_get_no_warning(values, tmp_path):
    save(series(values), tmp_path / "a.nc")
    assert not ingest(tmp_path, variables="q").warnings


@pytest.mark.parametrize("code", [-999.9, -9999])
def test_code_in_packed_values_as_unpacked_or_as_stored(code, tmp_path):
    raw = xr.DataArray(
        np.int16([5, -9999, -9998]), dims="time", attrs={"scale_factor": np.float32(0.1)}
    )
    save(series([0, 0, 0]).assign(q=raw), tmp_path / "a.nc")
    equal(
        stored(ingest(tmp_path, variables="q", missing={"q": code})).ravel(),
        [0.5, np.nan, -999.8],
        1e-6,
    )


def test_code_in_grib(tmp_path):
    pytest.importorskip("eccodes")
    (tmp_path / "a.nc").write_bytes(
        grib_message(np.array([[-1.2345, 3], [-7, 300]]), bitsPerValue=12)
    )
    masked = np.isnan(stored(ingest(tmp_path, variables="t", missing={"t": -1.2345})))
    assert masked.ravel().tolist() == [True, False, False, False]


@pytest.mark.parametrize(
    ("low", "high", "code", "named"),
    [(-50, 35, -99, True), (-20, 40, 99.9, True), (0, 7000, 9999, True), (5, 99, 99.9, False)],
)
def test_customary_code_near_the_true_values(low, high, code, named, tmp_path):
    save(series(np.r_[np.linspace(low, high, 50), [code] * 5]), tmp_path / "a.nc")
    if named:
        assert advice(refused(tmp_path, "missing-code", variables="q")) == {"missing": {"q": code}}
    else:
        assert np.count_nonzero(stored(ingest(tmp_path, variables="q")) == np.float32(code)) == 5


def test_the_advice_keeps_the_codes_that_are_declared(tmp_path):
    save(series(np.r_[KELVIN, -9999, -9999, -999, 1e20], "K"), tmp_path / "a.nc")
    setting = advice(refused(tmp_path, "missing-code", variables="q", missing={"q": -9999}))
    assert np.isnan(stored(ingest(tmp_path, variables="q", **setting))).sum() == 4


@pytest.mark.parametrize("values", [KELVIN * 1e20, np.linspace(-99.9, 100, 400)])
def test_true_values_that_equal_a_usual_code(values, tmp_path):
    save(series(values, "J"), tmp_path / "a.nc")
    equal(stored(ingest(tmp_path, variables="q")).ravel(), values, 1e-6)


def test_code_in_a_static_field(tmp_path):
    source = rain(np.arange(3), showers(3))
    height = np.where(np.eye(3, 4), -9999, 10 * np.arange(12).reshape(3, 4))
    save(source.assign(height=(("lat", "lon"), height)), tmp_path / "a.nc")
    settings = {"variables": "tp", "static": "height"}
    settings |= advice(refused(tmp_path, "missing-code", **settings))
    assert np.isnan(ingest(tmp_path, **settings).open().static).sum() == 3
