import math
import re

import pytest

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
def test_a_rate_that_did_not_arrive_is_refused(campaign, load, reapply, arrives):
    campaign.write("t.py", FUNCTION.replace("LOAD", load))
    sweep = SWEEP | {"trainer": "t.py:train", "reapply": reapply}
    status, log = train(campaign, **sweep)
    assert (status == 0, "did not reach the optimizer" in log) == (arrives, not arrives), log
    lineage = finished(campaign, **sweep, accept=["other-setting"])
    checkpoints = lineage["checkpoints"]
    assert all(c["metrics"]["rate"] == c["params"]["lr"] for c in checkpoints) == arrives
    assert all(c["metrics"]["rate"] == c["optimizers"][0]["groups"][0]["lr"] for c in checkpoints)


def test_a_rate_that_is_a_tensor_is_this_calls(campaign):
    text = FUNCTION.replace("LOAD", "optimizer.load_state_dict(saved.state_dict())")
    campaign.write(
        "t.py", text.replace('lr=trial.params["lr"]', 'lr=torch.tensor([trial.params["lr"]])')
    )
    for c in finished(campaign, **SWEEP, trainer="t.py:train")["checkpoints"]:
        assert c["metrics"]["rate"] == pytest.approx(c["params"]["lr"], rel=1e-6)


RATES = """
    import torch

    def train(trial):
        lr, decay = trial.params["lr"], trial.params["weight_decay"]
        weights = [torch.ones(1, requires_grad=True) for _ in range(2)]
        optimizers = [torch.optim.SGD([w], lr=rate) for w, rate in zip(weights, BUILT)]
        if trial.source:
            for each, state in zip(optimizers, torch.load(trial.source.checkpoint_dir / "o.pt")):
                each.load_state_dict(state)
        for step in range(4):
            EACH_STEP
            (decay * sum(weights)).sum().backward()
            for each in optimizers:
                each.step()
        torch.save([each.state_dict() for each in optimizers], trial.checkpoint_dir / "o.pt")
        return {"loss": lr}
"""
WARM_UP = "optimizers[0].param_groups[0]['lr'] = 1e-6 + lr * step / 9"


@pytest.mark.parametrize("how", [PBT, {"samples": 1}], ids=["pbt", "samples"])
@pytest.mark.parametrize(
    ("built", "each_step", "arrives"),
    [("[0.1]", "pass", False), ("[lr / 7, 0.1]", "pass", True), ("[1e-6]", WARM_UP, True)],
    ids=["ignored", "scaled, beside a fixed one", "warmed up by hand"],
)
def test_only_a_rate_without_effect_is_refused(campaign, how, built, each_step, arrives):
    campaign.write("t.py", RATES.replace("BUILT", built).replace("EACH_STEP", each_step))
    params = SWEEP["params"] | {"weight_decay": {"uniform": [0, 1]}}
    status, log = train(campaign, **how, trainer="t.py:train", params=params)
    assert (status == 0, "accept: [other-setting]" in log) == (arrives, not arrives), log
    assert arrives or not list(campaign.results.rglob("g0002*"))


OWN_SCHEDULE = """
    import torch

    def train(trial):
        base = trial.params["lr"]
        optimizer = torch.optim.SGD([torch.ones(1, requires_grad=True)], lr=base)
        if trial.source:
            saved = torch.load(trial.source.checkpoint_dir / "o.pt")
            optimizer.load_state_dict(saved["optimizer"])
        for step in range(4):
            optimizer.step()
            optimizer.param_groups[0]["lr"] = RATE
        state = {"optimizer": optimizer.state_dict(), "base": base}
        torch.save(state, trial.checkpoint_dir / "o.pt")
        return {"loss": base}
"""
OLD_BASE = "(saved['base'] if trial.source else base) * 0.9 ** (step + 1)"


@pytest.mark.parametrize(
    ("rate", "status"),
    [(OLD_BASE, 1), ("0.5**step", 1), ("base * 0.9**step", 0), ("max(base * 1e-9, 1e-5)", 0)],
)
def test_a_schedule_that_brings_back_the_sources_rate_is_refused(campaign, rate, status):
    campaign.write("t.py", OWN_SCHEDULE.replace("RATE", rate))
    found, log = train(campaign, **SWEEP, trainer="t.py:train")
    assert (found, "accept: [other-setting]" in log) == (status, bool(status)), log


