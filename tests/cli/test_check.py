import sys
from dataclasses import replace
from unittest import mock

import pytest

from firnline.compute.cluster.allocation import Allocation
from firnline.compute.jobs.job import Job
from firnline.train.calls.pool import InProcess
from firnline.train.runs import rehearsal
from firnline.train.runs.job import context_of
from tests import chain, quick
from tests.train.calls import test_score_origin as scores
from tests.train.calls.programs import PBT
from tests.train.calls.test_earlier_score import picking
from tests.train.calls.test_reapply import FUNCTION, OLD_BASE, OWN_SCHEDULE, RATES
from tests.train.calls.test_resuming import SAVES_ITS_BEST

PARAMS = {"params": {"lr": {"loguniform": [1e-3, 1e-1]}, "depth": 3}}
PROGRAM = PBT | PARAMS | {"metrics_from": {"loss": r"loss (\d)"}}


def test_a_sweep_is_rehearsed_with_its_data_and_nothing_is_stored(campaign, tmp_path):
    for member in "abc":
        quick.write_member(campaign, member)
    campaign.configure(quick.CONFIG | {"sweeps": {"s": chain.SWEEP | {"windows": "w"}}})
    (scratch := tmp_path / "scratch").mkdir()
    said = campaign.firnline("check", "s", env={"TMPDIR": str(scratch)}).stdout
    assert said.count("checkpoint was read") == 3 and said.count("was read by the trainer") == 4
    assert "s is ready to launch" in said
    assert not campaign.results.exists() and not list(scratch.glob("firnline-check-*"))


def script(text, **more):
    return PROGRAM | {"command": ["sh", "-c", f"{text}; echo loss 1"], "checkpoint": "w*"} | more


STALE = "cat w.ckpt; f=w.ckpt; [ -e $f ] && f=w-v{generation}.ckpt; echo {lr} {depth} $f > $f"


@pytest.mark.parametrize(
    ("sweep", "faults"),
    [
        (
            {"trainer": "t.py:train"} | PBT | PARAMS,
            ["depth = 3 was never read", *["[not-resumed]", "[not-trained]"] * 2],
        ),
        (
            script("cat w; echo {lr} {generation} FIRNLINE_TRIAL > w"),
            ["Put {depth} in the command"],
        ),
        (script("cat w; echo {depth} {generation} FIRNLINE_TRIAL > w"), ["[unused-param]"] * 3),
        (script("cat w $FIRNLINE_TRIAL; echo {generation} > w"), []),
        (script("echo {generation} {lr} {depth} > w"), ["[not-resumed]"] * 2),
        (script("echo {generation} {lr} {depth} > w", accept=["not-resumed"]), []),
        (script(STALE, generations=3), ["[stale-checkpoint]"]),
        (script("cat w || echo {lr} {depth} > w; touch w"), ["[not-trained]"] * 2),
        (script("cat w; echo {generation} {lr} {depth} > w; ./t.py"), ["[crashed-step]"] * 3),
        (script("cat w; echo {generation} {lr} {depth} $(./t.py) > w"), ["[crashed-step]"] * 3),
        (PROGRAM | {"command": "echo {lr} {depth} FIRNLINE_TRIAL loss 1"}, ["no checkpoint"] * 3),
        (
            PROGRAM | {"command": "echo {lr} {depth} error 1", "checkpoint": "w"},
            ["the metric 'loss' is missing"],
        ),
    ],
)
def test_a_rehearsal_names_each_fault(campaign, sweep, faults):
    campaign.write(
        "t.py",
        "def train(trial):\n (trial.checkpoint_dir / 'w').touch()\n"
        " return {'loss': trial.params['lr']}",
    )
    found = faults_of(campaign, sweep)
    assert len(found) == len(faults) and all(map(str.__contains__, found, faults)), found


def faults_of(campaign, sweep):
    campaign.configure(sweeps={"s": sweep})
    task = campaign.launch().planned[0]
    job = Job(
        task.folder, task.plan, task.request, "main", Allocation.local(1), campaign.path, None
    )
    context = replace(context_of(job), is_rehearsal=True)
    with mock.patch.object(sys, "path", list(sys.path)):
        findings = list(rehearsal._findings(job, context, InProcess(context)))
    sys.modules.pop("t", None)
    return [text for is_fine, text in findings if not is_fine]


SEARCH = PBT | {"params": {"lr": PARAMS["params"]["lr"]}}
GRID = {"params": {"weight_decay": 1}, "grid": {"params.lr": [0.01, 0.1]}}
STEADY = RATES.replace("EACH_STEP", "pass")


@pytest.mark.parametrize(
    ("trainer", "sweep", "check"),
    [
        (FUNCTION.replace("LOAD", "optimizer = saved"), SEARCH, "other-setting"),
        (OWN_SCHEDULE.replace("RATE", OLD_BASE), SEARCH | {"generations": 3}, "other-setting"),
        (OWN_SCHEDULE.replace("RATE", "base / 3"), SEARCH | {"generations": 3}, None),
        (STEADY.replace("BUILT", "[0.1]"), GRID, "other-setting"),
        (STEADY.replace("BUILT", "[lr * 10]"), GRID, None),
        (
            SAVES_ITS_BEST.replace("ENDING", "return {'loss': loss}"),
            {"metric": "loss"},
            "unsaved-score",
        ),
    ],
    ids=["unpickled", "old base", "own schedule", "ignored", "scaled", "unsaved"],
)
def test_a_rehearsal_sees_what_optimizers_did(campaign, trainer, sweep, check):
    campaign.write("t.py", trainer)
    found = faults_of(campaign, sweep | {"trainer": "t.py:train"})
    assert [f"[{check}]" in each for each in found] == ([True] if check else []), found


PRINTING = {"command": "python t.py", "metrics_from": {"loss": r"loss: (\S+)"}}


@pytest.mark.parametrize(
    ("habits", "ending", "sweep", "said"),
    [
        (scores.SAVES_LAST, "return {'loss': best}", {"trainer": "t.py:fit"}, scores.EARLIER),
        (scores.SAVES_LAST, "print(f'loss: {best:.3f}')", PRINTING, scores.EARLIER),
        (scores.SAVES_BEST, "show(model)", PRINTING, scores.LATER),
    ],
)
def test_a_rehearsal_sees_a_score_of_other_weights(campaign, habits, ending, sweep, said):
    campaign.write("t.py", scores.written(habits, ending))
    [found] = faults_of(campaign, sweep | {"metric": "loss"})
    assert said in found and "[unsaved-score]" in found


def test_a_rehearsal_sees_a_best_score_that_was_picked_on_the_spot(campaign):
    [found] = faults_of(campaign, PRINTING | picking(campaign, {}))
    assert scores.EARLIER in found and "[unsaved-score]" in found
