"""A winner as an RO-Crate, and its check once the campaign is gone."""

import json
import re
import shutil
import subprocess
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import pytest
from rocrate.rocrate import ROCrate
from rocrate.utils import as_list

import firnline
from firnline.cli import main
from firnline.core.checksums import file_sha256, tree_checksums
from tests import quick
from tests.campaigns import REPO, Campaign

ODD = "a b/50% #1?.ckpt"
SAVER = f"""
    def train(trial):
        (file := trial.checkpoint_dir / "{ODD}").parent.mkdir()
        file.write_text(str(trial.params))
        (trial.checkpoint_dir / "last.ckpt").symlink_to(file)
        return {{"loss": trial.params["lr"]}}
"""


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    campaign = Campaign.create(tmp_path_factory.mktemp("export") / "campaign")
    for member in "ab":
        quick.write_member(campaign, member)
    campaign.write("saver.py", SAVER)
    campaign.write("notes/table.csv", "the data")
    search = quick.SWEEP | {"windows": "w", "scheduler": "pbt", "population": 4, "generations": 3}
    windows = {
        "w": quick.WINDOWS,
        "anomalies": {
            "dataset": "d",
            "length": 1,
            "transform": "anomaly",
            "accept": ["unseen-seasons"],
        },
    }
    sweeps = {
        "first": search,
        "tuned": quick.SWEEP | {"windows": "w", "init_from": "first"},
        "seasonal": {"trainer": "chain.py:train", "windows": "anomalies"},
        "grid": {
            "trainer": "saver.py:train",
            "metric": "loss",
            "mode": "min",
            "grid": {"params.lr": [2, 1]},
        },
        "script": {
            "command": ["sh", "-c", "wc -c notes/table.csv > model.txt"],
            "inputs": ["notes"],
        },
    }
    quick.finish(campaign, quick.CONFIG | {"windows": windows, "sweeps": sweeps})
    return campaign


@pytest.fixture
def export(made, capsys, tmp_path):
    def run(name, campaign=made, folder=tmp_path / "crate"):
        status, said = quick.command(campaign, capsys, "export", name, folder)
        return SimpleNamespace(status=status, said=said, folder=folder)

    return run


def verify(folder, capsys):
    capsys.readouterr()
    return main(["verify", str(folder)]), "".join(capsys.readouterr())


def test_it_holds_the_winner_and_its_history_without_the_campaign(made, export, capsys, tmp_path):
    copy = Campaign(shutil.copytree(made.path, tmp_path / "copy", symlinks=True))
    before = quick.contents(copy.results)
    assert export("tuned", copy).status == 0
    assert quick.contents(copy.results) == before
    shutil.rmtree(copy.path)
    folder = (tmp_path / "crate").rename(tmp_path / "moved")
    status, said = verify(folder, capsys)
    assert status == 0 and "all are intact" in said, said

    first, tuned = (firnline.load_run(made.folders(name)[0]) for name in ("first", "tuned"))
    assert tree_checksums(folder / "weights") == tree_checksums(tuned.checkpoint_dir())
    steps = json.loads((folder / "ancestry.json").read_text())
    assert [(s["run"].partition("/")[0], s["id"], s["params"]) for s in steps] == [
        (run.lineage.name, each.id, each.params)
        for run in (first, tuned)
        for each in run.ancestry()
    ]
    pins = (folder / "requirements.txt").read_text()
    assert "\npydantic==" in pins and "\nfirnline" not in pins
    [code] = folder.glob("records/frozen/train-*/campaign/chain.py")
    assert code.read_bytes() == (made.path / "chain.py").read_bytes()
    assert not [p for p in folder.rglob("*") if p.suffix in (".nc", ".zarr") or p.is_symlink()]

    crate = ROCrate(folder)
    assert crate.root_dataset["conformsTo"].id == "https://w3id.org/ro/wfrun/process/0.5"
    actions = {each["name"]: each for each in crate.get_by_type("CreateAction")}
    names = ["datasets/d", "windows/w", "sweeps/first", "sweeps/tuned"]
    assert list(actions) == [f"Make {name}" for name in names]
    chain = list(actions.values())
    for earlier, later in pairwise(chain):
        assert set(as_list(earlier["result"])) & set(later["object"])
    assert crate.get("weights/") in chain[-1]["result"]
    assert (folder / chain[-1]["instrument"].id / "__main__.py").is_file()


@pytest.mark.parametrize(
    "sweep, windows, names",
    [("tuned", "w", []), ("seasonal", "anomalies", ["climatology.npy", "seasons.npy"])],
)
def test_it_holds_the_statistics_that_the_weights_need(made, export, sweep, windows, names):
    folder, [stored] = export(sweep).folder, made.folders(windows, "windows")
    found = tree_checksums(folder / "records" / stored.relative_to(made.results))
    del found["manifest.json"]
    assert found == {name: file_sha256(stored / name) for name in ["index.json", *names]}
    assert all(name in (folder / "README.txt").read_text() for name in found)


