"""Rounds of fresh trials: `tpe`, and its control."""

import json
import math
import shutil
import statistics

import pytest

from firnline.core.config.choices import admits
from firnline.core.errors import FirnlineError
from firnline.planning.lenient import plan_leniently
from firnline.results.ranking.board import rank
from firnline.results.report import contents, run_page
from firnline.results.report.runs import RunView
from firnline.results.status.survey import survey
from tests import chain
from tests.quick import command, finish
from tests.train.runs.in_process import finished, train
from tests.train.search.test_decisions import SPACES, noise, simulate

TPE = chain.SWEEP | {"scheduler": "tpe"}
SQUARE = {"x": {"uniform": [0.0, 1.0]}, "y": {"loguniform": [1e-3, 1.0]}}
OPTIMIZER = {
    "choice": [
        {"name": "sgd", "momentum": {"uniform": [0.0, 1.0]}},
        {"name": "adam", "schedule": {"choice": ["flat", {"warm": {"int": [1, 9]}}]}},
    ]
}
FIT = """
    import os, sys
    assert not os.path.exists("model.pkl")
    open("model.pkl", "w").write(" ".join(sys.argv[1:]))
    print("loss", (float(sys.argv[1]) - 0.3) ** 2)
"""
PROGRAM = TPE | {
    "trainer": None,
    "command": "python fit.py {x} {start_step} {end_step}",
    "steps_per_generation": 5,
    "metrics_from": {"loss": r"loss (\S+)"},
    "params": {"x": SQUARE["x"]},
    "population": 2,
    "generations": 2,
}


def bowl(assignment, before):
    params = assignment.params
    return -((params["x"] - 0.7) ** 2) - (math.log10(params["y"]) / 3 + 0.3) ** 2


@pytest.mark.parametrize("mode", ["min", "max"])
def test_it_begins_like_its_control_and_ends_nearer_the_best(mode):
    sign = 1 if mode == "max" else -1
    tpe, control = (
        simulate(lambda *call: sign * bowl(*call), 10, params=SQUARE, mode=mode, **given)
        for given in ({"scheduler": "tpe"}, {"scheduler": "random", "fresh": True})
    )
    assert tpe[:4] == control[:4]
    late = [statistics.median(bowl(c, 0) for c in past[20:]) for past in (tpe, control)]
    assert late[0] > late[1] / 4
    for past in (tpe, control):
        assert len({c.trial_id for c in past}) == len({c.params["x"] for c in past}) == 40
        assert not any(c.parent_id for c in past)


def test_failures_steer_it_away_though_the_scores_say_nothing():
    def cliff(assignment, before):
        return None if assignment.params["x"] > 0.4 else noise(assignment, before)

    runs = [simulate(cliff, 10, scheduler="tpe", params=SQUARE, seed=seed) for seed in range(3)]
    assert statistics.mean(c.status == "failed" for past in runs for c in past[20:]) < 0.3


def test_every_form_of_param_is_searched_and_stays_in_its_space():
    def score(assignment, before):
        own = assignment.params["optimizer"]
        return None if assignment.params["n"] == 3 else own.get("momentum", -1)

    params = SPACES | {"optimizer": OPTIMIZER, "net": {"w": {"choice": [[1], [2, 2]]}}, "e": 2}
    variants = [{"length": n, "transform": t} for n in (2, 4) for t in ("none", "anomaly")]
    past = simulate(score, 12, scheduler="tpe", params=params, variants=variants)
    assert all(admits(params, c.params) and c.variant in variants for c in past)
    late = past[24:]
    assert statistics.median(c.params["optimizer"].get("momentum", -1) for c in late) > 0.6
    assert len({c.params["a/b"] for c in late}) == len(late)


def test_among_few_values_it_tries_each_before_it_repeats_one():
    params = {"a": {"int": [1, 5]}, "b": {"choice": ["w", "x", "y", "z"]}}
    past = simulate(lambda each, _: each.params["a"], 6, scheduler="tpe", params=params)
    tried = [json.dumps(c.params) for c in past]
    assert len(set(tried[8:16]) - set(tried[:8])) == 8


def test_more_generations_continue_it_with_only_its_best_kept(campaign, capsys):
    for generations in (1, 3, 4):
        stepwise = finished(campaign, **TPE | {"generations": generations, "keep": "best"})
    [folder] = campaign.folders("s")
    assert len(list(folder.glob("trials/*/*/weights"))) <= 3
    assert command(campaign, capsys, "verify")[0] == 0
    shutil.rmtree(campaign.results)
    at_once = finished(campaign, **TPE | {"generations": 4})
    assert chain.history(at_once) == chain.history(stepwise)
    assert chain.rebuilt(at_once) == chain.stored(at_once, folder)
    best = min(at_once["checkpoints"], key=lambda c: c["metrics"]["loss"])
    assert at_once["best"]["schedule"] == [best["params"]]


