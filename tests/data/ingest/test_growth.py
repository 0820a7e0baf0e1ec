"""A dataset that gains files takes over what its earlier key made of the others."""

import shutil

import numpy as np
import pytest

from firnline.core.checksums import file_sha256
from firnline.core.records import sources
from firnline.data.ingest import formats, job, writer
from firnline.data.ingest.archive import Archive
from firnline.data.store import shards
from firnline.data.store.reader import Store
from firnline.data.store.writer import write_metadata, write_shard
from tests.data.ingest.archives import field, save
from tests.data.ingest.jobs import Result, ingest, job_for, plan_dataset

FILES = {"files": "{member}/*.nc", "code": "same"}


@pytest.fixture
def first(tmp_path, monkeypatch):
    """Members b and c with ten steps each, in shards of three."""
    monkeypatch.setattr(shards, "_USUAL_BYTES", 3 * 48)
    monkeypatch.setattr(formats, "SMALL_BYTES", 0)
    for member in "bc":
        for start in (0, 5):
            save(field(5, start=start) + ord(member), tmp_path / f"{member}/{start}.nc")
    return ingest(tmp_path, **FILES)


def shared(result):
    paths = result.path.glob("data.zarr/fields/c/*/*/0/0/0")
    return sorted("/".join(path.parts[-5:-3]) for path in paths if path.stat().st_nlink > 1)


def as_from_scratch(result, campaign, **settings):
    assert result.outcome == ingest(campaign, files=FILES["files"], **settings).outcome
    assert all(file_sha256(result.path / n) == sha for n, sha in result.outcome.outputs.items())


@pytest.mark.parametrize("parts", [[], ["scan", "block-0", "block-1"]])
def test_only_new_files_are_scanned_and_checksummed(parts, first, tmp_path, monkeypatch):
    save(field(5, start=10), tmp_path / "b/10.nc")
    scanned, hashed, scan = [], [], Archive._scan
    with monkeypatch.context() as patch:
        patch.setattr(Archive, "_scan", lambda a, n, s: scanned.append(n) or scan(a, n, s))
        patch.setattr(writer, "checksum", lambda path: hashed.append(path) or file_sha256(path))
        folder = plan_dataset(tmp_path, blocks=2, **FILES)
        for part in parts:
            job.run(job_for(folder, part))
        grown = Result(folder, job.run(job_for(folder)))
    assert (scanned, hashed) == ([2], [tmp_path / "b/10.nc"])
    assert shared(grown) == ["0/0", "0/1", "0/2", "1/0", "1/1", "1/2"]
    assert all(file_sha256(tmp_path / n) == s for n, s in sources.read_checksums(folder).items())
    assert all(file_sha256(first.path / n) == sha for n, sha in first.outcome.outputs.items())
    shutil.rmtree(first.path)
    first.path.mkdir()
    as_from_scratch(grown, tmp_path)


def test_new_member_and_changed_file(first, tmp_path):
    save(field(10), tmp_path / "a/0.nc")
    save(-field(5, start=5), tmp_path / "c/5.nc")
    grown = ingest(tmp_path, **FILES)
    assert shared(grown) == ["1/0", "1/1", "1/2", "1/3", "2/0"]
    as_from_scratch(grown, tmp_path)


@pytest.mark.parametrize(
    "settings",
    [
        {"missing": {"tas": 98}},
        {"deaccumulate": "tas"},
        {"region": {"lon": [-180, 179]}},
        {"period": ["2000-01-02", 2001]},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_setting_that_changes_values_shares_nothing(settings, first, tmp_path):
    changed = ingest(tmp_path, **FILES, **settings)
    assert shared(changed) == []
    as_from_scratch(changed, tmp_path, **settings)


def test_amounts_follow_a_change_in_the_total_before(first, tmp_path):
    period = {"deaccumulate": "tas", "period": ["2000-01-06", 2001]}
    ingest(tmp_path, **FILES, **period)
    save(field(5) + 99, tmp_path / "b/0.nc")
    grown = ingest(tmp_path, **FILES, **period)
    assert shared(grown) == ["0/1", "1/0", "1/1"]
    as_from_scratch(grown, tmp_path, **period)


def test_rewritten_shard_and_deleted_notes_are_not_trusted(first, tmp_path):
    damaged = first.path / "data.zarr/fields/c/0/0/0/0/0"
    damaged.write_bytes(bytes(damaged.stat().st_size))
    again = ingest(tmp_path, **FILES)
    assert "0/0" not in shared(again)
    for result in (first, again):
        shutil.rmtree(result.path / "ingest")
    as_from_scratch(ingest(tmp_path, **FILES), tmp_path)


@pytest.mark.parametrize(("steps", "chunk_steps"), [(4, 1), (6, 3), (4, 4)])
def test_store_with_any_chunks_reads_alike_in_both_ways(steps, chunk_steps, tmp_path):
    """Earlier releases wrote a chunk for each step."""
    save(field(7), tmp_path / "a.nc")
    result, values = ingest(tmp_path), field(7).tas.values[:, None]
    path = result.path / "data.zarr"
    header = Store(path).header
    sharding = shards.Sharding(header.shape, steps, chunk_steps)
    shutil.rmtree(path)
    for number in range(sharding.per_member):
        (file := path / sharding.name(0, number)).parent.mkdir(parents=True)
        write_shard(file, sharding, number, [values[sharding.span(number)]])
    write_metadata(path, header, sharding, np.ones((1, 7), bool))
    np.testing.assert_array_equal(Store(path).read([6], 7)[0], values)
    np.testing.assert_array_equal(result.open().fields[0], values)


def test_shards_keep_their_size_as_thirty_years_grow():
    for per_year, cells in ((12, 65160), (365, 4096), (8766, 400)):
        before, after = (
            shards.Sharding.choose((1, 30 * per_year + more, 1, cells, 1), 31557600 / per_year)
            for more in (0, per_year // 12)
        )
        assert (before.steps, before.chunk_steps) == (after.steps, after.chunk_steps)
        assert after.per_member >= 30
