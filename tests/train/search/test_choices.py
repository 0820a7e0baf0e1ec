"""A choice whose options hold spaces."""

from types import SimpleNamespace

import pytest

from firnline.core.config.choices import admits
from firnline.core.errors import FirnlineError
from firnline.results.ranking.rows import rows
from firnline.results.report import population
from firnline.results.report.drawing import png
from firnline.results.report.grids import grid_figures, grids
from firnline.results.report.runs import RunView
from firnline.train.lineage.models import Checkpoint
from firnline.train.search.schedulers import SCHEDULERS
from firnline.train.search.space import Space
from firnline.train.settings.runs import RunSettings
from tests import chain
from tests.quick import finish
from tests.results.ranking.test_honesty import every_form, ranking_of
from tests.train.runs.in_process import finished

SGD = {"name": "sgd", "momentum": {"uniform": [0, 0.5]}}
ADAM = {"name": "adam", "beta": {"choice": [0.9, {"loguniform": [0.99, 0.999]}]}}
CHOICE = {"choice": [SGD, ADAM, None]}
SWEEP = chain.SWEEP | {"params": {"optimizer": CHOICE}, "population": 6}


def searched(generations, /, unit=1, **sweep):
    """The settings and the checkpoints of a search with made-up scores."""
    settings = RunSettings.model_validate(SWEEP | sweep)
    scheduler, past = SCHEDULERS[settings.scheduler], []
    settings = scheduler.resolved(settings)
    for generation in range(1, generations + 1):
        past += [
            Checkpoint(
                **each.model_dump(),
                id=each.checkpoint_id,
                status="ok",
                metrics={"loss": (each.seed % 97 - 48) * unit},
                path=None,
                sha256=None,
            )
            for each in scheduler.decide(settings, generation, past)
        ]
    return settings, past


@pytest.mark.parametrize("scheduler", ["pbt", "pb2", "halving", "random"])
def test_each_call_gets_values_from_one_option(scheduler):
    _, past = searched(12, scheduler=scheduler)
    by_id = {c.id: c for c in past}
    values = [c.params["optimizer"] for c in past]
    assert all(admits(CHOICE, value) for value in values)
    assert [value and value["name"] for value in values[:6]].count("sgd") == 2
    steps = [(by_id[c.parent_id], c) for c in past if c.parent_id]
    assert all(a.params == b.params for a, b in steps if a.trial_id == b.trial_id)
    names = [[(c.params["optimizer"] or {}).get("name") for c in step] for step in steps]
    assert any(before != after for before, after in names) == (scheduler in ("pbt", "pb2"))


def test_a_trainer_that_reads_only_its_own_option_is_not_refused(campaign):
    campaign.write(
        "fit.py",
        """
        def train(trial):
            weight = float((trial.source.checkpoint_dir / "w").read_text()) if trial.source else 0
            optimizer = trial.params["optimizer"]
            weight += optimizer["momentum"] if optimizer["name"] == "sgd" else optimizer["beta"]
            (trial.checkpoint_dir / "w").write_text(str(weight))
            return {"loss": weight}
        """,
    )
    sweep = SWEEP | {"trainer": "fit.py:train", "params": {"optimizer": {"choice": [SGD, ADAM]}}}
    lineage = finished(campaign, **sweep | {"quantile": 0.5})
    moves = [(each["params_before"], each["params_after"]) for each in lineage["exploits"]]
    assert any(old["optimizer"]["name"] != new["optimizer"]["name"] for old, new in moves)


def test_a_start_may_name_only_the_option():
    start = [{"optimizer.name": "adam"}, {"optimizer": {"momentum": 0.25}}, {"optimizer": None}]
    _, past = searched(1, start=start)
    first, second, third = (c.params["optimizer"] for c in past[:3])
    assert (first["name"], second, third) == ("adam", {"name": "sgd", "momentum": 0.25}, None)


def test_a_space_in_an_option_may_decay():
    choice = {"choice": [{"lr": {"uniform": [1, 2], "decay": "linear"}}, {"lr": 5, "name": "a"}]}
    settings, past = searched(2, scheduler="random", generations=2, params={"optimizer": choice})
    first, second = next((a, b) for a, b in zip(past[:6], past[6:], strict=True) if a.undecayed)
    whole = first.undecayed["optimizer.lr"]
    assert [c.params["optimizer"]["lr"] / whole for c in (first, second)] == pytest.approx(
        [0.75, 0.25]
    )
    assert Space(settings).point(second)["optimizer[0].lr"] == whole


def test_a_fault_in_an_option_is_named(campaign):
    choice = {"choice": [{"momentum": {"uniform": [1, 0]}}]}
    campaign.configure(sweeps={"s": SWEEP | {"params": {"optimizer": choice}}})
    with pytest.raises(FirnlineError, match="in momentum: the lower bound comes first"):
        campaign.plan()


@pytest.mark.parametrize(
    "search", [{"samples": 2}, {"scheduler": "random", "population": 2, "generations": 1}]
)
def test_a_command_gets_what_only_one_option_has(campaign, search):
    sweep = {"params": {"o": {"choice": [SGD, {"name": "adam"}]}}, "metric": "n", "mode": "min"}
    sweep |= search | {"metrics_from": {"n": r"n (\d)"}}
    command = ["sh", "-c", "echo n $#", "{o.name}"]
    finished(campaign, **sweep, command=[*command, "--momentum={o.momentum...}"])
    calls = [c for lineage in campaign.lineages("s") for c in lineage["checkpoints"]]
    assert {c["params"]["o"]["name"]: c["metrics"]["n"] for c in calls} == {"sgd": 1, "adam": 0}
    with pytest.raises(FirnlineError, match="not every call has"):
        finished(campaign, **sweep, command=[*command, "{o.momentum}"])


def test_samples_are_ranked_with_a_column_for_each_inner_param(campaign):
    sweep = {key: SWEEP[key] for key in ("trainer", "metric", "mode", "params")}
    finish(campaign, sweeps={"s": sweep | {"samples": 6}})
    ranking = ranking_of(campaign)
    found = rows(ranking)
    assert len(found) == 4  # Null is drawn twice, and so is a beta of 0.9.
    assert all(
        (r["params.optimizer.name"] == "sgd") == bool(r["params.optimizer.momentum"]) for r in found
    )
    assert "momentum" in every_form(ranking)[0]
    [grid] = grids(ranking)
    [(_, figure)] = grid_figures(grid)
    assert {axes.get_xlabel() for axes in figure.axes} == {"optimizer.name", "optimizer.momentum"}


def test_the_schedule_has_a_panel_for_each_inner_param():
    settings, past = searched(3, scheduler="random")
    status = SimpleNamespace(name="s", label={}, key="k", synthetic=True, folder=".")
    run = RunView(status, SimpleNamespace(settings=settings.model_dump()), past, None)
    figure = population.schedule(run)
    titles = {axes.get_title("left") for axes in figure.axes}
    assert titles == {"optimizer.name", "optimizer.momentum", "optimizer.beta"}
    assert png(figure)
