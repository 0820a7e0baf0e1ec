"""Batches, transforms, and reading from elsewhere."""

import multiprocessing
import pickle
import shutil

import numpy as np
import pytest
import torch

from firnline import open_windows
from firnline.core.errors import FirnlineError
from firnline.data.store import buffers, local_copy, shards
from firnline.data.store import reader as store
from firnline.data.windows import statistics, transforms
from firnline.data.windows.reader import open_variant
from firnline.data.windows.weights import area_weights
from tests.data.ingest.archives import at_times, field, save
from tests.data.ingest.jobs import ingest, make_windows

STEPS, TRAIN = 120, 84
RANDOM = np.random.default_rng(0)
SEASON = np.sin(np.arange(STEPS) * np.pi / 6)[:, None, None]
TAS = (280 + 10 * SEASON + RANDOM.normal(size=(STEPS, 3, 4))).astype("f4")
TAS[:, 0, 0] = TAS[5, 1, 1] = np.nan
PR = RANDOM.gamma(0.5, 4, (STEPS, 3, 4)).astype("f4")
FLAT = np.full((STEPS, 3, 4), 101325.1, "f4")
LAND = (RANDOM.random((3, 4)) < 0.5).astype("f4")


@pytest.fixture(scope="module")
def monthly(tmp_path_factory):
    campaign = tmp_path_factory.mktemp("monthly")
    source = at_times(np.arange(STEPS) * 30, calendar="360_day")
    named = {"tas": TAS, "pr": PR, "flat": FLAT}
    source = source.assign({name: source.tas.copy(data=values) for name, values in named.items()})
    save(source.assign(land=(("lat", "lon"), LAND)), campaign / "a.nc")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shards, "_USUAL_BYTES", 7 * 144)  # Many windows lie in two shards.
        return ingest(campaign, variables=list(named), static="land", synthetic=True)


@pytest.fixture(scope="module")
def made(monthly):
    return make_windows(monthly, length=[3, 9], lead=2)


@pytest.fixture(params=["small frames", "large frames"])
def either_way(request, monkeypatch):
    if request.param == "large frames":
        monkeypatch.setattr(store, "SMALL_WINDOW", 0)
        monkeypatch.setattr(transforms, "SMALL_WINDOW", 0)


def standardized(values):
    known = values[:TRAIN].astype(float)
    return (values - np.nanmean(known)) / np.nanstd(known)


def anomaly(values):
    years = values[:TRAIN].reshape(-1, 12, 3, 4)
    counts = np.maximum(np.isfinite(years).sum(0), 1)
    return values - np.tile(np.nansum(years, 0, float) / counts, (10, 1, 1))


EXPECTED = {
    "none": ("none", TAS, PR),
    "standardize": ("standardize", standardized(TAS), standardized(PR)),
    "anomaly": ("anomaly", anomaly(TAS), anomaly(PR)),
    "both": ("anomaly+standardize", standardized(anomaly(TAS)), standardized(anomaly(PR))),
    "log1p": ("log1p", np.log1p(TAS), np.log1p(PR)),
    "by channel": ({"pr": "log1p+standardize"}, standardized(TAS), standardized(np.log1p(PR))),
}


@pytest.mark.parametrize("case", EXPECTED)
def test_transform_and_its_inverse(case, monthly, either_way):
    transform, tas, pr = EXPECTED[case]
    settings = {"transform": transform, "inputs": ["pr", "tas", "flat"], "length": 9, "lead": 2}
    windows = open_windows(make_windows(monthly, **settings).path)
    pointers = np.r_[windows.train.pointers, windows.test.pointers]
    inputs, targets = windows.gather(pointers), windows.gather_targets(pointers)
    assert inputs.dtype == targets.dtype == np.float32
    steps = pointers[:, None] + np.arange(-8, 1)
    np.testing.assert_allclose(inputs[:, :, :2], np.stack([pr, tas], 1)[steps], atol=1e-4)
    np.testing.assert_allclose(targets[:, :2], np.stack([tas, pr], 1)[pointers + 2], atol=1e-4)
    if case not in ("none", "log1p"):
        assert not inputs[:, :, 2].any()
    physical = np.stack([TAS, PR, FLAT], 1)
    np.testing.assert_allclose(
        windows.physical(targets, pointers), physical[pointers + 2], 1e-5, 1e-5
    )
    np.testing.assert_array_equal(windows.frames(steps), physical[steps])


def test_static_fields_follow_the_channels(made, either_way):
    windows = open_windows(made.path, length=3)
    assert (windows.inputs, windows.targets) == (["tas", "pr", "flat", "land"], windows.channels)
    inputs, _ = windows.val[0]
    np.testing.assert_allclose(inputs[:, 3], [(LAND - LAND.mean()) / LAND.std()] * 3, atol=1e-6)
    np.testing.assert_array_equal(windows.frames(4, ["land", "pr"]), [LAND, PR[4]])
    assert windows.synthetic and made.outcome.details["synthetic"]
    assert windows.dates([13])[0].isoformat() == "2001-02-01T00:00:00"


