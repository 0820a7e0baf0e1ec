"""A shard is made block by block, and what is spared between blocks changes nothing."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from firnline.data.ingest import chunks, extremes, formats, packing, writer
from firnline.data.ingest.archive import Archive
from firnline.data.store import writer as store_writer
from tests.data.ingest.archives import field, save
from tests.data.ingest.jobs import ingest


def test_blocks_of_a_large_shard_share_each_file_and_give_the_same_store(tmp_path, monkeypatch):
    for start in (0, 5):
        encoding = {"tas": {"zlib": True, "chunksizes": (1, 3, 4)}}
        save(field(5, start=start), tmp_path / f"{start}.nc", encoding=encoding)
    usual, opened, open_source = ingest(tmp_path), [], Archive.open

    def noting(archive, file, part):
        opened.append(file)
        return open_source(archive, file, part)

    monkeypatch.setattr(formats, "SMALL_BYTES", 0)
    monkeypatch.setattr(chunks, "_SMALLEST_BYTES", 0)
    monkeypatch.setattr(writer, "_BUFFER_BYTES", 2 * 48)
    monkeypatch.setattr(store_writer, "_LARGE_BYTES", 0)
    monkeypatch.setattr(Archive, "open", noting)
    assert ingest(tmp_path).outcome.outputs == usual.outcome.outputs
    assert opened == [0, 1]


def test_edges_of_blocks_in_turn_are_those_of_the_whole():
    random = np.random.default_rng(0)
    for _ in range(50):
        values = random.integers(-30, 30, (12, 2, 2)).astype("f4")
        values[random.random(values.shape) < 0.2] = np.nan
        ends = [[], []]
        for block in np.split(values, 4):
            lowest, highest = (each.reduce(block, (1, 2)) for each in (np.fmin, np.fmax))
            ends = extremes.edges(block, lowest, highest, "K", ends)
        for sign, edge in zip((1, -1), ends, strict=True):
            distinct, counts = np.unique(sign * values[~np.isnan(values)], return_counts=True)
            assert [value for value, _ in edge] == distinct[:3].tolist()
            assert edge[0][1] == counts[0]


@pytest.mark.parametrize("kind", ["<f4", ">f8", "i2"])
@pytest.mark.parametrize("fill", [-999, 0, 7, 999])
def test_one_fill_value_among_many_values_is_masked(kind, fill):
    raw = np.resize([1, 10], packing._MANY_VALUES).astype(kind)
    if raw.dtype.kind == "f" and fill != 999:
        raw[-1] = np.nan
    masking, expected = packing.Packing(fills=(fill,)), raw.astype("f4")
    assert_array_equal(masking.decode(raw), expected)
    raw[5], expected[5] = fill, np.nan
    assert_array_equal(masking.decode(raw), expected)
