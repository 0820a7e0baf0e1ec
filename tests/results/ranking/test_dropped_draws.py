"""`drop_samples:` leaves a draw out, and every table says so."""

import pytest

from firnline.core.errors import FirnlineError
from firnline.planning.launch import launch
from firnline.planning.stored import unfinished
from tests.quick import command, finish

CODE = """
    def train(trial):
        (trial.checkpoint_dir / "weights").touch()
        return {"loss": trial.params["x"] + trial.seed}
"""
SWEEP = {"trainer": "own.py:train", "metric": "loss", "mode": "min", "samples": 3}
SWEEP |= {"params": {"x": {"uniform": [0, 1]}}, "grid": {"seed": [0, 1]}}


def runs(campaign, **more):
    campaign.write("own.py", CODE)
    campaign.configure(sweeps={"s": SWEEP | more})
    return {each.plan.key: each.plan.label for each in campaign.plan().planned}


def test_a_cancelled_draw_stays_out_and_the_rest_finish(campaign, capsys, monkeypatch):
    before = runs(campaign)
    luckiest, second = sorted({(each["params.x"], each["sample"]) for each in before.values()})[:2]
    number = luckiest[1]
    launch(campaign.plan(), print)
    monkeypatch.setattr("firnline.cli.commands.cancel.is_due", lambda *_: True)
    said = command(campaign, capsys, "cancel", f"s/sample={number}")[1]
    assert f"`drop_samples: [{number}]`" in said

    kept = {key: label for key, label in before.items() if label["sample"] != number}
    assert runs(campaign, drop_samples=number) == kept and len(kept) == 4
    sweeps = {"s": SWEEP | {"drop_samples": number}, "final": {"params_from": "s", "seed": 7}}
    finish(campaign, sweeps=sweeps)
    assert campaign.lineages("final")[0]["best"]["schedule"] == [{"x": second[0]}]
    note = f"The config drops 1 draw(s) of s, which might have won: sample={number}."
    for words in ("results",), ("best", "s"), ("results", "--format", "markdown"):
        text = command(campaign, capsys, *words)[1]
        assert note in text and "not finished" not in text and "stopped" not in text


def test_resume_leaves_out_a_dropped_draw_and_its_refit(campaign, capsys, monkeypatch):
    def launched(**more):
        campaign.configure(sweeps={"s": SWEEP | more, "final": {"params_from": "s", "seed": 7}})
        said = []
        planned = launch(campaign.plan(), said.append).planned
        return {each.plan.key for each in planned}, "\n".join(said)

    def resumed():
        return {each.plan.key for each in unfinished(campaign.results)}

    campaign.write("own.py", CODE)
    everything, _ = launched()
    monkeypatch.setattr("firnline.cli.commands.cancel.is_due", lambda *_: True)
    command(campaign, capsys, "cancel", "s/sample=1")
    assert "2 runs of sweeps/s are due: a cancelled draw" in launched()[1]
    kept, _ = launched(drop_samples=1)
    assert resumed() == kept and len(everything - kept) == 3
    launched()
    assert resumed() == everything | kept


def test_an_equal_draw_does_not_take_its_place(campaign):
    params = {"x": {"choice": [1, 2]}}
    before = runs(campaign, samples=9, params=params)
    dropped = next(label["params.x"] for label in before.values() if label["sample"] == 0)
    after = runs(campaign, samples=9, params=params, drop_samples=[0])
    assert {label["params.x"] for label in after.values()} == {1, 2} - {dropped}


@pytest.mark.parametrize(
    ("more", "fault"),
    [
        ({"drop_samples": [3]}, "no run has the label sample=3"),
        ({"drop_samples": [0, 1, 2]}, "leaves no draw"),
        ({"drop_samples": [-1]}, "drop_samples"),
        ({"drop_samples": 1, "samples": None, "params": {}}, "makes none"),
        ({"grid": {"drop_samples": [0, 1]}}, "outside the grid"),
        ({"cases": {"a": {}, "b": {"drop_samples": 1}}}, "holds for all cases"),
    ],
)
def test_faults(campaign, more, fault):
    with pytest.raises(FirnlineError, match=fault):
        runs(campaign, **more)
