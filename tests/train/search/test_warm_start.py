"""`start: {from: NAME}`."""

import re
import shutil
import statistics

import pytest

from firnline.core.config.choices import admits
from firnline.core.errors import FirnlineError
from firnline.planning.lenient import plan_leniently
from firnline.planning.reasons import reasons
from firnline.results.ranking.board import rank
from firnline.results.report import run_page
from firnline.results.report.runs import RunView
from firnline.results.status.survey import survey
from firnline.train.search.space import Space
from firnline.train.search.warm_start import differences, warmed
from firnline.train.settings.runs import RunSettings
from tests import chain
from tests.quick import DATASET, WINDOWS, command, finish, write_member
from tests.train.search.test_decisions import simulate
from tests.train.search.test_tpe import OPTIMIZER

UNIT = {"uniform": [0.0, 1.0]}
SEARCH = chain.SWEEP | {"scheduler": "halving", "generations": 2}
WARM = SEARCH | {"start": {"from": "search"}, "seed": 1}


def after(then, best, now, **settings):
    """40 first draws of `now`, after a search of `then` that `best` won, and what is said."""
    [winner, *_] = simulate(lambda *_: 1.0, 1, scheduler="halving", params=then, start=[best])
    earlier, new = RunSettings(params=then, seed=8), RunSettings(params=now, **settings)
    space = Space(warmed(new, [winner], [earlier]))
    draws = [space.params(space.first_point(index), 1) for index in range(40)]
    assert all(admits(new.params, each) for each in draws)
    return draws, list(differences(new, [earlier]))


def test_most_draws_lie_near_the_best_and_some_are_those_of_a_cold_start():
    params = {"x": UNIT, "act": {"choice": ["a", "b", "c"]}}
    draws, said = after(params, {"x": 0.95, "act": "c"}, params)
    cold = Space(RunSettings(params=params))
    assert draws[0] == {"x": 0.95, "act": "c"} and not said
    assert sum(each == cold.first_point(index) for index, each in enumerate(draws)) == 10
    assert sum(each["x"] > 0.6 for each in draws) >= 28 <= sum(d["act"] == "c" for d in draws)
    assert len({each["x"] for each in draws}) == 40
    assert draws[1] == cold.first_point(1), "Even two trials have a wide draw."


def test_with_the_earlier_seed_it_repeats_none_of_the_earlier_draws():
    draws, _ = after({"x": UNIT}, {"x": 0.95}, {"x": UNIT}, seed=8)
    earlier = Space(RunSettings(params={"x": UNIT}, seed=8))
    assert not any(earlier.first_point(index) in draws for index in range(40))


def test_another_goal_and_a_refits_params_are_named():
    new = RunSettings(params={"x": UNIT}, metric="skill", mode="max")
    goal, param = differences(new, [RunSettings(params_from="s", metric="loss", mode="min")])
    assert goal == "its best had the lowest loss, and this search wants the highest skill"
    assert "`params_from`" in param


def test_a_search_that_has_seen_the_test_steps_is_refused(campaign, capsys):
    write_member(campaign, "a")
    windows = {"w": WINDOWS, "other": WINDOWS | {"split": {"train": 0.5, "val": 0.2, "test": 0.3}}}
    sweeps = {"search": SEARCH | {"windows": "w"}, "again": WARM | {"windows": "other"}}
    finish(campaign, datasets={"d": DATASET}, windows=windows, sweeps=sweeps, status=1)
    assert "accept: [seen-test-steps]" in "".join(capsys.readouterr())
    assert not campaign.lineages("again")
    sweeps["again"]["accept"] = ["seen-test-steps"]
    finish(campaign, datasets={"d": DATASET}, windows=windows, sweeps=sweeps)


def test_written_points_come_first_and_a_decay_is_undone():
    then = {"x": UNIT | {"decay": "linear"}}
    draws, _ = after(then, {"x": 0.8}, {"x": UNIT}, start=[{"x": 0.1}])
    assert draws[:2] == [{"x": 0.1}, {"x": 0.8}]


def test_params_may_be_added_dropped_and_bounded_anew():
    then = {"x": UNIT, "n": {"int": [1, 9]}, "gone": UNIT, "held": 0.5, "c": {"choice": ["a", "b"]}}
    now = {"x": {"loguniform": [0.01, 0.5]}, "n": {"choice": [2, 8]}, "new": UNIT, "held": UNIT}
    now["c"] = {"choice": ["b", "c"]}
    draws, said = after(then, {"x": 0.9, "n": 7, "c": "a"}, now)
    assert (draws[0]["x"], draws[0]["n"], draws[0]["held"]) == (0.5, 8, 0.5)
    assert all(statistics.stdev(each[name] for each in draws) > 0.25 for name in ("new", "held"))
    assert [" ".join(line.split()[:3]) for line in said] == [
        *("c has other", "gone is no", "held was fixed,"),
        *("n has other", "new is new,", "x has other"),
    ]


def test_an_option_is_found_again_though_it_has_moved_and_changed():
    sgd = {"name": "sgd", "momentum": {"uniform": [0.0, 0.8]}, "damping": UNIT}
    now = {"optimizer": {"choice": [{"name": "lion", "momentum": UNIT}, sgd]}}
    draws, _ = after({"optimizer": OPTIMIZER}, {"optimizer": {"name": "sgd", "momentum": 0.9}}, now)
    assert draws[0]["optimizer"].items() >= {"name": "sgd", "momentum": 0.8}.items()
    near = [d["optimizer"] for d in draws if d["optimizer"]["momentum"] > 0.4]
    assert sum(each["name"] == "sgd" for each in near) > 20


