"""The store as a whole: any cut gives the same one, jobs share the work, and a kill loses none."""

import hashlib
import multiprocessing
import os
import shutil
import signal
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firnline.core.checksums import file_sha256
from firnline.core.errors import FirnlineError
from firnline.core.locking import guard
from firnline.core.records import sources
from firnline.data.ingest import arrays, formats, job, writer
from firnline.data.ingest.archive import Archive
from firnline.data.ingest.formats import FileReaders
from firnline.data.ingest.workers import mapped
from firnline.data.store import shards
from firnline.data.store.reader import Store
from tests.data.ingest.archives import field, save
from tests.data.ingest.jobs import Result, ingest, job_for, plan_dataset

MEMBERS, STEPS = ["r2", "r10"], 7
WHOLE = field(STEPS).merge(-field(STEPS, name="pr")).expand_dims(member=MEMBERS).copy(deep=True)
WHOLE.tas[1] += 0.5
WHOLE.pr[0, 2, 1, 1] = np.nan


@pytest.fixture
def small_shards(monkeypatch):
    """Three steps of a `field` in each."""
    monkeypatch.setattr(shards, "_USUAL_BYTES", 3 * 48)


@pytest.fixture(scope="module")
def uncut(tmp_path_factory):
    campaign = tmp_path_factory.mktemp("uncut")
    save(WHOLE, campaign / "a.nc")
    result = ingest(campaign, variables=["tas", "pr"])
    np.testing.assert_array_equal(result.open().fields, np.stack([WHOLE.tas, WHOLE.pr], 2))
    return result.outcome.outputs


@settings(max_examples=20, derandomize=True, database=None, deadline=None)
@given(st.randoms(use_true_random=True))
def test_any_cut_into_files_gives_the_same_store(uncut, random):
    in_names = random.random() < 0.5
    pieces = []
    for members in [[name] for name in MEMBERS] if in_names else [MEMBERS]:
        for names in random.choice([[["tas", "pr"]], [["pr"], ["tas"]]]):
            steps = random.sample(range(STEPS), STEPS) if random.random() < 0.3 else range(STEPS)
            for part in np.split(
                steps, sorted(random.sample(range(1, STEPS), random.randrange(3)))
            ):
                again = random.sample(range(STEPS), random.randrange(2))
                pieces.append(WHOLE[names].sel(member=members).isel(time=[*part, *again]))
    random.shuffle(pieces)
    with tempfile.TemporaryDirectory() as folder:
        for number, piece in enumerate(pieces):
            member = piece.member.values[0]
            if number:  # The first file sets the direction of the axes.
                piece = piece.isel(lat=slice(None, None, random.choice([1, -1])))
                piece = piece.roll(lon=random.randrange(4), roll_coords=True)
                piece["lon"] = piece.lon - random.choice([0, 360]) + random.choice([0, 2e-5])
            if random.random() < 0.5:
                clock = {"units": "hours since 1999-12-31", "calendar": "365_day"}
                piece["time"] = "time", piece.time.values * 24 + 24, clock
            piece = piece.transpose(*random.sample(list(piece.dims), 4))
            kind = random.choice(["NETCDF4", "NETCDF3_CLASSIC"] * 3 + ["zarr2", "zarr3"])
            piece = piece.isel(member=0, drop=True) if in_names else piece
            save(piece, Path(folder, f"{number}_{member}.nc"), kind)
        pattern = "*_{member}.nc" if in_names else "*.nc"
        assert ingest(Path(folder), files=pattern, variables=["tas", "pr"]).outcome.outputs == uncut


def test_golden_store(tmp_path):
    """If this fails, the same files give another store: raise `version`, then record it here."""
    months = field(5).isel(time=[0, 1, 3, 4], lat=[2, 1, 0])
    months["time"] = "time", [31.0, 59, 120, 151], {**months.time.attrs, "bounds": "edges"}
    months["edges"] = ("time", "two"), [[0, 31], [31, 59], [90, 120], [120, 151]]
    packed = {"dtype": "i2", "scale_factor": 0.3, "add_offset": 7.0, "_FillValue": -1}
    save(months, tmp_path / "r10.nc", encoding={"tas": packed})
    save(months.isel(time=[0, 1]), tmp_path / "r9.nc")
    result = ingest(tmp_path, files="{member}.nc", region={"lon": [270, 90]})
    store, outputs = Store(result.path / "data.zarr"), dict(result.outcome.outputs)
    header, stepwise = store.header, shards.Sharding(store.header.shape, 5)
    for member, values in enumerate(result.open().fields.values):  # Whatever the size of a chunk.
        content = values.tobytes() + stepwise.index(0)
        outputs[f"data.zarr/{stepwise.name(member, 0)}"] = hashlib.sha256(content).hexdigest()
    chunks = sorted((name, sha) for name, sha in outputs.items() if "/c/" in name)
    facts = (chunks, header.calendar, header.step_seconds, header.breaks, header.units)
    assert hashlib.sha256(repr(facts).encode()).hexdigest()[:16] == "be692d129f36b48e"


