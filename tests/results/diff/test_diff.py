"""`firnline diff` shows what differs between two runs, and nothing that is equal."""

import json

import pytest

from firnline.results.diff.comparison import code_diff
from tests.formats.make_fixture import ARCHIVES, unpack
from tests.quick import DATASET, command, finish, write_member

CODE = """
    def train(trial):
        (trial.checkpoint_dir / "weights").touch()
        return {"loss": 1 + trial.params["lr"] / 1e6, "same": 2}
"""
SWEEP = {"trainer": "own.py:train", "metric": "loss", "mode": "min"}
SWEEP["params"] = {"lr": 0.1, "optimizer": {"name": "sgd", "momentum": 0.9}}


@pytest.fixture
def diff(campaign, capsys):
    """The sections that are not empty."""
    campaign.write("own.py", CODE)

    def differences(*runs):
        status, output = command(campaign, capsys, "diff", *runs, "--json")
        assert status == 0, output
        found, _ = json.JSONDecoder().raw_decode(output)
        return {name: rows for name, rows in found.items() if rows and name != "runs"}

    return differences


def test_two_points_of_a_grid(campaign, capsys, diff):
    finish(campaign, sweeps={"s": SWEEP | {"grid": {"params.lr": [0.1, 0.2]}}})
    text = command(campaign, capsys, "diff", "s/lr=0.1", "s/lr=0.2")[1]
    rows = [line.split() for line in text.splitlines() if line.startswith(" ")]
    assert rows == [["params.lr", "0.1", "0.2"], ["loss", "1.0000001", "1.0000002"]]
    assert diff("s", "s/lr=0.1") == {}
    assert "do not differ" in command(campaign, capsys, "diff", "s/lr=0.1", "s/lr=1e-1")[1]


def test_an_earlier_key_with_other_code_and_packages(campaign, capsys, diff):
    [old] = finish(campaign, sweeps={"s": SWEEP})
    campaign.write("own.py", CODE.replace("1 +", "3 +") + "    # \x1b[2J\n")
    status, refusal = command(campaign, capsys, "diff", old.name, "s")
    assert status == 1 and "has not been launched" in refusal
    campaign.launch()
    assert diff(old.name, "s")["scores"]["same"] == {"first": 2}
    finish(campaign)
    file = old / "committed.lineage-g1.json"
    lineage = json.loads(file.read_text())
    lineage["environment"]["packages"]["pytest"] = "0.1"
    file.write_text(json.dumps(lineage))
    found = diff(f"s/{old.name[:5]}", "s")
    assert found.keys() == {"code", "packages", "scores"} and list(found["scores"]) == ["loss"]
    assert found["packages"] == {"pytest": {"first": "0.1", "second": pytest.__version__}}
    text = command(campaign, capsys, "diff", old, "s")[1]
    assert '\n-    return {"loss": 1 +' in text and '\n+    return {"loss": 3 +' in text
    assert "\x1b" not in text


def test_data_is_followed_to_the_source_files(campaign, diff):
    def run(windows=None, **dataset):
        config = {
            "datasets": {"d": DATASET | dataset},
            "windows": {"w": {"dataset": "d", "length": 2} | (windows or {})},
            "sweeps": {"s": SWEEP | {"windows": "w", "inputs": "table.txt"}, "plain": SWEEP},
        }
        return next(path for path in finish(campaign, config) if path.parent.name == "s")

    write_member(campaign, "a")
    write_member(campaign, "b", shift=0.37)
    campaign.write("table.txt", "1")
    first = run({"accept": ["dependent-members"]})
    write_member(campaign, "b", shift=0.59)
    campaign.write("table.txt", "2")
    second = run({"length": [3], "accept": ["dependent-members"]}, variables=["tas"])
    found = diff(first, second)
    assert list(found) == ["data"] and list(found["data"]) == [
        "file table.txt",
        "windows.dataset.variables",
        "windows.dataset: file data/b.nc",
        "windows.length",
    ]
    assert found["data"]["windows.length"] == {"first": 2, "second": 3}
    assert list(diff("plain", "s")["data"]) == ["file table.txt", "windows"]


def test_a_refit_shows_the_search_that_it_came_from(campaign, diff):
    sweeps = {
        name: SWEEP | {"grid": {"params.lr": rates}}
        for name, rates in (("a", [0.1, 0.3]), ("b", [0.3, 0.2]))
    }
    finish(campaign, sweeps=sweeps | {f"from_{name}": {"params_from": name} for name in sweeps})
    found = diff("from_a", "from_b")
    assert found["settings"]["winner's params.lr"] == {"first": 0.1, "second": 0.2}
    assert found["data"] == {"params_from.params.lr": {"first": 0.1, "second": 0.2}}


@pytest.mark.parametrize("release", ARCHIVES)
def test_runs_of_earlier_releases(campaign, diff, release):
    unpack(campaign, ARCHIVES[release])
    [population], [pruned] = campaign.folders("population"), campaign.folders("pruned")
    found = diff(population.name, pruned.name)
    assert found["settings"]["scheduler"] == {"first": "pbt", "second": "pb2"}
    assert "metric" not in found["settings"] and "packages" not in found
    assert list(found["code"]) == ["own.py"]


def test_odd_files(tmp_path):
    def lines(before, after, names=("f", "f")):
        sides = [{name: tmp_path / side} for name, side in zip(names, "ab", strict=True)]
        (tmp_path / "a").write_bytes(before)
        (tmp_path / "b").write_bytes(after)
        [file] = code_diff(*sides)
        return file.lines

    assert lines(b"x\ny\n", b"x\n\xff\n", ("a.py", "b.py"))[-3:] == [" x", "-y", "+\\xff"]
    assert lines(b"x\n", b"x")[-1] == "-"
    assert "binary" in lines(b"\0", b"\0\0")[-1]
    assert "not compared line by line" in lines(b"a\n" * 10**6, b"b\n")[-1]
