"""`task:` and `average_over:`, in a table and in the choice that a job makes."""

import json
from dataclasses import replace

import pytest

from firnline.core.errors import FirnlineError
from firnline.core.records.layout import KeyFolder
from firnline.train.choice.best import best_setting
from firnline.train.predict.stage import Predict
from tests.quick import DATASET, command, finish, write_member
from tests.results.ranking.test_honesty import ranking_of

# lr=1 has the best single run, on the easy part, and lr=2 the best mean.
CODE = """
    def train(trial):
        params = dict(trial.params)
        scores = {1: [0, 10], 2: [3, 4]}[params.pop("lr")]
        [part] = params.values()
        return {"v": scores[part] + trial.seed}
"""
OWN = {"trainer": "t.py:train", "metric": "v", "mode": "min"}


def sweep(axis, **more):
    return OWN | {"grid": {"params.lr": [1, 2], f"params.{axis}": [0, 1]}} | more


@pytest.fixture
def planned(campaign):
    campaign.write("t.py", CODE)

    def tables(**sweeps):
        campaign.configure(sweeps=sweeps)
        return ranking_of(campaign).tables

    return tables


@pytest.mark.parametrize(
    "axis, told, sizes",
    [
        ("fold", {}, [[2, 2]]),
        ("data.split_idx", {}, [[2, 2]]),
        ("n_folds", {}, [[1] * 4]),
        ("min_samples_split", {}, [[1] * 4]),
        ("fold", {"average_over": []}, [[1] * 4]),
        ("fold", {"task": "params.fold"}, [[1, 1]] * 2),
        ("h", {"task": ["params.h"]}, [[1, 1]] * 2),
        ("lead", {"task": []}, [[1] * 4]),
        ("lead", {"average_over": "params.lead"}, [[2, 2]]),
    ],
)
def test_names_are_only_defaults(planned, axis, told, sizes):
    tables = planned(s=sweep(axis, **told))
    assert [[len(group.runs) for group in table.groups] for table in tables] == sizes
    assert tables[0].heading.get("task") == (f"params.{axis}" if len(sizes) > 1 else None)
    assert tables[0].heading.get("average over") == (f"params.{axis}" if 2 in sizes[0] else None)


@pytest.mark.parametrize("told", [{}, {"average_over": "params.split"}])
def test_folds_may_be_mappings(planned, told):
    splits = [{"train": [1, 2], "val": 3}, {"train": [2, 3], "val": 1}]
    [table] = planned(s=OWN | {"grid": {"params.lr": [1, 2], "params.split": splits}} | told)
    assert {group.name: len(group.runs) for group in table.groups} == {"s/lr=1": 2, "s/lr=2": 2}


@pytest.mark.parametrize("listed", [False, True])
def test_folds_may_be_files(planned, campaign, listed):
    files = ["a.csv", "b.csv"]
    for name in files:
        campaign.write(name, name)
    grid = {"params.lr": [1, 2], "params.fold": files if listed else {"files": "*.csv"}}
    [table] = planned(s=OWN | {"grid": grid, "inputs": files if listed else []})
    assert [len(group.runs) for group in table.groups] == [2, 2]


@pytest.mark.parametrize(
    "told, fault",
    [
        ({"task": "params.prat"}, "no run of this sweep has params.prat.*params.part"),
        ({"average_over": "part"}, "For a param write params.part"),
        ({"task": "params.part", "average_over": "params.part"}, "Keep it in one"),
        (
            {"scheduler": "random", "generations": 1, "params": {"fold": {"choice": [0, 1]}}},
            "a search over `fold` lets the easiest win",
        ),
        ({"grid": {"task": ["seed"]}}, "Set it outside the grid"),
    ],
)
def test_a_wrong_axis_is_named(campaign, told, fault):
    campaign.write("t.py", CODE)
    campaign.configure(sweeps={"s": sweep("part", **told)})
    with pytest.raises(FirnlineError, match=fault):
        campaign.plan()


def test_pooling_changes_the_best_and_trains_nothing(campaign, capsys):
    campaign.write("t.py", CODE)
    keys = finish(campaign, sweeps={"s": sweep("part")})
    assert "s/lr=1,part=0: v 0" in command(campaign, capsys, "best", "s")[1]
    assert finish(campaign, sweeps={"s": sweep("part", average_over="params.part")}) == keys
    told = "s/lr=2,part=0: v 3, and 3.5 ± 0.71 over 2 runs"
    assert told in command(campaign, capsys, "best", "s")[1]
    assert KeyFolder(keys[0]).request().rivalry.average_over == ["params.part"]


def test_fewer_folds_or_other_folds_are_never_silent(campaign, capsys):
    campaign.write("t.py", CODE)
    lucky = OWN | {"params": {"lr": 1, "fold": 0}}
    other = lucky | {"grid": {"seed": [0, 1]}}
    named = OWN | {"params": {"lr": 2}, "grid": {"params.fold": [-2, -1]}}
    sweeps = {"s": sweep("fold"), "lucky": lucky, "other": other, "named": named}
    finish(campaign, sweeps=sweeps)
    rows = json.loads(command(campaign, capsys, "results", "--json")[1])
    notes = {row["sweep"]: row["notes"] for row in rows}
    assert "on other folds than s/lr=2" in notes["named"]
    assert notes["s"] is None and "one run, against 2 folds for s/lr=2" in notes["lucky"]
    assert "fewer folds than its rivals: 1, against 2 for s/lr=2" in notes["other"]


def test_a_job_chooses_as_the_table_does_and_is_made_again_only_for_another_winner(
    campaign, monkeypatch
):
    links = Predict.links

    def choosing(self, written):
        return {name: replace(link, chooses=True) for name, link in links(self, written).items()}

    monkeypatch.setattr(Predict, "links", choosing)
    write_member(campaign, "a")
    campaign.write("t.py", CODE)
    campaign.write("p.py", "def load(trial): pass")
    data = {"datasets": {"d": DATASET}, "windows": {"w": {"dataset": "d", "length": 1}}}
    finish(campaign, sweeps={"s": sweep("fold", windows="w")}, **data)

    def dependents(**told):
        forecasts = {"p": {"model": "s", "predictor": "p.py:load"}}
        sweeps = {"s": sweep("fold", windows="w", **told)}
        campaign.configure(sweeps=sweeps, predictions=forecasts, **data)
        found = {}
        for each in campaign.plan().entries["predictions", "p"]:
            each.folder.path.mkdir(parents=True, exist_ok=True)
            each.folder.plan_file.write_bytes(each.plan.to_bytes())
            found[each.folder] = [run.folder for run in best_setting(each.folder, "model")]
        leaders = [table.leader for table in ranking_of(campaign).tables]
        assert list(found.values()) == [[run.folder for run in group.runs] for group in leaders]
        return set(found)

    pooled = dependents()
    assert dependents(grid={"params.lr": [2, 1], "params.fold": [1, 0]}) == pooled
    assert dependents(average_over=[]).isdisjoint(pooled)
    assert len(dependents(task="params.fold")) == 2
    assert dependents(average_over="params.fold") == pooled