def test_a_program_that_cannot_resume_has_a_control_and_a_report(campaign, capsys):
    campaign.write("fit.py", FIT)
    grid = {"scheduler": ["tpe", "random"]}
    finish(campaign, sweeps={"s": PROGRAM | {"grid": grid, "keep": "best"}})
    for folder in campaign.folders("s"):
        [model] = folder.glob("trials/*/*/model.pkl")
        assert model.read_text().endswith(" 0 5")
    assert command(campaign, capsys, "verify")[0] == 0
    status = survey(plan_leniently(campaign.path / "config/config.yaml", campaign.path))
    gains = {g.search: bool(g.gain) for g in rank(status, campaign.results).groups}
    assert gains == {"TPE": True, "control": False}
    run = RunView.of(status.keys[0])
    assert not run.cut and b"fresh trials" in run_page.run_page(run, [])
    assert [title for title, _ in contents._run_figures(run)] == ["Scores", "Settings"]
    status, said = command(campaign, capsys, "export", "s/scheduler=tpe", campaign.path / "out")
    assert status == 0 and list(campaign.path.glob("out/**/model.pkl")), said


def test_only_a_control_with_fresh_trials_is_its_control(campaign):
    control = TPE | {"scheduler": "random"}
    for sweep, is_paired in (
        (control, False),
        (control | {"population": 12, "generations": 1}, True),
    ):
        finish(campaign, sweeps={"s": TPE, "control": sweep})
        status = survey(plan_leniently(campaign.path / "config/config.yaml", campaign.path))
        [tpe] = [g for g in rank(status, campaign.results).groups if g.search == "TPE"]
        assert bool(tpe.gain) == is_paired


def test_each_fresh_trial_starts_from_the_weights_of_init_from(campaign):
    finish(campaign, sweeps={"first": TPE, "s": TPE | {"init_from": "first"}})
    [first], [lineage] = campaign.lineages("first"), campaign.lineages("s")
    start = chain.rebuilt(first)[first["best"]["checkpoint_id"]]
    assert chain.rebuilt(lineage, start) == chain.stored(lineage, campaign.folders("s")[0])


INTERRUPTED = """
    import os, chain
    from firnline.core.processes.signals import Terminated

    def train(trial):
        os.mkdir("out")
        if trial.id == "t05" and os.path.exists({mark!r}):
            os.remove({mark!r})
            raise Terminated(15)
        if trial.id == "t04":
            raise RuntimeError("its own fault")
        return chain.train(trial)
"""


def test_what_an_interrupted_trial_left_behind_does_not_fail_it(campaign):
    campaign.write("t.py", INTERRUPTED.format(mark=str(campaign.write("mark", ""))))
    sweep = TPE | {"trainer": "t.py:train"}
    assert train(campaign, **sweep)[0] != 0
    disturbed = finished(campaign, **sweep)
    shutil.rmtree(campaign.results)
    assert chain.history(disturbed) == chain.history(finished(campaign, **sweep))


FAILING = """
    import os, chain

    def train(trial):
        if os.path.exists({broken!r}) and trial.generation in {rounds}:
            raise RuntimeError("no luck")
        return chain.train(trial)
"""


def test_it_goes_on_after_whole_rounds_have_failed(campaign, capsys):
    campaign.write("t.py", FAILING.format(broken="/", rounds=(1, 3, 5)))
    sweep = TPE | {"trainer": "t.py:train", "keep": "best"}
    for generations in (5, 6):
        lineage = finished(campaign, **sweep | {"generations": generations})
    failed = {c["generation"] for c in lineage["checkpoints"] if c["status"] == "failed"}
    assert failed == {1, 3, 5} and command(campaign, capsys, "verify")[0] == 0
    assert not list(campaign.folders("s")[0].glob("set-aside*"))


@pytest.mark.parametrize("first", [1, 3])
def test_a_lasting_fault_stops_it_and_leaves_no_failure_behind(campaign, capsys, first):
    broken = campaign.write("broken", "")
    campaign.write("t.py", FAILING.format(broken=str(broken), rounds=range(first, 99)))
    sweep = TPE | {"trainer": "t.py:train", "generations": 7}
    status, log = train(campaign, **sweep)
    assert status == 1 and f"Every trial of generation {first + 3} failed" in log
    assert command(campaign, capsys, "status")[1].count("failed")
    broken.unlink()
    mended = finished(campaign, **sweep)
    assert command(campaign, capsys, "verify")[0] == 0
    shutil.rmtree(campaign.results)
    assert chain.history(mended) == chain.history(finished(campaign, **sweep))


def test_failures_that_always_recur_name_a_way_to_finish(campaign, capsys):
    campaign.write("t.py", FAILING.format(broken="/", rounds=range(3, 99)))
    sweep = TPE | {"trainer": "t.py:train", "generations": 7}
    status, log = train(campaign, **sweep)
    assert status == 1 and "narrow the ranges" in log and "`generations: 2`" in log
    lineage = finished(campaign, **sweep | {"generations": 2})
    assert len(campaign.folders("s")) == 1 and len(lineage["checkpoints"]) == 8
    assert command(campaign, capsys, "verify")[0] == 0


@pytest.mark.parametrize(
    ("settings", "fault"),
    [
        ({"survivors": {1: 2}}, "none goes on"),
        ({"params": {"lr": {"fixed": 1, "decay": "linear"}}}, "spans generations"),
        ({"scheduler": "pbt", "fresh": True}, "resumes its trials"),
        ({"scheduler": "random"}, "`scheduler: tpe`"),
    ],
)
def test_what_needs_a_second_call_is_a_fault(campaign, settings, fault):
    campaign.write("fit.py", FIT)
    campaign.configure(sweeps={"s": PROGRAM | settings})
    with pytest.raises(FirnlineError, match=fault):
        campaign.plan()
