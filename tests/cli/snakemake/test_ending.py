"""What a launch ends with."""

from types import SimpleNamespace

from firnline.cli.snakemake.ending import ending
from tests.quick import finish


def test_a_run_that_was_resumed_alone_is_ranked_within_its_sweep(campaign):
    campaign.write("t.py", "def train(trial): return {'loss': trial.params['lr']}")
    sweep = {"trainer": "t.py:train", "metric": "loss", "mode": "min"}
    finish(campaign, sweeps={"s": sweep | {"grid": {"params.lr": [1, 3]}}})
    whole = campaign.plan()
    worst = whole.planned[1:]
    lines = ending(whole, worst, worst, SimpleNamespace(warnings={}, failed=[]))
    rows = [line.split() for line in lines if line[:1].isdigit()]
    assert rows == [["1", "s", "1", "1"], ["2", "s", "3", "3"]]
