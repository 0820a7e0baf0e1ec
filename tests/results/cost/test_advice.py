"""A better request is given where it is safe to follow, and nowhere else."""

import json

import pytest

from firnline.core.records.layout import KeyFolder
from firnline.results.cost.advice import better_requests
from tests import chain
from tests.quick import command, finish
from tests.results.cost.test_spending import plant

GREEDY = {"cpus": 16, "mem": "64GB", "walltime": "24h"}
SINGLE = {"trainer": "chain.py:train", "metric": "loss", "mode": "min", "resources": GREEDY}
MODEST = {"cpus": 16, "peak_cpus": 1.1, "peak_mem_mb": 1000, "summed_mem_mb": 1500}
BETTER = {"cpus": 2, "mem": "3GB", "walltime": "1h"}


def measured(campaign, sweeps, *usages):
    """Finished runs, each with a job of half an hour on a cluster."""
    for path, own in zip(finish(campaign, sweeps=sweeps), usages, strict=True):
        plant(KeyFolder(path), "main", 1, **{"hours": 0.5, "submitted": 0} | MODEST | own)


def advice(campaign):
    return {each.entry: each.resources for each in better_requests(campaign.plan().planned)}


def test_status_shows_a_request_that_can_be_pasted_and_then_is_content(campaign, capsys):
    measured(campaign, {"s": SINGLE}, {})
    text = command(campaign, capsys, "status")[1]
    assert "kept at most 2 of its 16 CPUs busy" in text
    assert "{cpus: 2, mem: 3GB, walltime: 1h}" in text
    [better] = json.loads(command(campaign, capsys, "status", "--json")[1])["better_requests"]
    campaign.configure(sweeps={"s": SINGLE | {"resources": better["resources"]}})
    assert advice(campaign) == {} and campaign.plan().planned[0].finished


def test_the_hungriest_run_decides_once_all_have_finished(campaign):
    sweep = SINGLE | {"grid": {"seed": [0, 1]}}
    measured(campaign, {"s": sweep}, {"summed_mem_mb": 30_000}, {"hours": 3, "peak_cpus": 9})
    assert advice(campaign) == {"sweeps/s": {"walltime": "6h"}}
    campaign.configure(sweeps={"s": sweep | {"grid": {"seed": [0, 1, 2]}}})
    assert advice(campaign) == {}


@pytest.mark.parametrize(
    ("resources", "usage", "expected"),
    [
        # Fewer CPUs may bring less memory with them.
        ({"cpus": 16}, {}, {"cpus": 2, "mem": "3GB"}),
        ({"cpus": 16}, {"submitted": None}, {"cpus": 2}),
        # Under `--cores 2` it used all that it had, so with 16 it may need 8 times the memory.
        (GREEDY, {"cpus": 2, "peak_cpus": 2}, {"mem": "18GB", "walltime": "1h"}),
        (GREEDY, {"peak_mem_mb": None, "peak_cpus": None}, {"walltime": "1h"}),
        (GREEDY | {"per_trial": {"cpus": 6}}, {}, BETTER | {"cpus": 6}),
        ({"cpus": 2, "mem": "4GB", "walltime": "90m"}, {"cpus": 2}, None),
    ],
)
def test_what_limits_it(campaign, resources, usage, expected):
    measured(campaign, {"s": SINGLE | {"resources": resources}}, usage)
    assert advice(campaign).get("sweeps/s") == expected


def test_all_trials_still_fit_side_by_side(campaign):
    search = chain.SWEEP | {"scheduler": "random", "generations": 1, "resources": GREEDY}
    measured(campaign, {"s": search}, {})
    assert advice(campaign)["sweeps/s"]["cpus"] == search["population"]


def test_a_refit_must_fit_the_request_that_it_inherits(campaign):
    sweeps = {"s": SINGLE, "final": {"params_from": "s", "seed": 5}}
    measured(campaign, sweeps, {}, {"hours": 20, "summed_mem_mb": 40_000})
    assert advice(campaign) == {"sweeps/s": {"cpus": 2}}


def test_code_that_uses_ray_keeps_its_cpus(campaign):
    campaign.write("own.py", "from chain import train\n\ndef other():\n    import ray\n")
    measured(campaign, {"s": SINGLE | {"trainer": "own.py:train"}}, {})
    assert advice(campaign)["sweeps/s"].keys() == {"mem", "walltime"}


def test_a_run_that_took_its_training_over_shows_nothing_of_its_needs(campaign):
    measured(campaign, {"s": SINGLE, "again": SINGLE}, {}, {"hours": 0.01})
    assert advice(campaign) == {"sweeps/s": BETTER}