def test_statistics_do_not_depend_on_chunks_or_cpus(monthly, made, monkeypatch):
    monkeypatch.setattr(statistics, "_CHUNK_BYTES", 2 * 144)
    one, three = (open_windows(make_windows(monthly, cpus=cpus).path) for cpus in (1, 3))
    assert (one.mean, one.std) == (three.mean, three.std)
    assert one.std == pytest.approx(open_windows(made.path, length=3).std, rel=1e-12)
    assert one.std["flat"] == 1


@pytest.mark.parametrize(
    ("days", "step", "cycle"),
    [(1700, 1, "day of year"), (800, 1, "month"), (35, 0.25, "time of day"), (99, 1, "none")],
)
def test_climatology_is_as_fine_as_training_allows(days, step, cycle, tmp_path):
    times = np.arange(0, days, step)
    source = at_times(times)
    source.tas[:] = (np.sin(times * 2 * np.pi / 365) + times % 1)[:, None, None]
    save(source, tmp_path / "a.nc")
    made = make_windows(ingest(tmp_path), transform="anomaly", accept=["unseen-seasons"])
    assert made.outcome.details["climatology"] == cycle
    assert bool(made.folder.accepted()) == (days < 365)
    largest = np.abs(next(open_windows(made.path).test.batches(999))[1]).max()
    assert largest < {"day of year": 1e-6, "month": 0.3, "time of day": 0.4, "none": 1}[cycle]


def test_log1p_is_refused_for_signed_values_and_pointless_for_tiny_ones(tmp_path):
    save((field(30) - 900).merge(field(30, name="pr") * 1e-9 - 1e-12), tmp_path / "a.nc")
    dataset = ingest(tmp_path, variables=["tas", "pr"])
    with pytest.raises(FirnlineError, match="tas goes down to -900"):
        make_windows(dataset, transform="log1p")
    assert "log1p hardly changes it" in make_windows(dataset, transform={"pr": "log1p"}).warnings


OWN = """
def doubled(values, channels):
    values[:, channels.index("tas")] *= 2
    return values

def centred(values):
    return values - values.mean()

def flattened(values):
    return values.ravel()
"""


@pytest.fixture
def with_own_code(tmp_path):
    save(field(30), tmp_path / "a.nc")
    name = f"prep_{abs(hash(tmp_path))}.py"
    (tmp_path / "results/frozen/code/campaign").mkdir(parents=True)
    (tmp_path / "results/frozen/code/campaign" / name).write_text(OWN)
    return ingest(tmp_path), name


def test_own_transform_is_found_after_the_results_move(with_own_code, tmp_path, either_way):
    dataset, file = with_own_code
    made = make_windows(dataset, transform=f"{file}:doubled")
    identity = open_windows(made.path).identity
    moved = (tmp_path / "results").rename(tmp_path / "moved") / made.folder.relative
    windows = open_windows(moved / "index.json")
    inputs, targets = windows.train[0]
    np.testing.assert_array_equal(inputs[:, 0], 2 * field(2).tas)
    np.testing.assert_array_equal(targets, 2 * field(1, start=2).tas)
    np.testing.assert_array_equal(windows.frames([0])[0], field(1).tas)
    assert windows.identity == identity


@pytest.mark.parametrize(("name", "cause"), [("centred", "by itself"), ("flattened", "same shape")])
def test_own_transform_that_cannot_work(name, cause, with_own_code):
    dataset, file = with_own_code
    with pytest.raises(FirnlineError, match=cause):
        make_windows(dataset, transform=f"{file}:{name}")


def test_shuffling_follows_the_seed(made):
    def passes(seed):
        split = open_variant(made.path, {"length": 3}, test=False, seed=seed).train
        return [np.concatenate(list(split.pointer_batches(32))).tolist() for _ in range(2)]

    first, second = passes(1)
    assert [first, second] == passes(1) != passes(2)
    assert first != second != sorted(second) == sorted(first) == list(range(2, TRAIN - 2))
    split = open_windows(made.path, length=3).train
    a, b = ([targets for _, targets in split.batches(32, seed=5)] for _ in range(2))
    assert [len(targets) for targets in a] == [32, 32, 16]
    np.testing.assert_array_equal(np.concatenate(a), np.concatenate(b))


def test_memory_is_reused_only_when_nothing_refers_to_it():
    def address(array):
        return array.__array_interface__["data"][0]

    shape = (3, 2**18 + 1)
    first = buffers.empty(shape)
    place, kept = address(first), torch.from_numpy(first[1:].T)
    del first
    others = [buffers.empty(shape) for _ in range(5)]
    assert place not in map(address, others)
    del kept
    assert address(buffers.empty(shape)) == place


