import pytest

from tests import chain
from tests.train.runs.in_process import finished


def test_replay_uses_the_frozen_code_and_leaves_the_run_as_it_was(campaign):
    lineage = finished(campaign, **chain.SWEEP | {"generations": 6, "keep": "best", "seed": 1})
    [folder] = campaign.folders("s")
    before = sorted(folder.rglob("*"))
    campaign.write("chain.py", "def train(trial): raise SystemExit")
    said = campaign.firnline("replay", "s").stdout
    assert said.count("again  same files") == len(lineage["best"]["schedule"]) > 1
    assert "The replay matches: the same scores, and the same checkpoint bytes" in said
    assert sorted(folder.rglob("*")) == before


@pytest.mark.parametrize(
    ("score", "status", "verdict"), [("$$", 1, "does not match"), ("1", 0, "in its scores only")]
)
def test_replay_notices_a_trainer_that_is_not_deterministic(campaign, score, status, verdict):
    command = ["sh", "-c", f"echo $$ > model; echo loss {score}"]
    finished(campaign, command=command, metrics_from={"loss": r"loss (\d+)"})
    replayed = campaign.firnline("replay", "s", check=False)
    assert replayed.returncode == status and verdict in replayed.stdout
