"""A search whose two trials share one GPU, and what it must record."""

import pytest

SHARED = {"gpus": 1, "per_trial": {"gpus": 0.5}}
PBT = {"scheduler": "pbt", "population": 2, "generations": 3, "metric": "loss", "mode": "min"}
PBT |= {"params": {"lr": {"loguniform": [1e-3, 1e-1]}}, "resources": SHARED}


def calls_of(campaign, name="s"):
    calls = campaign.lineages(name)[-1]["checkpoints"]
    assert [call["status"] for call in calls] == ["ok"] * len(calls)
    return calls


def assert_moved_by_the_rate(campaign):
    """The trainers' loss is their one weight, so a step of Adam moves it by the rate."""
    exploits = campaign.lineages("s")[-1]["exploits"]
    assert any(each["params_before"] != each["params_after"] for each in exploits)
    for call in calls_of(campaign):
        rate = pytest.approx(call["params"]["lr"], rel=2e-3)
        assert call["metrics"]["moved"] == rate
        assert call["optimizers"][0]["groups"][0]["lr"] == rate