def test_data_loader_workers_and_pickles(made):
    windows = open_variant(made.path, {"length": 9}, test=False)
    assert isinstance(windows.train, torch.utils.data.Dataset)
    assert len(pickle.dumps(windows.train)) < 600
    copy = pickle.loads(pickle.dumps(windows.train))
    loader = torch.utils.data.DataLoader(copy, batch_size=16, num_workers=2)
    for ours, theirs in zip(windows.train.batches(16, shuffle=False), loader, strict=True):
        np.testing.assert_array_equal(ours[0], theirs[0])
        np.testing.assert_array_equal(ours[1], theirs[1])
    with pytest.raises(FirnlineError, match="only to `evaluate`"):
        pickle.loads(pickle.dumps(windows)).test.batches(1)


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({}, "2 variants.*length=3; length=9"),
        ({"length": 4}, "0 variants"),
        ({"lenght": 3}, "'length'"),
    ],
)
def test_variant_must_be_chosen(asked, cause, made):
    with pytest.raises(FirnlineError, match=cause):
        open_windows(made.path, **asked)


@pytest.mark.parametrize("pointers", [[1], [-1], [STEPS], [5.0], [[5]]])
def test_bad_pointer(pointers, made):
    with pytest.raises(FirnlineError, match="Pointer"):
        open_windows(made.path, length=3).gather(pointers)


def test_variants_are_no_copies(tmp_path):
    save(field(400, 20, 20), tmp_path / "a.nc")
    made = make_windows(ingest(tmp_path), length=[1, 2, 4, 8], lead=[1, 2])
    assert sum(path.stat().st_size for path in made.path.glob("*.*")) < 400 * 20 * 20 * 4 / 20


def test_staging_makes_one_copy_for_a_node_and_the_last_reader_removes_it(tmp_path, monkeypatch):
    monkeypatch.setenv("FIRNLINE_STAGE_DIR", str(tmp_path / "scratch"))
    save(field(30), tmp_path / "a.nc")
    dataset = ingest(tmp_path)
    made, context = make_windows(dataset, transform="none"), multiprocessing.get_context("fork")
    barrier = context.Barrier(3, timeout=120)

    def read():
        windows = open_variant(made.path, {}, test=False, is_local=True)
        barrier.wait()
        barrier.wait()
        np.testing.assert_array_equal(windows.train[0][1], field(1, start=2).tas)
        local_copy.release()

    readers = [context.Process(target=read) for _ in range(2)]
    for reader in readers:
        reader.start()
    barrier.wait()
    local_copy.release()
    assert len(list(tmp_path.glob("scratch/*/*/zarr.json"))) == 1
    shutil.rmtree(dataset.path / "data.zarr/fields")
    barrier.wait()
    for reader in readers:
        reader.join()
    assert [reader.exitcode for reader in readers] == [0, 0]
    assert not list(tmp_path.glob("scratch/*/*/"))


def test_store_too_large_to_stage_is_read_in_place(made, tmp_path, monkeypatch):
    monkeypatch.setenv("FIRNLINE_STAGE_DIR", str(tmp_path))
    usage = shutil.disk_usage(tmp_path)._replace(free=1)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    with pytest.warns(UserWarning, match="read where it is"):
        windows = open_variant(made.path, {"length": 3}, test=False, is_local=True)
    np.testing.assert_array_equal(windows.frames(0)[1], PR[0])


@pytest.mark.parametrize("order", [1, -1])
def test_weights_follow_the_area(order):
    lat, lon = np.meshgrid([-90.0, -30, 30, 90][::order], [0, 1], indexing="ij")
    bands = np.diff(np.sin(np.radians([-90, -60, 0, 60, 90])))
    np.testing.assert_allclose(area_weights("regular", lat, lon)[:, 1], bands * 2, 1e-6)
    lat, lon = np.meshgrid(np.arange(20.0, 70)[::order], np.arange(170.0, 190), indexing="ij")
    curved = area_weights("curvilinear", lat.T, (lon.T + 180) % 360 - 180)
    np.testing.assert_allclose(curved.T, area_weights("regular", lat, lon), 1e-3)
    assert (area_weights("points", lat[:, :1], lon[:, :1]) == 1).all()


def test_a_sweep_cannot_reach_the_test_split_by_adding_to_a_pointer(tmp_path):
    save(field(40), tmp_path / "a.nc")
    made = make_windows(ingest(tmp_path))
    closed, whole = (open_variant(made.path, {}, test=test) for test in (False, True))
    last = closed.val.pointers[-1:]
    np.testing.assert_array_equal(closed.gather_targets(last), whole.gather_targets(last))
    for read, ahead in (("gather", 2), ("gather_targets", 1), ("frames", 2)):
        getattr(whole, read)(last + ahead)
        with pytest.raises(FirnlineError, match="reaches into the test split"):
            getattr(closed, read)(last + ahead)
