"""Patterns, and the settings of a dataset."""

import os
import subprocess
import sys

import pytest
from pydantic import ValidationError

from firnline.core.errors import FirnlineError
from firnline.core.records.sources import SourceFile
from firnline.data.ingest.listing import count_blocks, covers, list_sources
from firnline.data.ingest.settings import DatasetConfig

FILES = (
    *("a/r10/tas_r10_1990.nc", "a/r2/tas_r2_1990.nc", "a/r2/tas_r3_1990.nc", "a/r2/.hidden.nc"),
    *("a/r2/deep/x+y[1].nc", "a/s.zarr/zarr.json", "a/s.zarr/tas/c/0.nc"),
)


def configured(files="*.nc", **settings):
    return DatasetConfig.model_validate({"files": files, "variables": "tas", **settings})


@pytest.fixture
def folder(tmp_path):
    root = tmp_path / "odd [name]*{member}"
    for name in FILES:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("four")
    return root


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("a/{member}/*.nc", [(1, "r2"), (2, "r2"), (0, "r10")]),
        ("a/{member}/tas_{member}_*.nc", [(1, "r2"), (0, "r10")]),
        ("a/r2/*_{member}_*", [(1, "r2"), (2, "r3")]),
        ("./a/r?/tas_r[!2]_*", [(2, None)]),
        ("a/r2/deep/x+y[1].nc", [(4, None)]),
        ("**/*.nc", [(1, None), (2, None), (4, None), (0, None)]),
    ],
)
def test_pattern(pattern, expected, folder):
    (folder / "a/r2/loop").symlink_to(folder / "a")
    for spelling in (pattern, f"{folder}/{pattern}"):
        found = list_sources(configured(spelling), folder)
        assert [(s.name, s.member) for s in found] == [(FILES[n], who) for n, who in expected]
        assert all(covers(spelling, source.name, folder) for source in found)
    assert not covers(pattern, "b/other.grib", folder)


def test_zarr_store_is_one_source_and_a_file_is_listed_once(folder):
    found = list_sources(configured(["a/*", "a/s.zarr/"]), folder)
    assert [(source.name, source.size) for source in found] == [("a/s.zarr", 8)]


def test_files_of_a_package(tmp_path):
    config = configured("package:iris_sample_data/sample_data/{member}_north_america.nc")
    found = list_sources(config, tmp_path)
    assert [source.member for source in found] == ["A1B", "E1"]
    assert found[1].name == "package:iris_sample_data/sample_data/E1_north_america.nc"


def test_every_pattern_that_matches_nothing_is_named(folder):
    (folder / "broken.nc").symlink_to("nowhere")
    with pytest.raises(FirnlineError) as refusal:
        list_sources(configured(["b/*.nc", "a/r2/*.nc", "a/*.grib", "a/r1*", "*.nc"]), folder)
    lines = str(refusal.value).splitlines()
    expected = ["there is no folder", "holds r2, r10, s.zarr", "only folders", "broken.nc"]
    assert all(words in line for words, line in zip(expected, lines, strict=True))


@pytest.mark.skipif(os.getuid() == 0, reason="root may read every folder")
def test_locked_folder_does_not_drop_a_member(folder):
    (folder / "a/r10").chmod(0)
    try:
        with pytest.raises(FirnlineError, match=r"cannot read .*r10"):
            list_sources(configured("a/{member}/*.nc"), folder)
    finally:
        (folder / "a/r10").chmod(0o700)


def test_members_left_out_are_not_listed(folder):
    found = list_sources(configured("a/{member}/*.nc", members="r10"), folder)
    assert [source.name for source in found] == [FILES[0]]
    with pytest.raises(FirnlineError, match=r"member 'r11'\. Did you mean 'r10'"):
        list_sources(configured("a/{member}/*.nc", members=["r2", "r11"]), folder)


def test_number_of_jobs_is_bounded():
    def blocks(count, size, **settings):
        return count_blocks(configured(**settings), [SourceFile("a", size, 0)] * count)

    assert [blocks(2000, 10**5), blocks(60_000, 1), blocks(1000, 2**40)] == [1, 3, 64]
    assert blocks(1, 1, jobs=5) == 5


def test_listing_imports_nothing_heavy():
    code = "import sys, firnline.data.ingest.listing, firnline.data.windows.settings"
    code += "; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "xarray", "netCDF4", "torch"} & set(loaded)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ({"period": 1990}, {"period": ["1990", 1990]}),
        ({"period": ["850-1", "1990-6-3 6"]}, {"period": ["0850-01", "1990-06-03T06"]}),
        (
            {"region": {"lat": [5, 1], "lon": [350, 9]}},
            {"region": {"lat": [1, 5], "lon": [-10, 9]}},
        ),
        ({"calendar": "365_day", "overlap": "Last"}, {"calendar": "NoLeap", "overlap": "last"}),
        ({"members": [2, 1], "levels": 500}, {"members": ["1", "2"], "levels": [500.0]}),
        ({"region": {}, "axes": {}, "static": []}, {}),
    ],
)
def test_spellings_of_one_meaning_dump_alike(a, b):
    first, second = (configured(**s).model_dump(mode="json", exclude_defaults=True) for s in (a, b))
    assert first == second
    assert DatasetConfig.model_validate(first) == configured(**a)


@pytest.mark.parametrize(
    ("settings", "fix"),
    [
        ({"files": "{year}.nc"}, "Write {member}, {station}"),
        ({"variables": ["a", "a"]}, "List it once"),
        ({"period": [2000, 1990]}, r"Write \[1990, 2000\]"),
        ({"period": ["1990-13", 2000]}, "not a date"),
        ({"region": {"lat": [-120, 30]}}, "swapped"),
        ({"calendar": "nolep"}, "Did you mean 'noleap'"),
        ({"time_units": "days"}, "days since"),
        ({"static": "tas"}, "Keep one"),
        ({"files": ["{station}.nc", "b.nc"]}, "in every pattern"),
        ({"leads": 6}, "with a unit"),
    ],
)
def test_bad_setting(settings, fix):
    with pytest.raises(ValidationError, match=fix):
        configured(**settings)


def test_double_star_passes_over_results_but_not_the_users_files_beside_them(campaign):
    own = ["data/a.zarr", "results/datasets/era5/raw/b.zarr"]
    made = "results/datasets/d/0123/data.zarr"
    for store in (*own, made, "results/frozen/train-0123/mask.zarr"):
        campaign.write(f"{store}/zarr.json", "{}")
    campaign.write("results/datasets/d/0123/plan.json", "{}")
    for pattern, names in (("**/*.zarr", own), ("results/datasets/d/**/*.zarr", [made])):
        found = list_sources(configured(pattern), campaign.path, campaign.results)
        assert [source.name for source in found] == names


def test_dataset_does_not_become_its_own_source(campaign):
    campaign.write("a.zarr/zarr.json", "{}")
    campaign.configure(datasets={"d": {"files": "**/*.zarr", "variables": "tas"}})
    [task] = campaign.launch().planned
    campaign.write(f"{task.folder.path}/data.zarr/zarr.json", "{}")
    assert [again.folder for again in campaign.plan().planned] == [task.folder]
