"""A search that is taken over, however far it came, ends as one that was made from scratch."""

import shutil

import pytest

from tests import chain
from tests.quick import command, finish
from tests.train.runs import in_process
from tests.train.runs.test_waiting import SHAKY, lowest_trial, pool_that

SWEEP = chain.SWEEP | {"trainer": "shaky.py:train", "population": 5, "generations": 6}
SWEEP |= {"params": {"o": {"lr": {"uniform": [0, 1], "decay": "cosine"}}}, "decay_over": 6}
HALVING = {"scheduler": "halving", "survivors": {1: 4, 4: 2}}


@pytest.mark.parametrize(
    ("settings", "calls", "generations"),
    [
        (HALVING, None, 8),
        (HALVING, 10, 2),
        (HALVING | {"keep": "best"}, 13, 6),
        (HALVING | {"scheduler": "random"}, 9, 7),
        ({"scheduler": "pb2", "survivors": {1: 4}, "exploit_every": 4, "keep": "best"}, 10, 6),
    ],
)
def test_the_lineage_is_that_of_a_new_run(
    campaign, monkeypatch, capsys, settings, calls, generations
):
    campaign.write("shaky.py", SHAKY)
    with monkeypatch.context() as patch:
        patch.setattr(in_process, "InProcess", pool_that(lowest_trial, [], most=calls))
        [first] = finish(campaign, sweeps={"s": SWEEP | settings}, status=1)
    records = [file.stem[-5:] for file in first.glob("ledger/*.json")]
    is_ahead = max(records) > max(file.stem for file in first.glob("decisions/*.json"))
    assert is_ahead == bool(calls)

    sweeps = {"t": SWEEP | settings | {"generations": generations}}
    finish(campaign, sweeps=sweeps)
    shutil.rmtree(first)
    [taken] = campaign.lineages("t")
    assert taken["taken_over"]["calls"] == len(records)
    status, said = command(campaign, capsys, "verify")
    assert status == 0, said

    shutil.rmtree(campaign.results)
    finish(campaign, sweeps=sweeps)
    assert chain.history(taken) == chain.history(campaign.lineages("t")[0])


@pytest.mark.parametrize("change", [{"generations": 3}, {"survivors": {1: 3}}])
def test_another_decay_or_cut_is_other_training(campaign, change):
    sweep = SWEEP | HALVING | {"trainer": "chain.py:train", "generations": 2, "decay_over": None}
    finish(campaign, sweeps={"s": sweep})
    finish(campaign, sweeps={"t": sweep | change})
    assert "taken_over" not in campaign.lineages("t")[0]
