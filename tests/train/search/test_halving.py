"""Survivors, decays and rarer exploits."""

import math
import shutil
from collections import Counter

import pytest

from firnline.results.report.runs import RunView
from firnline.train.search.schedulers import scheduler_of
from firnline.train.search.widths import by_thirds
from firnline.train.settings.runs import RunSettings
from tests import chain
from tests.quick import command
from tests.train.runs.in_process import finished
from tests.train.search.test_decisions import moves, noise, simulate

RATE = {"lr": {"loguniform": [1e-4, 1e-1], "decay": "cosine"}}
WIDE = chain.SWEEP | {"scheduler": "halving", "population": 9, "survivors": {1: 4, 3: 2}}


def widths(past):
    return list(Counter(c.generation for c in past).values())


def test_the_usual_survivors():
    assert [by_thirds(n) for n in (2, 8, 36, 81)] == [
        {1: 1},
        {1: 3},
        {1: 12, 3: 4},
        {1: 27, 3: 9, 9: 3},
    ]


@pytest.mark.parametrize("mode", ["min", "max"])
@pytest.mark.parametrize("scheduler", ["halving", "pbt", "pb2"])
def test_the_best_go_on_and_failures_do_not(scheduler, mode):
    def shaky(assignment, before):
        return None if assignment.checkpoint_id == "t00-g0001" else noise(assignment, before) - 0.5

    cuts = {"population": 12, "survivors": {1: 8, 3: 4}}
    past = simulate(shaky, 5, scheduler=scheduler, mode=mode, params=RATE, **cuts)
    assert widths(past) == [12, 8, 8, 4, 4]
    for after, left in cuts["survivors"].items():
        healthy = [c for c in past if c.generation == after and c.status == "ok"]
        best = sorted(healthy, key=lambda c: c.metrics["q"], reverse=mode == "max")[:left]
        going_on = [c for c in past if c.generation == after + 1]
        assert {c.trial_id for c in going_on} == {c.trial_id for c in best}
        assert {c.parent_id for c in going_on} <= {c.id for c in best}
    assert bool(moves(past)) == (scheduler != "halving")


def test_a_decay_follows_its_curve_and_then_holds():
    params = RATE | {"o": {"w": {"fixed": 2, "decay": "linear"}}}
    past = simulate(noise, 6, scheduler="pbt", params=params, decay_over=4, resample_probability=0)
    for c in past:
        done = (min(c.generation, 4) - 0.5) / 4
        assert c.params["lr"] == pytest.approx(
            c.undecayed["lr"] * math.cos(math.pi * done / 2) ** 2
        )
        assert c.params["o"] == {"w": 2 * (1 - done)}
    for parent, child in moves(past):
        ratio = round(child.undecayed["lr"] / parent.undecayed["lr"], 9)
        assert ratio in (0.8, 1.2) or child.undecayed["lr"] in (1e-4, 1e-1)


@pytest.mark.parametrize(
    ("settings", "after"),
    [({"exploit_every": 4}, {4, 8, 12}), ({"exploit_every": 4, "burn_in": 6}, {6, 10})],
)
def test_exploits_keep_to_their_interval(settings, after):
    past = simulate(noise, 13, scheduler="pbt", params=RATE, **settings)
    assert {parent.generation for parent, _ in moves(past)} == after


def test_a_call_that_fails_after_an_exploit_is_tried_again_from_the_weights_it_took():
    def score(assignment, before):
        return None if assignment.checkpoint_id == "t03-g0003" else -int(assignment.trial_id[1:])

    past = simulate(score, 4, scheduler="pbt", params=RATE, exploit_every=2)
    assert [c.parent_id for c in past if c.trial_id == "t03"][2:] == ["t00-g0002"] * 2
    run = RunSettings(scheduler="pbt", exploit_every=2)
    assert "t00-g0002" in scheduler_of(run).possible_sources(run, past[:12])


@pytest.mark.parametrize("generations", [2, 7, 12])
def test_the_control_spends_the_same_calls_on_whole_trials(generations):
    cuts = {"population": 36, "survivors": {1: 12, 3: 4}, "params": RATE}
    wide, control = (
        simulate(noise, generations, scheduler=s, **cuts) for s in ("halving", "random")
    )
    assert len(control) == len(wide) and max(widths(control)) - min(widths(control)) <= 1
    assert [c.params for c in control[:8]] == [c.params for c in wide[:8]]


