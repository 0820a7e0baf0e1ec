"""`params_from`"""

import json

import pytest

from firnline import FirnlineError
from firnline.train.search.following import overlaid
from tests import chain
from tests.quick import DATASET, command, finish, write_member

FINAL = {"params_from": "search"}
RANKED = {"trainer": "fit.py:train", "metric": "loss", "mode": "min"}
FIT = """
    def train(trial):
        params = trial.params
        # A rate of 0.3 is the best on average, and 0.1 has the one best run.
        losses = {0.1: [0, 9], 0.3: [2, 3]}[params["lr"]]
        return {"loss": losses[params.get("fold", 0)] - trial.variant.get("length", 0) / 10}
"""
WINDOWS = {"dataset": "d", "length": [2, 3]}


def calls(lineage, field="params"):
    return [each[field] for each in lineage["checkpoints"]]


def on_windows(campaign, other, final=(), status=0):
    """A search over the lengths of `w`, and a refit on the `other` windows."""
    write_member(campaign, "a")
    campaign.write("fit.py", FIT)
    sweeps = {
        "search": RANKED | {"windows": "w", "params": {"lr": 0.3}},
        "final": FINAL | {"windows": "other"} | dict(final),
    }
    windows = {"w": WINDOWS, "other": WINDOWS | other}
    finish(campaign, datasets={"d": DATASET}, windows=windows, sweeps=sweeps, status=status)
    return campaign.lineages("final")


def test_a_winners_schedule_from_fresh_weights(campaign, capsys):
    params = chain.SWEEP["params"] | {"rate": {"fixed": 1.0, "decay": "linear"}, "depth": 2}
    search = chain.SWEEP | {"generations": 4, "params": params, "resources": {"cpus": 8}}
    final = FINAL | {"params": {"act": "gelu"}, "grid": {"seed": [1, 2]}}
    sweeps = {"search": search, "final": final, "again": {"params_from": "final"}}
    finish(campaign, sweeps=sweeps)
    [searched], finals = campaign.lineages("search"), campaign.lineages("final")
    schedule = [each | {"act": "gelu"} for each in searched["best"]["schedule"]]
    assert len({each["lr"] for each in schedule}) > 1 and len(finals) == 2
    for lineage, folder in zip(finals, campaign.folders("final"), strict=True):
        assert calls(lineage)[: len(schedule)] == schedule and len(calls(lineage)) == 4
        assert chain.stored(lineage, folder) == chain.rebuilt(lineage)
        assert lineage["params_from"]["folder"] == f"sweeps/search/{searched['key']}"
        assert json.loads((folder / "request.json").read_text())["cpus"] == 1
    assert calls(finals[0], "seed") != calls(finals[1], "seed")
    assert calls(campaign.lineages("again")[0]) == calls(finals[0])

    status, said = command(campaign, capsys, "lineage", "again")
    assert not status and f"params from search/{searched['key']}" in said
    assert command(campaign, capsys, "export", "final/seed=1", "crate")[0] == 0
    ancestry = json.loads((campaign.path / "crate/ancestry.json").read_text())
    assert {step["run"] for step in ancestry} == {f"final/{finals[0]['key']}"}
    assert command(campaign, capsys, "verify", "crate")[0] == 0

    # The search leaves the config, and stays for the refit that names it by its key.
    finish(campaign, sweeps={"later": {"params_from": f"search/{searched['key']}"}})
    assert command(campaign, capsys, "gc", "again", "final", "--yes")[0] == 0
    command(campaign, capsys, "gc", "search", "--yes")
    assert campaign.lineages("search") and not campaign.lineages("final")
    assert command(campaign, capsys, "verify")[0] == 0


def test_the_best_setting_of_a_grid_is_not_its_easiest_fold(campaign):
    campaign.write("fit.py", FIT)
    search = RANKED | {"grid": {"params.lr": [0.1, 0.3], "params.fold": [0, 1]}}
    once = FINAL | {"params": {"fold": 1}}
    finish(campaign, sweeps={"search": search, "final": FINAL, "once": once})
    refits = [calls(lineage) for lineage in campaign.lineages("final")]
    assert refits == [[{"lr": 0.3, "fold": 0}], [{"lr": 0.3, "fold": 1}]]
    assert [calls(lineage) for lineage in campaign.lineages("once")] == refits[1:]


def test_a_search_that_is_taken_over_trains_no_refit_again(campaign):
    sweeps = {"search": chain.SWEEP | {"scheduler": "random"}, "final": FINAL}
    finish(campaign, sweeps=sweeps)
    finish(campaign, sweeps={"renamed": sweeps["search"], "final": {"params_from": "renamed"}})
    other = sweeps["search"] | {"seed": 5}
    finish(campaign, sweeps={"other": other, "final": {"params_from": "other", "seed": 0}})
    assert ["taken_over" in each for each in campaign.lineages("final")] == [False, True, False]


def test_a_program_gets_the_best_params(campaign):
    campaign.write("fit.sh", 'echo "loss: $1"')
    search = {"command": "bash fit.sh {c} {data.size}", "metrics_from": {"loss": r"loss: (\S+)"}}
    search |= {"metric": "loss", "mode": "max", "samples": 2}
    search["params"] = {"c": {"uniform": [0, 1]}, "data": {"size": 1}}
    final = FINAL | {"params": {"data": {"size": 9}}}
    finish(campaign, sweeps={"search": search, "final": final})
    best = max(calls(lineage)[0]["c"] for lineage in campaign.lineages("search"))
    [refit] = campaign.lineages("final")
    assert calls(refit) == [{"c": best, "data": {"size": 9}}]
    assert calls(refit, "metrics") == [{"loss": best}]


