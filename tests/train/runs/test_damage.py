"""Runs that were copied, were damaged, or keep every epoch's file."""

import os
import shutil
from functools import partial

import pytest

from firnline import load_run
from firnline.core.records.layout import KeyFolder
from firnline.planning.claims import launched
from firnline.planning.mending import plan_mending
from firnline.results.verify.verifier import Verifier
from tests import chain, quick
from tests.campaigns import Campaign
from tests.train.runs.in_process import finished, train

SWEEP = chain.SWEEP | {"population": 2, "generations": 2, "inputs": ["table.csv"]}
# It goes on from its newest folder, and counts on finding every earlier one.
EPOCHS = """
    last=$(ls -t "$1" 2>/dev/null | grep '^e' | head -1); epoch=${last#e}
    [ -z "$last" ] || [ "$(cat "$1/latest/w")" = "$epoch" ] || exit 1
    for _ in 1 2 3 4; do
        epoch=$((epoch + 1)); mkdir -p "$2/e$epoch"; echo $epoch > "$2/e$epoch/w"; sleep 0.011
    done
    ln -sfn e$epoch "$2/latest"
    echo "epoch $epoch of $(ls "$2" | grep -c '^e')"
"""
PROGRAM = {
    "scheduler": "pbt",
    "population": 2,
    "params": {"x": {"uniform": [0, 1]}},
    "metric": "epoch",
    "mode": "max",
    "metrics_from": {"epoch": r"epoch (\d+)", "kept": r"of (\d+)"},
}
OWN_FOLDER = PROGRAM | {"command": "bash fit.sh out out {x}", "checkpoint": "out"}
TOLD = PROGRAM | {"command": ["bash", "fit.sh", "{source_dir}", "{checkpoint_dir}", "{x}"]}


def findings(campaign):
    folders = [KeyFolder(folder) for folder in campaign.folders("s")]
    return [each for verdict in Verifier(campaign.path).walk(folders) for each in verdict.findings]


def mended(campaign):
    """What a launch does before its jobs start."""
    said = []
    with launched(plan_mending(campaign.plan, lambda: campaign.results, said.append), said.append):
        return "\n".join(said)


def cut(*files):
    for file in files:
        os.truncate(file, file.stat().st_size // 2)


def copied(campaign, folder):
    """As by `rsync -r`: no links of either kind, and times in the order of the names."""
    for path in sorted(campaign.path.rglob("*")):
        twin = folder / path.relative_to(campaign.path)
        if path.is_file() and not path.is_symlink():
            twin.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, twin)
    for second, path in enumerate(sorted(folder.rglob("*"))):
        os.utime(path, (1e9 + second, 1e9 + second))
    return Campaign(folder)


@pytest.fixture
def bare(tmp_path):
    campaign = Campaign(tmp_path / "campaign")
    campaign.write("fit.sh", EPOCHS)
    campaign.write("table.csv", "1")
    shutil.copy(chain.__file__, campaign.path)
    return campaign


@pytest.mark.parametrize("sweep", [OWN_FOLDER, TOLD], ids=["checkpoint", "source_dir"])
def test_a_copy_without_times_or_links_goes_on_from_the_last_save(bare, tmp_path, sweep):
    finished(bare, **sweep, inputs=["table.csv"], generations=4)
    copy = copied(bare, tmp_path / "copy")
    assert findings(copy) == []
    lineage = finished(copy, **sweep, inputs=["table.csv"], generations=5)
    assert len(copy.folders("s")) == 1
    assert [each["metrics"]["epoch"] for each in lineage["checkpoints"][-2:]] == [20, 20]
    assert findings(copy) == []


def test_keeping_every_epoch_costs_links_and_records_in_proportion(bare, capsys, tmp_path):
    def cost(generations):
        lineage = finished(bare, **OWN_FOLDER, generations=generations)
        assert lineage["checkpoints"][-1]["metrics"]["kept"] == 4 * generations
        [run] = bare.folders("s")
        ledger = sum(file.stat().st_size for file in run.glob("ledger/*"))
        return len(list(run.glob("trials/*/*/out/*/w"))), ledger

    short, long = cost(3), cost(12)
    assert long[0] < 5 * short[0] and long[1] < 5 * short[1]
    assert findings(bare) == []
    assert quick.command(bare, capsys, "export", "s", tmp_path / "crate")[0] == 0
    assert len(list(tmp_path.glob("crate/weights/out/e*/w"))) == 48
    middle = load_run(bare.folders("s")[0]).checkpoint_dir("t00-g0007")
    assert len(list(middle.glob("out/e*/w"))) == 28 and findings(bare) == []

    shorter = finished(bare, **OWN_FOLDER, generations=6, keep="best")
    winner = next(c for c in shorter["checkpoints"] if c["id"] == shorter["best"]["checkpoint_id"])
    assert len(list(bare.folders("s")[0].glob(f"{winner['path']}/out/e*/w"))) == 24
    assert cost(13) and findings(bare) == []


def test_a_launch_mends_any_record_that_was_cut_short(bare):
    finished(bare, **SWEEP, evaluate="chain.py:train")
    [run] = bare.folders("s")
    files = [file for file in run.rglob("*.json") if not file.is_symlink()]
    files = [file for file in files if file.name != "spare.json" and "jobs" not in file.parts]
    assert {"plan.json", "t00-g0001.json", "g0002.json", "lineage-g2.json"} < {
        f.name for f in files
    }
    for file in files:
        content = file.read_bytes()
        cut(file)
        assert f"{file} was damaged, and is back" in mended(bare)
        assert file.read_bytes() == content
    assert mended(bare) == "" and findings(bare) == []


@pytest.mark.parametrize(
    "patterns",
    [
        ["*lineage-g2.json"],
        ["ledger/t00-g0001.json", "trials/t00/g0001-a1.record"],
        ["decisions/*", "spare.json"],
        ["jobs/main/attempt-0001.json"],
    ],
    ids=lambda patterns: patterns[0],
)
def test_a_record_without_an_intact_copy_is_made_again(bare, patterns):
    launch = partial(train, bare, **SWEEP | {"generations": 3})
    before = chain.history(finished(bare, **SWEEP))
    [run] = bare.folders("s")
    cut(*(file for pattern in patterns for file in run.glob(pattern)))
    assert "was damaged" in mended(bare)
    if "ledger" in patterns[0]:  # Going back discards work, so it is announced first.
        assert "launch again" in launch()[1]
    assert launch()[0] == 0
    assert chain.history(finished(bare, **SWEEP)) == before
    assert findings(bare) == []


def test_thinning_spares_files_that_the_ancestors_have_lost(bare):
    finished(bare, **OWN_FOLDER | {"scheduler": "random", "population": 1}, generations=5)
    [run] = bare.folders("s")
    shutil.rmtree(run / "trials/t00/g0001-a1/out")
    finished(bare, **OWN_FOLDER | {"scheduler": "random", "population": 1}, generations=7)
    assert (load_run(run).checkpoint_dir("t00-g0005") / "out/e1/w").read_text() == "1\n"