def test_a_label_names_the_run_and_odd_files_and_links_arrive(export, capsys):
    done = export("grid/lr=2")
    weights = done.folder / "weights"
    assert [(weights / name).read_text() for name in (ODD, "last.ckpt")] == ["{'lr': 2}"] * 2
    assert not (weights / "last.ckpt").is_symlink()
    assert all(Path(each.source).exists() for each in ROCrate(done.folder).data_entities)
    assert verify(done.folder, capsys)[0] == 0
    (weights / "last.ckpt").write_text("other")
    assert "last.ckpt" in verify(weights, capsys)[1]


def test_the_inputs_of_a_working_folder_are_left_out(export):
    assert list(tree_checksums(export("script").folder / "weights", follow_links=True)) == [
        "model.txt"
    ]


DAMAGED = [
    "weights/*",
    "ancestry.json",
    "requirements.txt",
    "ro-crate-metadata.json",
    "records/sweeps/tuned/*/lineage-g2.json",
    "records/sweeps/first/*/ledger/*.json",
    "records/datasets/d/*/manifest.json",
    "records/windows/w/*/index.json",
    "records/frozen/windows-*/__main__.py",
    "records/frozen/train-*/campaign/chain.py",
]


def test_each_changed_lost_or_added_file_is_named(export, capsys):
    folder = export("tuned").folder
    for pattern in DAMAGED:
        file = next(folder.glob(pattern))
        content = file.read_bytes()
        for damage in (lambda f: f.write_bytes(b"[]"), Path.unlink):
            damage(file)
            status, said = verify(folder, capsys)
            assert status == 1 and f": {file}" in said, (pattern, said)
        file.write_bytes(content)
    (folder / "weights/extra").touch()
    assert f"added: {folder}/weights/extra" in verify(folder, capsys)[1]
    for name in ("README.txt", "ancestry.json"):
        (folder / name).unlink()
    assert f"lost: {folder}/ancestry.json" in verify(folder, capsys)[1]


def test_other_weights_fail_even_if_the_description_agrees(export, capsys):
    folder = export("first").folder
    file, description = next(folder.glob("weights/*")), folder / "ro-crate-metadata.json"
    before = file_sha256(file)
    file.write_text("other weights")
    description.write_text(description.read_text().replace(before, file_sha256(file)))
    status, said = verify(folder, capsys)
    assert status == 1 and f"changed: {file}" in said


def test_a_damaged_run_leaves_nothing(made, export, tmp_path):
    copy = Campaign(shutil.copytree(made.path, tmp_path / "copy", symlinks=True))
    file = next(firnline.load_run(copy.folders("first")[0]).checkpoint_dir().iterdir())
    file.unlink()
    assert f"{file} is gone" in export("first", copy).said
    file.write_text("other weights")
    done = export("first", copy)
    assert done.status == 1 and f"{file} has changed" in done.said
    assert not done.folder.exists()
    lineage = copy.folders("tuned")[0] / "committed.lineage-g2.json"
    fields = json.loads(lineage.read_text())
    fields["best"]["test"] = {"test_loss": 0}
    lineage.write_text(json.dumps(fields))
    assert "contradicts the lineage's test scores" in export("tuned", copy).said


def test_nothing_is_overwritten(made, export, tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    for folder in (tmp_path, tmp_path / "mine.txt"):
        assert "Name a new or empty folder" in export("first", folder=folder).said
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
    assert "inside the results" in export("first", folder=made.results / "crate").said
    (tmp_path / "empty").mkdir()
    assert export("first", folder=tmp_path / "empty").status == 0


def test_a_run_of_the_first_release_is_exported(campaign, export, capsys):
    archive = REPO / "tests/formats/format-1.tar.xz"
    subprocess.run(["tar", "-xf", archive], cwd=campaign.path, check=True)
    [stored] = campaign.folders("population")
    folder = export(stored, campaign).folder
    assert tree_checksums(folder / "weights") == tree_checksums(
        firnline.load_run(stored).checkpoint_dir()
    )
    assert verify(folder, capsys)[0] == 0


def test_a_sweep_exports_its_best_run_and_verify_takes_a_label(made, export, capsys):
    assert (export("grid").folder / "weights/last.ckpt").read_text() == "{'lr': 1}"
    status, said = quick.command(made, capsys, "verify", "grid/lr=2")
    assert status == 0 and re.findall(r"ok +sweeps/grid/(\w+)", said) == [
        made.folders("grid")[0].name
    ]
