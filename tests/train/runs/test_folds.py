"""Sweeps on folds."""

import json

import pytest

import firnline
from firnline import FirnlineError
from tests import chain
from tests.quick import DATASET, SWEEP, command, finish, write_member

FOLDED = {"dataset": "d", "length": [2, 3], "split": {"folds": 2}}
ONE_CALL = {"trainer": "chain.py:train", "windows": "w"}
PROGRAM = """
    import sys
    import firnline

    data = firnline.open_windows(sys.argv[1])
    assert data.variant["fold"] == int(sys.argv[2]) == firnline.current_trial().variant["fold"]
    print("mean:", data.mean["tas"])
"""


def config(campaign, windows, **sweeps):
    write_member(campaign, "a")
    return {"datasets": {"d": DATASET}, "windows": windows, "sweeps": sweeps}


def by_fold(campaign, name):
    return {lineage["label"]["fold"]: lineage for lineage in campaign.lineages(name)}


def test_a_search_chooses_the_length_and_never_the_fold(campaign, capsys):
    search = SWEEP | {"windows": "w", "scheduler": "pbt", "variant": "mutate"}
    finish(campaign, config(campaign, {"w": FOLDED}, s=search))
    runs = by_fold(campaign, "s")
    assert sorted(runs) == [0, 1]
    for fold, lineage in runs.items():
        variants = [each["variant"] for each in lineage["checkpoints"]]
        assert {(v["fold"], v["length"]) for v in variants} == {(fold, 2), (fold, 3)}
    assert command(campaign, capsys, "verify")[0] == 0
    assert command(campaign, capsys, "export", "s/fold=1", "crate")[0] == 0
    [index] = (campaign.path / "crate").rglob("index.json")
    assert json.loads(index.read_text())["fold"] == 1
    assert firnline.load_run("s/fold=1", campaign.path).windows().variant["fold"] == 1


def test_a_program_gets_its_fold(campaign):
    campaign.write("fit.py", PROGRAM)
    sweep = {"windows": "w", "command": "python fit.py {data_dir} {fold}"}
    sweep["metrics_from"] = {"mean": r"mean: (\S+)"}
    campaign.configure(config(campaign, {"w": FOLDED | {"length": 2}}, s=sweep))
    campaign.run_here()
    means = [run["checkpoints"][0]["metrics"] for _, run in sorted(by_fold(campaign, "s").items())]
    assert means == [{"mean": 25 + 25}, {"mean": 25 + 8}]  # The days 17 to 33, and 0 to 16.


def test_each_fold_starts_from_the_same_fold(campaign):
    windows = {"w": FOLDED | {"length": 2}, "whole": {"dataset": "d", "length": 2}}
    sweeps = {"first": ONE_CALL, "second": ONE_CALL | {"init_from": "first"}}
    finish(campaign, config(campaign, windows, **sweeps))
    parents, children = by_fold(campaign, "first"), by_fold(campaign, "second")
    assert len(campaign.lineages("second")) == 2
    for fold, child in children.items():
        start = chain.rebuilt(parents[fold])["t00-g0001"]
        folder = campaign.results / "sweeps/second" / child["key"]
        assert chain.stored(child, folder) == chain.rebuilt(child, start)
    campaign.configure(config(campaign, windows, **sweeps, refit={"params_from": "second"}))
    refits = campaign.plan().entries["sweeps", "refit"]
    starts = {run.plan.label["fold"]: run.plan.inputs["init_from"].folder for run in refits}
    assert starts == {fold: f"sweeps/first/{parent['key']}" for fold, parent in parents.items()}
    sweeps["second"]["windows"] = "whole"
    campaign.configure(config(campaign, windows, **sweeps))
    with pytest.raises(FirnlineError, match="has a run for each fold"):
        campaign.plan()


@pytest.mark.parametrize("by_weights", [True, False])
def test_a_fold_may_not_have_been_learnt_before(campaign, capsys, by_weights):
    windows = {"whole": {"dataset": "d", "length": 2}, "w": FOLDED | {"length": 2}}
    sweeps = {"first": ONE_CALL | {"windows": "whole"}, "second": ONE_CALL | {"init_from": "first"}}
    if not by_weights:
        windows["w"]["statistics_from"], sweeps = "whole", {}
    finish(campaign, config(campaign, windows, **sweeps), status=1)
    said = "".join(capsys.readouterr())
    assert "17 of the held-out steps of fold 0" in said and "accept: [seen-test-steps]" in said
    assert not campaign.lineages("second")


def test_the_folds_of_ones_own_preprocessing(campaign):
    campaign.write("prep.py", "def build(settings, out_dir): ...")
    windows = {"w": {"prepare": "prep.py:build", "fold": [1, 2], "split": "blocked"}}
    sweeps = {"first": ONE_CALL, "second": ONE_CALL | {"init_from": "first"}}
    campaign.configure(windows=windows, sweeps=sweeps)
    entries = campaign.plan().entries
    parents = {run.plan.label["fold"]: run.folder.relative for run in entries["sweeps", "first"]}
    children = [run.plan for run in entries["sweeps", "second"]]
    assert {plan.label["fold"]: plan.inputs["init_from"].folder for plan in children} == parents
    campaign.configure(windows=windows, sweeps={"s": SWEEP | {"windows": "w"}})
    with pytest.raises(FirnlineError, match="differ in `fold`, so the easiest wins"):
        campaign.plan()
