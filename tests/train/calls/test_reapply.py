import math
import re

import pytest

from firnline.train.calls.resuming import NOT_TRAINED
from tests.train.calls.programs import COSINE, LIGHTNING, PBT
from tests.train.runs.in_process import finished, train

SWEEP = PBT | {"params": {"lr": {"loguniform": [1e-3, 1e-1]}}}
PROGRAM = SWEEP | {
    "resume_args": ["--resume", "{source_file}"],
    "steps_per_generation": 2,
    "metrics_from": {"loss": r"loss ([0-9.]+)"},
}
ARGUMENTS = ["fit.py", "--lr", "{lr}", "--epochs", "{end_step}"]

FUNCTION = """
    import torch

    def train(trial):
        weight = torch.ones(1, requires_grad=True)
        optimizer = torch.optim.SGD([weight], lr=trial.params["lr"])
        if trial.source:
            saved = torch.load(trial.source.checkpoint_dir / "o.pt", weights_only=False)
            LOAD
        optimizer.step()
        torch.save(optimizer, trial.checkpoint_dir / "o.pt")
        return {"loss": trial.params["lr"], "rate": optimizer.param_groups[0]["lr"]}
"""


def assert_true_rates(campaign, lineage):
    [folder] = campaign.folders("s")
    [exploit] = lineage["exploits"]
    assert exploit["params_before"] != exploit["params_after"] and not lineage["warnings"]
    for c in lineage["checkpoints"]:
        log = (folder / f"{c['path']}.log").read_text()
        printed = {int(e): float(rate) for e, rate in re.findall(r"epoch (\d+) rate (\S+)", log)}
        epochs = (2 * c["generation"] - 2, 2 * c["generation"] - 1)
        base = c["params"]["lr"]
        assert printed == pytest.approx(
            {e: base * (1 + math.cos(math.pi * e / 10)) / 2 for e in epochs}
        )
        [optimizer] = c["optimizers"]
        assert optimizer["groups"][0]["lr"] == printed[epochs[0]]


def test_a_script_that_saves_over_its_resume_file_trains_at_the_recorded_rate(campaign):
    """Under torchrun, whose workers are the script's own processes."""
    campaign.write("fit.py", COSINE)
    command = ["torchrun", "--nproc-per-node=1", "--master-addr=127.0.0.1", "--master-port=0"]
    lineage = finished(campaign, **PROGRAM, command=[*command, *ARGUMENTS], checkpoint="*.pt")
    assert_true_rates(campaign, lineage)


def test_a_lightning_script_trains_at_the_recorded_rate(campaign):
    campaign.write("fit.py", LIGHTNING)
    lineage = finished(campaign, **PROGRAM, command=["python", *ARGUMENTS], checkpoint="**/*.ckpt")
    assert_true_rates(campaign, lineage)


@pytest.mark.parametrize(
    ("load", "reapply", "arrives"),
    [
        ("optimizer.load_state_dict(saved.state_dict())", True, True),
        ("optimizer.load_state_dict(saved.state_dict())", False, False),
        ("optimizer = saved", True, False),
        ("optimizer = saved; saved.param_groups[0]['lr'] = trial.params['lr']", False, True),
    ],
)
def test_a_rate_that_did_not_arrive_is_warned_of(campaign, load, reapply, arrives):
    campaign.write("t.py", FUNCTION.replace("LOAD", load))
    lineage = finished(campaign, **SWEEP, trainer="t.py:train", reapply=reapply)
    checkpoints = lineage["checkpoints"]
    assert all(c["metrics"]["rate"] == c["params"]["lr"] for c in checkpoints) == arrives
    assert all(c["metrics"]["rate"] == c["optimizers"][0]["groups"][0]["lr"] for c in checkpoints)
    assert ["lr did not reach the optimizer" in w for w in lineage["warnings"]] == [True][arrives:]


def test_a_rate_that_the_trainer_ignores_is_warned_of(campaign):
    campaign.write("t.py", FUNCTION.replace("LOAD", "").replace('lr=trial.params["lr"]', "lr=0.1"))
    lineage = finished(campaign, **SWEEP | {"generations": 1}, trainer="t.py:train")
    assert "lr did not reach the optimizer in t01-g0001" in lineage["warnings"][0]


def test_a_resume_that_trains_nothing_is_told_of(campaign):
    text = FUNCTION.replace("LOAD", "").replace(
        "optimizer.step()", "trial.source or optimizer.step()"
    )
    campaign.write("t.py", text)
    assert finished(campaign, **SWEEP, trainer="t.py:train")["warnings"] == [NOT_TRAINED]
    campaign.write("t.py", text.replace("return {", "return {} if trial.source else {"))
    status, log = train(campaign, **SWEEP, trainer="t.py:train")
    assert status == 1 and NOT_TRAINED in log


PICKLING = """
    import pickle, types, torch

    def train(trial):
        model, file = types.SimpleNamespace(**trial.params), trial.checkpoint_dir / "model.pkl"
        if trial.source:
            source = trial.source.checkpoint_dir / file.name
            model = LOAD
        model.steps = trial.generation
        SAVE
        return {"loss": model.lr}
"""


@pytest.mark.parametrize("is_set", [False, True])
@pytest.mark.parametrize(
    ("load", "save"),
    [
        ("pickle.loads(source.read_bytes())", "file.write_bytes(pickle.dumps(model))"),
        ("torch.load(source, weights_only=False)", "torch.save(model, file)"),
    ],
)
def test_a_param_that_came_back_with_a_pickle_is_warned_of(campaign, load, save, is_set):
    load += "; model.lr = trial.params['lr']" * is_set
    campaign.write("t.py", PICKLING.replace("LOAD", load).replace("SAVE", save))
    warnings = finished(campaign, **SWEEP, trainer="t.py:train")["warnings"]
    assert ["saved its source's lr" in each for each in warnings] == [True][is_set:]


def test_only_sweeps_that_may_resume_an_optimizer_have_its_version(campaign):
    campaign.write("t.py", "import lightning\ndef train(trial): pass")
    sweeps = {
        "plain": SWEEP | {"trainer": "chain.py:train"},
        "torch": SWEEP | {"trainer": "t.py:train"},
    }
    sweeps["off"] = sweeps["torch"] | {"reapply": False}
    campaign.configure(sweeps=sweeps)
    planned = campaign.plan().planned
    assert [each.plan.name for each in planned if each.plan.version > 1] == ["torch"]