def archive(campaign):
    for member in ("a", "b"):
        for start in range(0, 12, 4):
            save(field(4, start=start) + ord(member), campaign / f"{member}/{start}.nc")
    return {"files": "{member}/*.nc"}


@pytest.mark.parametrize("blocks", [3, 20])
def test_blocks_and_processes_give_the_store_of_one_job(
    blocks, tmp_path, small_shards, monkeypatch
):
    monkeypatch.setattr(formats, "SMALL_BYTES", 0)  # So that the blocks take the checksums.
    settings = archive(tmp_path)
    save(field(name="other"), tmp_path / "a/unused.nc")
    folder = plan_dataset(tmp_path, blocks, **settings)
    job.run(job_for(folder, "scan", cpus=2))
    assert not (folder.path / "data.zarr").exists()
    assert "the store needs 1.3 KB, and" in (folder.job("scan").path / "log").read_text()
    for block in reversed(range(blocks)):
        job.run(job_for(folder, f"block-{block}", cpus=2))
    outcome = job.run(job_for(folder))
    marks = [part.progress.stat().st_size for part in folder.jobs() if part.progress.exists()]
    assert sum(marks) == 1 + 8
    assert not folder.job().progress.exists()
    assert outcome == ingest(tmp_path, **settings).outcome == job.run(job_for(folder))
    files = {str(p.relative_to(tmp_path)): file_sha256(p) for p in tmp_path.glob("?/*.nc")}
    assert sources.read_checksums(folder) == files
    np.testing.assert_array_equal(
        Result(folder, outcome).open().fields[1, :, 0], field(12).tas + 98
    )


def test_killed_ingest_keeps_its_finished_shards(tmp_path, small_shards):
    folder = plan_dataset(tmp_path, **archive(tmp_path))

    def die_in_the_fourth_shard():
        replace = os.replace

        def or_die(scratch, path):
            if str(path).endswith("fields/c/0/3/0/0/0"):
                os.kill(os.getpid(), signal.SIGKILL)
            replace(scratch, path)

        os.replace = or_die
        job.run(job_for(folder))

    process = multiprocessing.get_context("fork").Process(target=die_in_the_fourth_shard)
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    finished = {path: path.stat().st_ino for path in folder.path.glob("data.zarr/*/c/*/*/0/0/0")}
    assert len(finished) == 3
    outcome = job.run(job_for(folder))
    assert {path: path.stat().st_ino for path in finished} == finished
    assert outcome == ingest(tmp_path, files="{member}/*.nc").outcome
    assert not list(folder.path.glob("ingest/*.part"))


def test_interrupted_scan_goes_on(tmp_path, monkeypatch):
    folder, scanned, scan = plan_dataset(tmp_path, **archive(tmp_path)), [], Archive.scan

    def failing_once(self, files):
        scanned.extend(files)
        if files and scanned == [0, 1, 2, 3, 4, 5]:
            raise KeyboardInterrupt
        return scan(self, files)

    monkeypatch.setattr(job, "_SAVED_FILES", 2)
    monkeypatch.setattr(Archive, "scan", failing_once)
    with pytest.raises(KeyboardInterrupt):
        job.run(job_for(folder))
    outcome = job.run(job_for(folder))
    assert scanned[6:] == [4, 5]
    assert outcome == ingest(tmp_path, files="{member}/*.nc").outcome


@pytest.mark.parametrize("kind", ["NETCDF4", "zarr3"])
@pytest.mark.parametrize("done", [[], ["scan"], ["scan", "block-0"]])
def test_file_changed_since_launch(done, kind, tmp_path):
    save(field(), tmp_path / "a.nc", kind)
    folder = plan_dataset(tmp_path)
    for part in done:
        job.run(job_for(folder, part))
    save(field() + 1, tmp_path / "a.nc", kind, mode="w")
    with pytest.raises(FirnlineError, match=r"a\.nc changed after this job was launched"):
        job.run(job_for(folder))
    assert sources.read_checksums(folder) == {}


@pytest.mark.parametrize("kind", ["NETCDF4", "zarr3"])
def test_shard_read_from_a_changing_file_is_not_kept(kind, tmp_path, monkeypatch):
    save(field(), tmp_path / "a.nc", kind)
    folder, write = plan_dataset(tmp_path), writer.ShardWriter.write

    def after_a_change(self, shard):
        save(field() + 1, tmp_path / "a.nc", kind, mode="w")
        return write(self, shard)

    monkeypatch.setattr(writer.ShardWriter, "write", after_a_change)
    with pytest.raises(FirnlineError, match="changed after"):
        job.run(job_for(folder, "block-0"))
    assert not list(folder.path.glob("ingest/shard*.json"))


def test_store_larger_than_the_disk(tmp_path, monkeypatch):
    save(field(), tmp_path / "a.nc")
    usage = shutil.disk_usage(tmp_path)._replace(free=100)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    with pytest.raises(FirnlineError, match="the store needs 308 B, and 100 B is free"):
        ingest(tmp_path)