@pytest.mark.parametrize(
    "schedule",
    ["LambdaLR(optimizer, lambda n: base / (n + 2))", "CyclicLR(optimizer, 1e-5, base, 5)"],
)
def test_a_rate_may_arrive_through_a_schedule_alone(campaign, schedule):
    built = f"lr=1.0); schedule = torch.optim.lr_scheduler.{schedule}"
    text = OWN_SCHEDULE.replace("lr=base)", built)
    campaign.write(
        "t.py", text.replace('optimizer.param_groups[0]["lr"] = RATE', "schedule.step()")
    )
    assert finished(campaign, **SWEEP, trainer="t.py:train")["exploits"]


LOADS_ITS_MODEL = """
    import contextlib, torch

    def train(trial):
        model = torch.nn.Linear(1, 1)
        optimizer = torch.optim.SGD(model.parameters(), trial.params["lr"])
        if trial.source:
            saved = torch.load(trial.source.checkpoint_dir / "m.pt", weights_only=False)
            wrapped = torch.nn.Sequential(saved).state_dict()
            LOAD
        model(torch.ones(1)).backward()
        optimizer.step()
        torch.save(model, trial.checkpoint_dir / "m.pt")
        return {"loss": 1}
"""
TRIED = "with contextlib.suppress(RuntimeError): model.load_state_dict(wrapped)"


@pytest.mark.parametrize(
    ("load", "check"),
    [
        ("model.load_state_dict(wrapped, strict=False)", "not-resumed"),
        (TRIED, "not-resumed"),
        (f"{TRIED}\n            model.load_state_dict(saved.state_dict())", None),
        ("model = saved", "not-trained"),
    ],
)
def test_weights_that_were_read_must_be_trained_on(campaign, load, check):
    campaign.write("t.py", LOADS_ITS_MODEL.replace("LOAD", load))
    status, log = train(campaign, **SWEEP, trainer="t.py:train")
    assert (status, f"accept: [{check}]" in log) == (bool(check), bool(check)), log


@pytest.mark.parametrize("rates", [[0.1, 0.01], [0.01, 0.1]])
@pytest.mark.parametrize(("built", "status"), [("[0.1]", 1), ("[lr * 10]", 0)])
def test_a_grid_whose_rate_has_no_effect_is_refused(campaign, built, status, rates):
    campaign.write("t.py", RATES.replace("BUILT", built).replace("EACH_STEP", "pass"))
    sweep = {"trainer": "t.py:train", "params": {"weight_decay": 1}, "grid": {"params.lr": rates}}
    for _ in range(2):
        found, log = train(campaign, **sweep)
        assert (found, "accept: [other-setting]" in log) == (status, bool(status)), log


def test_a_resume_that_trains_nothing_is_refused_unless_others_train_on(campaign):
    text = FUNCTION.replace("LOAD", "").replace("optimizer.step()", "IDLE or optimizer.step()")
    sweep = SWEEP | {"trainer": "t.py:train", "generations": 3}
    campaign.write("t.py", text.replace("IDLE", "trial.source"))
    for _ in range(2):
        status, log = train(campaign, **sweep)
        assert status == 1 and "Generation 2 is refused" in log and "[not-trained]" in log
    campaign.write("t.py", text.replace("IDLE", "(trial.source and trial.id == 't01')"))
    [warning] = finished(campaign, **sweep | {"scheduler": "random"})["warnings"]
    assert "stopped early" in warning


PICKLING = """
    import pickle
    from sklearn.linear_model import SGDRegressor

    def train(trial):
        model = SGDRegressor(eta0=trial.params["lr"])
        if trial.source:
            model = pickle.loads((trial.source.checkpoint_dir / "model.pkl").read_bytes())
            AFTER_LOADING
        model.partial_fit([[1.0], [2.0]], [1.0, 2.0])
        (trial.checkpoint_dir / "model.pkl").write_bytes(pickle.dumps(model))
        return {"loss": model.eta0}
"""


@pytest.mark.parametrize(("line", "status"), [("pass", 1), ("model.eta0 = trial.params['lr']", 0)])
def test_a_param_that_came_back_with_a_pickled_model_is_refused(campaign, line, status):
    campaign.write("t.py", PICKLING.replace("AFTER_LOADING", line))
    found, log = train(campaign, **SWEEP, trainer="t.py:train")
    assert (found, "with its source's lr" in log) == (status, bool(status)), log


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