def first_params(lineage):
    return lineage["checkpoints"][0]["params"]


@pytest.mark.parametrize("scheduler", ["halving", "tpe"])
def test_it_waits_for_the_earlier_search_and_takes_no_weights(campaign, capsys, scheduler):
    sweeps = {"again": WARM | {"scheduler": scheduler}, "search": SEARCH}
    earlier, folder = finish(campaign, sweeps=sweeps)
    [search], [again] = campaign.lineages("search"), campaign.lineages("again")
    assert first_params(again) == search["best"]["schedule"][-1]
    assert chain.rebuilt(again) == chain.stored(again, folder)
    assert again["started_from"]["runs"] == [f"sweeps/search/{earlier.name}"]
    sweeps["again"]["start"] = {"from": f"search/{earlier.name[:6]}"}
    campaign.configure(sweeps={"again": sweeps["again"]})
    assert [each.folder.path for each in campaign.plan().planned] == [earlier, folder]
    if scheduler == "tpe":
        status, said = command(campaign, capsys, "check", "again")
        assert status == 0, said


def test_an_edited_search_goes_on_from_the_line_that_the_launch_shows(campaign, capsys):
    [old] = finish(campaign, sweeps={"s": SEARCH})
    with (campaign.path / "chain.py").open("a") as file:
        file.write("WIDTH = 2\n")
    [key] = re.findall(r"`start: \{from: (\S+)\}`", "\n".join(reasons(campaign.plan())))
    assert key == f"s/{old.name}"
    params = SEARCH["params"] | {"more": UNIT}
    sweep = SEARCH | {"start": {"from": key}, "params": params}
    campaign.configure(sweeps={"s": sweep})
    said = "\n".join(reasons(campaign.plan()))
    assert "more is new" in said and "start: {" not in said
    _, new = finish(campaign)
    cold, warm = campaign.lineages("s")
    assert first_params(warm).items() > cold["best"]["schedule"][-1].items()

    assert command(campaign, capsys, "gc", "--yes")[0] == 0 and old.exists()
    assert command(campaign, capsys, "verify")[0] == 0
    assert "more is new" in command(campaign, capsys, "lineage", "s")[1]
    out = campaign.path / "out"
    assert command(campaign, capsys, "export", "s", out)[0] == 0
    readme = (out / "README.txt").read_text()
    assert "calls are not counted" in readme and readme.count(new.name) > 1
    assert old.name not in (out / "ancestry.json").read_text()
    shutil.rmtree(old)
    assert command(campaign, capsys, "verify")[0] != 0


def test_it_starts_from_the_best_of_a_sweep_with_many_runs(campaign):
    samples = SEARCH | {"scheduler": None, "population": None, "generations": None, "samples": 4}
    finish(campaign, sweeps={"search": samples, "again": WARM})
    calls = [each["checkpoints"][0] for each in campaign.lineages("search")]
    [again] = campaign.lineages("again")
    assert first_params(again) == min(calls, key=lambda c: c["metrics"]["loss"])["params"]
    assert not again["started_from"]["changes"]


def test_only_a_warm_control_is_its_control(campaign):
    cold = SEARCH | {"scheduler": "random", "survivors": {1: 2}, "seed": 1}
    for control in (cold, cold | {"start": WARM["start"]}):
        finish(campaign, sweeps={"search": SEARCH, "again": WARM, "control": control})
        status = survey(plan_leniently(campaign.path / "config/config.yaml", campaign.path))
        [again] = [g for g in rank(status, campaign.results).groups if g.name == "again"]
        notes = " ".join(again.notes)
        assert "calls are not counted" in notes
        assert bool(again.gain) == ("start" in control) != ("began cold" in notes)
    assert b"calls are not counted" in run_page.run_page(RunView.of(again.first.status), [])


def test_training_is_shared_only_where_the_earlier_best_is_the_same(campaign):
    finish(campaign, sweeps={"search": SEARCH, "again": WARM})
    finish(campaign, sweeps={"search": SEARCH | {"seed": 5}, "again": WARM})
    finish(campaign, sweeps={"copy": SEARCH, "again": WARM | {"start": {"from": "copy"}}})
    assert [bool(each.get("taken_over")) for each in campaign.lineages("again")] == [0, 0, 1]


@pytest.mark.parametrize(
    ("settings", "fault"),
    [
        ({"start": {"from": "serach"}}, "Did you mean"),
        ({"start": {"from": "again"}}, "write again/KEY"),
        ({"start": {"from": "search/123456"}}, "no single stored key"),
        ({"start": {"from": "search", "lr": 0.01}}, "stands alone"),
        ({"scheduler": None, "population": 1, "generations": 1, "samples": 3}, "use `tpe`"),
    ],
)
def test_faults_are_named(campaign, settings, fault):
    campaign.configure(sweeps={"search": SEARCH, "again": WARM | settings})
    with pytest.raises(FirnlineError, match=fault):
        campaign.plan()


def test_a_param_may_still_be_named_from(campaign):
    campaign.configure(sweeps={"s": SEARCH | {"params": {"from": UNIT}, "start": {"from": 0.5}}})
    [run] = campaign.plan().planned
    assert run.plan.settings["start"] == [{"from": 0.5}] and not run.plan.inputs
