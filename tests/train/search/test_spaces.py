"""Nested params, samples, and grids over ranges and files."""

import json

import pytest

from firnline.core.errors import FirnlineError
from tests import chain
from tests.train.runs.in_process import finished

NESTED = {"optimizer": {"beta": {"uniform": [0.8, 0.99]}, "name": "adam", "eps": {"a": 1}}}
DRAWN = {"trainer": "chain.py:train", "params": {"lr": {"loguniform": [1e-4, 1]}}}


def planned(campaign, **sweep):
    campaign.configure(sweeps={"s": sweep})
    return {task.plan.key: task.plan for task in campaign.plan().planned}


@pytest.mark.parametrize("scheduler", ["pbt", "pb2"])
def test_nested_spaces_are_searched_and_arrive_nested(campaign, scheduler):
    start = [{"optimizer": {"beta": 0.9}}, {"optimizer.beta": 0.85}]
    sweep = chain.SWEEP | {"scheduler": scheduler, "params": NESTED, "start": start}
    lineage = finished(campaign, **sweep)
    given = [c["params"]["optimizer"] for c in lineage["checkpoints"]]
    assert [each["beta"] for each in given[:2]] == [0.9, 0.85]
    assert all(each == {"beta": each["beta"], "name": "adam", "eps": {"a": 1}} for each in given)
    assert len({each["beta"] for each in given}) > 4
    assert chain.rebuilt(lineage) == chain.stored(lineage, campaign.folders("s")[0])


def test_a_mapping_without_spaces_is_the_fixed_mapping(campaign):
    net = {"depth": 2, "head": {"decay": 0.9, "sizes": [1, 2]}}
    plain, fixed = (
        planned(campaign, trainer="chain.py:train", params={"net": each})
        for each in (net, {"fixed": net})
    )
    assert plain.keys() == fixed.keys()


def test_a_command_and_a_grid_reach_into_nested_params(campaign):
    campaign.configure(
        """
        sweeps:
          s:
            command: [echo, "loss {optimizer.beta} {a.b}"]
            metrics_from: {loss: 'loss (\\S+)'}
            params: {optimizer: {beta: 0.1}}
            grid: {params.optimizer.beta: [0.5], params.a.b: [1]}
        """
    )
    assert campaign.plan().warnings == []
    campaign.run_here()
    [call] = campaign.lineages("s")[0]["checkpoints"]
    assert (call["params"], call["metrics"]) == (
        {"optimizer": {"beta": 0.5}, "a.b": 1},
        {"loss": 0.5},
    )


def test_raising_samples_keeps_the_earlier_draws(campaign):
    few, more = (planned(campaign, **DRAWN, samples=count) for count in (5, 40))
    assert list(more)[:5] == list(few) and len(more) == 40
    rates = [plan.settings["params"]["lr"] for plan in more.values()]
    assert all(1e-4 <= rate <= 1 for rate in rates) and 10 < sum(r < 1e-2 for r in rates) < 30
    assert [plan.label for plan in few.values()][3] == {"sample": 3, "params.lr": rates[3]}
    assert not few.keys() & planned(campaign, **DRAWN, samples=5, seed=1).keys()


def test_each_draw_is_tried_at_every_point_of_the_grid(campaign):
    plans = planned(campaign, **DRAWN, samples=4, grid={"seed": {"range": 3}}).values()
    assert len(plans) == 12 and {plan.settings["seed"] for plan in plans} == {0, 1, 2}
    assert len({plan.settings["params"]["lr"] for plan in plans}) == 4


@pytest.mark.parametrize("params", [{"files": "a.csv"}, {"range": 3}])
def test_a_param_in_a_grid_may_be_named_as_a_listing_is(campaign, params):
    [plan] = planned(campaign, trainer="chain.py:train", grid={"params": params}).values()
    assert plan.settings["params"] == params


def test_equal_draws_run_once(campaign):
    params = {"net": {"choice": [{"uniform": 1}, "b"]}}
    plans = planned(campaign, trainer="chain.py:train", params=params, samples=9)
    assert len(plans) == 2 and "only once" in campaign.plan().warnings[0]


def test_a_file_is_an_input_of_its_own_run_alone(campaign):
    campaign.write("t.py", "def train(t):\n return {'x': float(open(t.params['data']).read())}")
    for name, text in ("a [1]", "1"), ("b$X", "2"):
        campaign.write(f"data/{name}.csv", text)
    sweep = {"trainer": "t.py:train", "grid": {"params.data": {"files": "data/*.csv"}}}
    finished(campaign, **sweep)
    assert sorted(each["checkpoints"][0]["metrics"]["x"] for each in campaign.lineages("s")) == [
        1,
        2,
    ]
    first, second = planned(campaign, **sweep)
    campaign.write("data/c.csv", "3")
    campaign.write("data/b$X.csv", "22")
    now = planned(campaign, **sweep)
    assert len(now) == 3 and first in now and second not in now


@pytest.mark.parametrize(
    ("sweep", "said"),
    [
        ({"samples": 3}, "seed: {range: 3}"),
        (DRAWN | {"samples": 10**9}, "the limit is 10,000"),
        (DRAWN | {"samples": 0}, "samples: must be greater"),
        (DRAWN, "add `samples:`"),
        (chain.SWEEP | {"samples": 3}, "draws `population` trials"),
        ({"grid": {"seed": {"range": 10**30}}}, "passes the limit"),
        ({"grid": {"seed": {"range": 0}}}, "at least one value"),
        ({"grid": {"seed": {"range": "many"}}}, "a whole number"),
        ({"grid": {"seed": {"range": [1, 5, 0]}}}, "as in Python"),
        ({"grid": {"params.d": {"files": "no/*.csv"}}}, "nothing matches no/"),
        ({"params": {"d": {"files": "*.py"}}}, "use `grid:`"),
        ({"params": {"o": {"b": {"unifrom": [0, 1]}}}}, "in b: 'unifrom' is no search space"),
        ({"params": {"n": {"randint": [0, 9]}}}, "'randint' is no search space"),
        ({"params": {"n": {"normal": [0, 1]}}}, "'normal' is no search space"),
        ({"params": {"n": {"min": 0, "max": 9}}}, "{uniform: [0, 1]}"),
        ({"params": {"lr": {"low": 0.1, "high": 1, "log": True}}}, "{uniform: [0, 1]}"),
        ({"params": {"o": {"b": {"int": [0, 1]}}, "o.b": 1}}, "given twice"),
        ({"params": {"lr": {"fixed": 1, "decay": "cosine"}}}, "needs a `scheduler:`"),
        ({"params": {"lr": {"uniform": [0, 1], "decay": "cos"}}}, "cosine or linear"),
        ({"params": {"n": {"int": [1, 9], "decay": "linear"}}}, "makes fractions"),
        (chain.SWEEP | {"survivors": {1: 2, 2: 3}}, "can only fall"),
        (chain.SWEEP | {"survivors": {0: 2}}, "greater than or equal to 1"),
        ({"survivors": {1: 1}}, "needs a `scheduler:`"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_space_names_its_cause(campaign, sweep, said):
    campaign.configure(json.dumps({"sweeps": {"s": {"trainer": "chain.py:train"} | sweep}}))
    with pytest.raises(FirnlineError) as error:
        campaign.plan()
    assert said in str(error.value)
