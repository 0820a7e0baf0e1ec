"""Trials wait only for decisions, and the order in which calls finish changes nothing."""

import json
import random
import shutil

import pytest

from firnline.core.errors import FirnlineError
from firnline.train.calls.pool import InProcess
from firnline.train.calls.worker import perform
from firnline.train.lineage.models import Assignment, CallRecord
from firnline.train.runs.dispatch import idle_share, longest_first
from tests import chain
from tests.quick import command
from tests.train.runs import in_process

SHAKY = """
    import chain

    def train(trial):
        if trial.seed % 6 == 0:
            raise ValueError("no good")
        return chain.train(trial)
"""


def pool_that(choose, order, most=None):
    """Finishes whichever waiting call `choose` picks, and breaks down after `most` calls."""

    class Pool(InProcess):
        def __init__(self, context):
            self.context = context

        def run(self, calls):
            waiting = {}
            for count in range(most or 10**6):
                waiting |= {i: calls[i]() for i in range(count + len(waiting), len(calls))}
                if not waiting:
                    return
                index = choose(waiting)
                call = waiting.pop(index)
                order.append((call.trial.id, call.trial.generation))
                yield index, call, perform(self.context, call)
            raise FirnlineError("broken off")

    return Pool


def lowest_trial(waiting):
    return min(waiting, key=lambda index: waiting[index].trial.id)


def test_a_trial_goes_on_alone_until_the_next_decision(campaign, monkeypatch, capsys):
    order, sweep = [], chain.SWEEP | {"generations": 5, "exploit_every": 3}
    monkeypatch.setattr(in_process, "InProcess", pool_that(lowest_trial, order, most=7))
    assert in_process.train(campaign, **sweep)[0] == 1
    assert order == [(t, g) for t in ("t00", "t01", "t02") for g in (1, 2, 3)][:7]
    assert command(campaign, capsys, "verify")[0] == 0
    assert "0/5" in command(campaign, capsys, "status")[1]
    record = campaign.folders("s")[0] / "ledger/t00-g0002.json"
    record.unlink()
    assert f"lost: {record.relative_to(campaign.path)}" in command(campaign, capsys, "verify")[1]


@pytest.mark.parametrize(
    "settings",
    [
        {"scheduler": "random"},
        {"scheduler": "halving", "survivors": {2: 4, 5: 3}},
        {"scheduler": "pbt", "exploit_every": 3, "keep": "best"},
    ],
)
def test_any_order_and_any_break_give_the_same_run(campaign, monkeypatch, capsys, settings):
    campaign.write("shaky.py", SHAKY)
    sweep = chain.SWEEP | {"trainer": "shaky.py:train", "population": 5, "generations": 7}
    sweep |= settings | {"params": {"lr": {"uniform": [0, 1], "decay": "cosine"}}}
    plain = in_process.finished(campaign, **sweep)
    assert any(c["status"] == "failed" for c in plain["checkpoints"])
    shutil.rmtree(campaign.results)
    rng = random.Random(0)
    pool = pool_that(lambda waiting: max(rng.choices(list(waiting), k=2)), [], most=9)
    monkeypatch.setattr(in_process, "InProcess", pool)
    for _ in range(12):
        status, _ = in_process.train(campaign, **sweep)
        assert command(campaign, capsys, "verify")[0] == 0
        if status == 0:
            break
    [lineage] = campaign.lineages("s")
    assert len(lineage["jobs"]) > 2 and chain.history(lineage) == chain.history(plain)


def step(trial, generation, length, parent=None):
    return Assignment(
        trial_id=trial,
        generation=generation,
        parent_id=parent,
        params={"lr": random.random()},
        variant={"length": length},
        seed=0,
    )


def record(assignment, seconds, **more):
    blank = {"path": None, "sha256": None, "log": "", "host": "", "start": ""}
    made = {"id": assignment.checkpoint_id, "status": "ok", "metrics": {}, "files": {}}
    return CallRecord(**dict(assignment), **blank, **made, seconds=seconds, **more)


def test_the_longest_calls_start_first():
    first = [step("a", 1, 2), step("b", 1, 16), step("c", 1, 4)]
    assert [each.trial_id for each in longest_first(first, [])] == ["b", "c", "a"]
    past = [record(each, seconds) for each, seconds in zip(first, (5, 9, 1), strict=True)]
    # c takes a's weights with b's window, and b takes them with c's.
    second = [step("a", 2, 2, "a-g0001"), step("b", 2, 4, "a-g0001"), step("c", 2, 16, "a-g0001")]
    assert [each.trial_id for each in longest_first(second, past)] == ["c", "a", "b"]


def test_the_idle_share_is_what_calls_left_of_the_slots(campaign):
    two_slots = [
        record(step("a", 1, 2), 1, slot_seconds=2),
        record(step("b", 1, 2), 4, slot_seconds=6),
    ]
    assert idle_share(two_slots) == 3 / 8
    lineage = in_process.finished(campaign, **chain.SWEEP)
    calls = [json.loads(file.read_text()) for file in campaign.folders("s")[0].glob("ledger/*")]
    busy, offered = (sum(call[name] for call in calls) for name in ("seconds", "slot_seconds"))
    assert 0 < busy < offered and lineage["idle_share"] == round(1 - busy / offered, 3)