def test_memory_does_not_follow_the_size_of_a_file(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "_BUFFER_BYTES", 2**18)
    source = field(1200, 50, 50)
    save(source, tmp_path / "a.nc")
    ingest(tmp_path, period="2000-01-01")  # Imports are not what is measured.
    tracemalloc.start()
    try:
        result = ingest(tmp_path)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < source.tas.nbytes / 5
    np.testing.assert_array_equal(result.open().fields[0, :, 0], source.tas)


@pytest.mark.parametrize("kind", ["NETCDF4", "zarr3"])
def test_chunks_that_span_shards_are_read_once(kind, tmp_path, small_shards, monkeypatch):
    chunks = {"chunksizes" if kind == "NETCDF4" else "chunks": (12, 2, 2)}
    save(field(29), tmp_path / "a.nc", kind, encoding={"tas": chunks})
    reads, raw = [], arrays.ArrayReader._raw
    monkeypatch.setattr(
        arrays.ArrayReader, "_raw", lambda *given: reads.append(given[2][0]) or raw(*given)
    )
    np.testing.assert_array_equal(ingest(tmp_path).open().fields[0, :, 0], field(29).tas)
    assert reads == [slice(0, 12), slice(12, 24), slice(24, 29)]


def test_shards_are_plain_arrays_and_absent_ones_have_no_file(tmp_path, small_shards):
    save(field(10).isel(time=[0, 2, 3, 9]), tmp_path / "a.nc")
    result = ingest(tmp_path)
    files = sorted(result.path.glob("data.zarr/fields/c/0/*/0/0/0"))
    assert [file.parts[-4] for file in files] == ["0", "1", "3"]
    first = np.fromfile(files[0], "<f4", 36).reshape(3, 3, 4)
    np.testing.assert_array_equal(first, result.open().fields[0, :3, 0])
    np.testing.assert_array_equal(first[[0, 2]], field(3).tas[[0, 2]])


@pytest.mark.parametrize("damage", ["cut", "index", "gone"])
def test_damaged_shard_is_not_read(damage, tmp_path):
    name = "fields/c/0/0/0/0/0"
    save(field(), tmp_path / "a.nc")
    path = ingest(tmp_path).path / "data.zarr"
    content = (path / name).read_bytes()
    (path / name).unlink()
    if damage != "gone":
        (path / name).write_bytes(content[48:] if damage == "cut" else content[:-9] + bytes(9))
    with pytest.raises(FirnlineError, match=name):
        Store(path).read([0])


def test_lost_coordinate_is_not_read_as_zeros(tmp_path):
    save(field(), tmp_path / "a.nc")
    path = ingest(tmp_path).path / "data.zarr"
    (path / "time/c/0").unlink()
    with pytest.raises(FirnlineError, match="time/c/0 is missing"):
        Store(path)


def test_mapped_shards_hold_no_open_files(tmp_path, small_shards):
    save(field(90), tmp_path / "a.nc")
    store = Store(ingest(tmp_path).path / "data.zarr")
    before = psutil.Process().num_fds()
    np.testing.assert_array_equal(store.read([89], 90)[0, :, 0], field(90).tas)
    assert psutil.Process().num_fds() <= before


def test_worker_that_dies_is_explained():
    dying = mapped(lambda _: os.kill(os.getpid(), signal.SIGKILL), range(4), 2)
    with pytest.raises(FirnlineError, match="ran out of memory"), dying as results:
        list(results)


def test_a_source_that_crashes_its_reader_is_named(tmp_path, monkeypatch):
    for number in range(12):
        save(field(1), tmp_path / f"{number}.nc")
    scan = FileReaders.scan

    def crashing(self, part, wanted):
        if self._path.name == "7.nc":
            os.kill(os.getpid(), signal.SIGKILL)
        return scan(self, part, wanted)

    monkeypatch.setattr(FileReaders, "scan", crashing)
    with pytest.raises(FirnlineError, match=r"was reading 7\.nc died"):
        ingest(tmp_path, cpus=2)
    folder = plan_dataset(tmp_path)
    alone = multiprocessing.get_context("fork").Process(target=job.run, args=[job_for(folder)])
    alone.start()
    alone.join()
    assert folder.job().sources_being_read() == ["7.nc"]


def test_workers_of_a_killed_job_let_go_of_its_guard(tmp_path):
    context = multiprocessing.get_context("fork")
    started = context.Event()

    def work():
        with guard.hold(tmp_path / "guard"):
            waiting = mapped(lambda _: started.set() or time.sleep(120), range(2), 2)
            with waiting as results:
                list(results)

    process = context.Process(target=work)
    process.start()
    assert started.wait(60)
    process.kill()
    deadline = time.monotonic() + 60
    while guard.holder(tmp_path / "guard"):
        assert time.monotonic() < deadline
        time.sleep(0.02)