def test_a_searched_windowing_carries_over_to_folds(campaign):
    refits = on_windows(campaign, {"split": {"folds": 2}, "lead": [1, 2]})
    variants = [calls(lineage, "variant")[0] for lineage in refits]
    found = sorted((each["fold"], each["lead"], each["length"]) for each in variants)
    assert found == [(0, 1, 3), (0, 2, 3), (1, 1, 3), (1, 2, 3)]


@pytest.mark.parametrize(
    ("other", "said"),
    [
        (
            {"split": {"train": 0.5, "val": 0.2, "test": 0.3}},
            "which was validated on 6 of the test",
        ),
        ({"length": [1, 2]}, "has the length 3, and `windows: other` has no such variant"),
    ],
)
def test_windows_that_do_not_fit_the_search(campaign, capsys, other, said):
    assert not on_windows(campaign, other, status=1)
    assert said in "".join(capsys.readouterr())


@pytest.mark.parametrize(
    ("search", "final", "said"),
    [
        ({"grid": {"trainer": ["fit.py:train", "chain.py:train"]}}, {}, "differ in `trainer`"),
        ({}, {"params": {"lr": {"uniform": [0, 1]}}}, "a search space needs a `scheduler:`"),
        ({}, {"params_from": "final"}, "circle"),
        ({"params": {"site": 1}}, {"task": "params.sight"}, "has params.sight"),
        ({}, {"params_from": "serch"}, "Did you mean 'search'"),
    ],
)
def test_faults_show_at_launch(campaign, search, final, said):
    campaign.write("fit.py", FIT)
    campaign.configure(sweeps={"search": RANKED | search, "final": FINAL | final})
    with pytest.raises(FirnlineError, match=said):
        campaign.plan()


def test_own_params_go_into_the_winners_mappings():
    won = {"net": {"width": 8, "depth": 2}, "optimizer": {"name": "sgd", "momentum": 0.9}}
    own = {"net.depth": 3, "optimizer": {"name": "adam"}}
    merged = overlaid(won, own, {"optimizer"})
    assert merged == {"net": {"width": 8, "depth": 3}, "optimizer": {"name": "adam"}}
    assert overlaid(won, {"net": {"depth": 3}}, ())["net"] == merged["net"]
    assert overlaid({"net.depth": 2}, {"net": {"depth": 3}}, ()) == {"net.depth": 3}


def planned(campaign, search, final, **sections):
    campaign.write("fit.py", FIT)
    campaign.configure(sweeps={"search": RANKED | search, "final": FINAL | final}, **sections)
    return campaign.plan().entries["sweeps", "final"]


def test_a_refit_keeps_the_task_that_a_mapping_names(campaign):
    search = {"params": {"data": {"name": "era5", "site": "inn", "fold": 0}}}
    search["task"] = ["params.data.site"]
    search["grid"] = {"params.data.fold": [0, 1], "params.opt": [{"a": 1, "b": 1}, {"a": 1}]}
    refits = planned(campaign, search, {"params": {"data": {"size": 9}}})
    assert len(planned(campaign, search, {"average_over": ["params.data.fold"]})) == 2
    for fold, refit in enumerate(refits):
        data = {"name": "era5", "site": "inn", "size": 9, "fold": fold}
        assert refit.plan.settings["params"] == {"data": {"fixed": data}}
        assert refit.request.rivalry.task == ["params.data.site"]
    assert len(refits) == 2


@pytest.mark.parametrize(
    ("own", "bundle", "minutes"),
    [({"walltime": "2h"}, {"CPU": 2, "GPU": 1}, 120), ({"cpus": 4}, {"CPU": 4}, 60)],
)
def test_own_resources_go_with_the_inherited(campaign, own, bundle, minutes):
    search = {"scheduler": "random", "population": 2, "generations": 2}
    search["resources"] = {"gpus": 2, "cpus": 8, "per_trial": {"cpus": 2}, "walltime": "1h"}
    [refit] = planned(campaign, search, {"resources": own})
    assert (refit.request.bundles, refit.request.minutes) == ([bundle], minutes)


def test_a_refit_in_another_environment(campaign):
    campaign.write("envs.py", "class A: ...\nclass B: ...")
    search = {"trainer": "ppo", "env": "envs.py:A", "windows": "w"}
    write_member(campaign, "a")
    data = {"datasets": {"d": DATASET}, "windows": {"w": WINDOWS}}
    [refit] = planned(campaign, search, {"env": "envs.py:B"}, **data)
    assert refit.plan.settings["rllib"]["env"] == "envs.py:B"


@pytest.mark.parametrize(("axis", "pooled"), [("cv_fold", None), ("site", ["site"])])
def test_a_pooled_variant_is_not_carried_over(campaign, axis, pooled):
    campaign.write("prep.py", "def build(settings, out_dir): ...")
    windows = {"w": {"prepare": "prep.py:build", axis: [0, 1], "size": [4, 8]}}
    refits = planned(campaign, {"windows": "w", "average_over": pooled}, {}, windows=windows)
    assert [refit.plan.label for refit in refits] == [{axis: 0}, {axis: 1}]
    assert refits[0].plan.settings["carried"] == ["size"]
    assert refits[0].request.rivalry.average_over == pooled
