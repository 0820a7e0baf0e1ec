"""Files count as read though a library opens them in compiled code."""

import pickle
import sys
import types

import numpy as np
import pandas as pd
import pytest
import scipy.io
import xarray as xr

from firnline.code.watching import events
from tests.code.dependencies.test_read_files import FUNCTION, POPULATION, recorded, write_trainer
from tests.train.runs.in_process import finished


def test_compiled_readers_count(campaign, lab):
    from safetensors.numpy import save_file
    from tokenizers import Tokenizer, models

    for name in ("a.nc", "b.nc", "c.nc", "d.nc", "saved?by=wget"):
        xr.Dataset({"v": ("x", [1.0])}).to_netcdf(lab / name, engine="netcdf4")
    np.save(lab / "e.npy", [1.0])
    table = pd.DataFrame({"v": [1]})
    table.to_parquet(lab / "f.parquet")
    table.to_parquet(lab / "n.parquet")
    save_file({"v": np.ones(1)}, lab / "g.safetensors")
    (lab / "h.db").touch()
    (lab / "i.db").touch()
    (lab / "j.svm").write_text("1 1:2\n")
    scipy.io.mmwrite(lab / "k.mtx", np.eye(2))
    table.to_json(lab / "l.jsonl", orient="records", lines=True)
    table.to_feather(lab / "m.arrow")
    Tokenizer(models.BPE()).save(str(lab / "o.json"))
    write_trainer(
        campaign,
        lab,
        """
        import h5py, netCDF4, numpy, polars, pyarrow.json, pyarrow.parquet, safetensors
        import scipy.io, sqlite3, tokenizers, xarray, xgboost
        netCDF4.Dataset(LAB / "a.nc").close()
        xarray.load_dataset(LAB / "b.nc")
        h5py.File(LAB / "c.nc").close()
        h5py.File(name=LAB / "d.nc", mode="r").close()
        h5py.File(LAB / "saved?by=wget").close()
        numpy.load(LAB / "e.npy", mmap_mode="r")
        pyarrow.parquet.read_table(LAB / "f.parquet")
        pyarrow.parquet.ParquetDataset(LAB / "n.parquet").read()
        safetensors.safe_open(LAB / "g.safetensors", "np")
        sqlite3.connect(LAB / "h.db").close()
        sqlite3.connect(f"file:{LAB}/i.db?mode=ro", uri=True).close()
        xgboost.DMatrix(data=f"{LAB}/j.svm?format=libsvm"), xgboost.DMatrix(numpy.eye(2))
        scipy.io.mmread(LAB / "k.mtx")
        pyarrow.json.read_json(LAB / "l.jsonl")
        polars.read_ipc(LAB / "m.arrow")
        tokenizers.Tokenizer.from_file(f"{LAB}/o.json")
        """,
    )
    finished(campaign, **FUNCTION)
    assert recorded(campaign) == sorted(map(str, lab.iterdir()))


@pytest.mark.parametrize(
    ("given", "new", "is_refused"),
    [
        ("*/*.csv", "b/2.csv", True),
        ("*/*.csv", "a/notes.txt", False),
        ("a/[0-9].csv", "a/2.csv", True),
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


@pytest.mark.parametrize(
    "reading", ["import fiona; fiona.open(LAB / 'a.shp')", "os.system(f'true {LAB}/a.shp')"]
)
def test_a_shapefile_counts_with_the_files_beside_it(campaign, lab, monkeypatch, reading):
    library = types.ModuleType("fiona")
    library.open = lambda path: None
    monkeypatch.setitem(sys.modules, "fiona", library)
    names = ["a.DBF", "a.prj", "a.shp", "a.shx"]
    for name in (*names, "a.png", "b.dbf"):
        campaign.write(lab / name, "1")
    write_trainer(campaign, lab, reading)
    finished(campaign, **FUNCTION)
    assert recorded(campaign) == [f"{lab}/{name}" for name in names]


def test_a_reader_of_a_listed_pattern_records_nothing(campaign, lab):
    campaign.write(lab / "1.csv", "v\n1\n")
    write_trainer(campaign, lab, "import polars; polars.read_csv(LAB / '*.csv')")
    finished(campaign, **FUNCTION, inputs=f"{lab}/*.csv")
    assert not recorded(campaign)


@pytest.mark.parametrize("opener", ["h5py.File", "netCDF4.Dataset"])
@pytest.mark.parametrize("writes", [False, True])
def test_a_file_that_hdf5_may_write_counts_unless_it_does(campaign, lab, refusal, opener, writes):
    xr.Dataset({"rain": 1}).to_netcdf(lab / "a.nc")
    write_trainer(
        campaign,
        lab,
        f"""
        import h5py, netCDF4, time
        with {opener}(LAB / "a.nc", "a") as file:
            value = 10 * trial.params["n"] + trial.generation
            if {writes}:
                file["rain"][...] = value
        (trial.checkpoint_dir / "w").write_text(str(trial.generation))
        trial.source and (trial.source.checkpoint_dir / "w").read_text()
        time.sleep(0.03)
        """,
    )
    finished(campaign, **FUNCTION, **POPULATION, grid={"params.n": [1, 2]})
    assert not refusal()
    xr.Dataset({"rain": 2}).to_netcdf(lab / "a.nc")
    assert bool(refusal()) != writes


def test_the_variables_of_a_printed_dataset_are_no_files(campaign, lab):
    xr.Dataset({"rain": 1}).to_netcdf(lab / "a.nc")
    campaign.write("rain/notes.txt", "")
    write_trainer(campaign, lab, "import netCDF4; print(netCDF4.Dataset(LAB / 'a.nc'))")
    finished(campaign, **FUNCTION)


def test_a_wrapped_class_or_compiled_function_acts_as_before(monkeypatch):
    """As `pygrib.open` and `cv2.imread`."""
    library = types.ModuleType("library")
    monkeypatch.setitem(sys.modules, "library", library)
    library.open, library.read = dict, len
    for name in ("open", "read"):
        events.wrap(library, name, lambda original: lambda *given: original(*given))

    class Own(library.open):
        read = library.read

    assert Own().read("ab") == 2
    assert isinstance(Own(), library.open) and isinstance(library.open(), library.open | None)
    assert library.open.fromkeys("a") == {"a": None}
    assert pickle.loads(pickle.dumps(library.read)) is library.read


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
