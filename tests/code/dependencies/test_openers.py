"""Files count as read though a library opens them in compiled code."""

import types

import numpy as np
import pandas as pd
import pytest
import scipy.io
import xarray as xr

from firnline.code.watching import events
from tests.code.dependencies.test_read_files import FUNCTION, recorded, write_trainer
from tests.train.runs.in_process import finished


def test_compiled_readers_count(campaign, lab):
    from safetensors.numpy import save_file

    for name in ("a.nc", "b.nc", "c.nc", "d.nc", "saved?by=wget"):
        xr.Dataset({"v": ("x", [1.0])}).to_netcdf(lab / name, engine="netcdf4")
    np.save(lab / "e.npy", [1.0])
    table = pd.DataFrame({"v": [1]})
    table.to_parquet(lab / "f.parquet")
    save_file({"v": np.ones(1)}, lab / "g.safetensors")
    (lab / "h.db").touch()
    (lab / "i.db").touch()
    (lab / "j.svm").write_text("1 1:2\n")
    scipy.io.mmwrite(lab / "k.mtx", np.eye(2))
    table.to_json(lab / "l.jsonl", orient="records", lines=True)
    table.to_feather(lab / "m.arrow")
    write_trainer(
        campaign,
        lab,
        """
        import h5py, netCDF4, numpy, polars, pyarrow.json, pyarrow.parquet, safetensors
        import scipy.io, sqlite3, xarray, xgboost
        netCDF4.Dataset(LAB / "a.nc").close()
        xarray.load_dataset(LAB / "b.nc")
        h5py.File(LAB / "c.nc").close()
        h5py.File(name=LAB / "d.nc", mode="r").close()
        h5py.File(LAB / "saved?by=wget").close()
        numpy.load(LAB / "e.npy", mmap_mode="r")
        pyarrow.parquet.read_table(LAB / "f.parquet")
        safetensors.safe_open(LAB / "g.safetensors", "np")
        sqlite3.connect(LAB / "h.db").close()
        sqlite3.connect(f"file:{LAB}/i.db?mode=ro", uri=True).close()
        xgboost.DMatrix(data=f"{LAB}/j.svm?format=libsvm"), xgboost.DMatrix(numpy.eye(2))
        scipy.io.mmread(LAB / "k.mtx")
        pyarrow.json.read_json(LAB / "l.jsonl")
        polars.read_ipc(LAB / "m.arrow")
        """,
    )
    finished(campaign, **FUNCTION)
    assert recorded(campaign) == sorted(map(str, lab.iterdir()))


@pytest.mark.parametrize(
    ("given", "new", "is_refused"),
    [
        ("*/*.csv", "b/2.csv", True),
        ("*/*.csv", "a/notes.txt", False),
        ("**/*.csv", "b/c/2.csv", True),
        ("a", "a/2.csv", True),
    ],
)
def test_a_reader_that_is_given_a_pattern_or_a_folder_reads_all_of_it(
    campaign, lab, refusal, given, new, is_refused
):
    campaign.write(lab / "a/1.csv", "v\n1\n")
    write_trainer(campaign, lab, f"import polars; polars.scan_csv(LAB / {given!r}).collect()")
    finished(campaign, **FUNCTION)
    assert not refusal()
    campaign.write(lab / new, "v\n2\n")
    assert ("accept: [changed-file]" in refusal()) == is_refused


def test_an_inherited_static_method_stays_one():
    """As `list_files` of TensorFlow's datasets."""

    class Base:
        @staticmethod
        def list_files(pattern):
            return pattern

    library = types.ModuleType("library")
    library.Dataset = type("Dataset", (Base,), {})
    events.wrap(library, "Dataset.list_files", lambda original: lambda *given: [original(*given)])
    assert library.Dataset().list_files("*") == library.Dataset.list_files("*") == ["*"]


def test_torchscript_still_compiles_a_wrapped_function():
    """As `read_file` of torchvision."""
    import torch

    def double(x: int) -> int:
        return 2 * x

    library = types.ModuleType("library")
    library.double = double
    events.wrap(library, "double", lambda original: lambda *given: original(*given))
    assert torch.jit.script(library.double)(2) == 4