@pytest.mark.parametrize("scheduler", ["halving", "pbt", "random"])
def test_a_wide_run_continues_exactly_with_only_its_best_kept(campaign, capsys, scheduler):
    sweep = WIDE | {"scheduler": scheduler, "params": RATE, "decay_over": 4, "keep": "best"}
    for generations in (1, 3, 5):
        stepwise = finished(campaign, **sweep | {"generations": generations})
    assert len(campaign.folders("s")) == 1 and command(campaign, capsys, "verify")[0] == 0
    shutil.rmtree(campaign.results)
    at_once = finished(campaign, **sweep | {"generations": 5, "keep": "all"})
    assert chain.history(at_once) == chain.history(stepwise) and len(at_once["checkpoints"]) == 21
    assert chain.rebuilt(at_once) == chain.stored(at_once, campaign.folders("s")[0])


def test_only_a_decay_puts_the_planned_length_in_the_key(campaign):
    def key(**settings):
        campaign.configure(sweeps={"s": WIDE | settings})
        return campaign.plan().planned[0].plan.key

    assert key(generations=4) == key(generations=9, decay_over=2, exploit_every=3)
    assert key(params=RATE, generations=4) == key(params=RATE, generations=9, decay_over=4)
    assert key(params=RATE, generations=4) != key(params=RATE, generations=9)
    assert key(survivors=None) == key(survivors={1: 3})
    assert key(scheduler="pbt") == key(scheduler="pbt", exploit_every=1, burn_in=0)


def test_the_report_shows_the_cuts_and_pairs_the_control(campaign):
    from firnline.planning.lenient import plan_leniently
    from firnline.results.ranking.board import rank
    from firnline.results.report import population, run_page
    from firnline.results.status.survey import survey

    grid = {"scheduler": ["halving", "random"]}
    finished(campaign, **WIDE | {"survivors": None, "grid": grid, "params": {"o": RATE}})
    status = survey(plan_leniently(campaign.path / "config/config.yaml", campaign.path))
    wide, control = map(RunView.of, status.keys)
    assert (wide.population, control.population, len(control.checkpoints)) == (9, 5, 15)
    assert b"6 after generation 1" in run_page.run_page(wide, [])
    [marks] = [
        each for each in population.family_tree(wide).axes[0].lines if each.get_marker() == "|"
    ]
    assert len(marks.get_xdata()) == 6
    assert population.schedule(wide).axes[0].get_title("left") == "o.lr"
    groups = rank(status, campaign.results).groups
    assert {g.first.scheduler.name: bool(g.gain) for g in groups} == {
        "halving": True,
        "random": False,
    }


def test_one_ancestor_is_no_sign_of_greed_in_a_run_with_few_exploits():
    def oldest_wins(assignment, before):
        return before + (assignment.trial_id == "t00")

    settings = {"scheduler": "pb2", "population": 4}
    run = RunSettings(**settings)
    short, long = (simulate(oldest_wins, generations, **settings) for generations in (12, 16))
    assert not scheduler_of(run).warnings(run, short)
    assert "by generation 3 every trial descended" in scheduler_of(run).warnings(run, long)[0]


@pytest.mark.parametrize(("every", "warns"), [(1, True), (12, False)])
def test_a_greedy_search_is_pointed_out(every, warns):
    def myopic(assignment, before):
        return before - assignment.params["lr"]

    settings = {"scheduler": "pbt", "population": 4, "exploit_every": every, "factors": [1.5, 0.5]}
    settings["params"] = {"lr": {"loguniform": [1e-9, 1]}}
    settings["start"] = [{"lr": rate} for rate in (0.1, 0.2, 0.3, 0.4)]
    run = RunSettings(**settings)
    said = " ".join(scheduler_of(run).warnings(run, simulate(myopic, 40, **settings)))
    signs = ("median lr fell", "every trial descended", "exploit_every")
    assert [sign in said for sign in signs] == [warns] * 3
