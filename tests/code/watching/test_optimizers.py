"""A resume with new settings must go on as a run that had those settings all along."""

import copy
import itertools
import json
import sys
import types

import pytest
import torch
from torch.optim import lr_scheduler as rates

from firnline.code.freezing.oversight import read_events
from firnline.code.watching import watch

OLD = {"lr": 0.0123, "decay": 0.01, "momentum": 0.9, "gamma": 0.7}
NEW = {"lr": 0.0456, "decay": 0.03, "momentum": 0.8, "gamma": 0.7}
STEPS = 5

SCHEDULES = {
    "none": lambda o, p: None,
    "step": lambda o, p: rates.StepLR(o, 2, p["gamma"]),
    "cosine": lambda o, p: rates.CosineAnnealingLR(o, 12),
    "cosine to a floor": lambda o, p: rates.CosineAnnealingLR(o, 12, eta_min=0.001),
    "cosine to a share": lambda o, p: rates.CosineAnnealingLR(o, 12, eta_min=p["lr"] / 100),
    "restarts": lambda o, p: rates.CosineAnnealingWarmRestarts(o, 3, eta_min=0.001),
    "lambda": lambda o, p: rates.LambdaLR(o, lambda step: (step + 1) / 20),
    "one cycle": lambda o, p: rates.OneCycleLR(o, p["lr"], total_steps=20),
    "cyclic": lambda o, p: rates.CyclicLR(o, 0.001, p["lr"], step_size_up=4),
    "plateau": lambda o, p: rates.ReduceLROnPlateau(o, patience=1),
    "warm-up, then cosine": lambda o, p: rates.SequentialLR(
        o, [rates.LinearLR(o, 0.1, total_iters=2), rates.CosineAnnealingLR(o, 12, 0.001)], [2]
    ),
    "in the warm-up": lambda o, p: rates.SequentialLR(
        o, [rates.LinearLR(o, 0.1, total_iters=7), rates.CosineAnnealingLR(o, 12, 0.001)], [7]
    ),
}
ORDERS = ("optimizer first", "schedule first")


def program(params, make, steps, state=None, order=ORDERS[0], kind="SGD"):
    """An ordinary training loop. Returns its state, and each step's settings."""
    weights = [torch.nn.Parameter(w.clone()) for w in (state or {}).get("w", torch.ones(2, 3))]
    groups = [{"params": weights[:1]}, {"params": weights[1:], "lr": params["lr"] / 2}]
    groups[1]["weight_decay"] = 0
    own = (
        {"momentum": params["momentum"]} if kind == "SGD" else {"betas": (params["momentum"], 0.9)}
    )
    optimizer = getattr(torch.optim, kind)(
        groups, params["lr"], weight_decay=params["decay"], **own
    )
    state = copy.deepcopy(state)
    if state and order == "schedule built last":
        optimizer.load_state_dict(state["optimizer"])
    schedule = make(optimizer, params)
    loads = [(optimizer, "optimizer"), (schedule, "schedule")][order == "schedule built last" :]
    for each, name in loads[:: -1 if order == "schedule first" else 1] if state else ():
        if each:
            each.load_state_dict(state[name])
    seen = []
    for _ in range(steps):
        for index, g in enumerate(optimizer.param_groups):
            seen += [g["lr"], g["weight_decay"], g.get("momentum") or g["betas"][0]]
            seen += [schedule.get_last_lr()[index]] if schedule else []
        optimizer.zero_grad()
        sum((w**2).sum() for w in weights).backward()
        optimizer.step()
        if schedule:
            schedule.step(*[1.0] * isinstance(schedule, rates.ReduceLROnPlateau))
    state = {"w": [w.detach() for w in weights], "optimizer": optimizer.state_dict()}
    return state | {"schedule": schedule and schedule.state_dict()}, seen


@pytest.fixture
def watched(tmp_path):
    """Runs a function as a call whose source had `before`. Returns its value and optimizers."""

    def run(function, params, before=None, source=(), **more):
        changes = {name: [before[name], params[name]] for name in params if before}
        own = {"reapply": True, "has_source": bool(before), "is_retry": False, "source": source}
        own |= {"values": list(params.values()), "changes": changes} | more
        own |= {"own_code": ["/none", "/none"], "is_function": True}
        own |= {"metric": None, "mode": None}
        orders = {"campaign": "/none", "work": "/none", "own": ["/"], "inputs": [], "source": ""}
        orders |= {"frozen": "/none", "folder": "/", "outputs": "/none/outputs", "mentioned": []}
        file = tmp_path / "watch"
        file.write_text(json.dumps(orders | {"sealed": [], "copies": [], "optimizers": own}) + "\n")
        watch.begin(str(file))
        try:
            value = function()
        finally:
            watch.end()
        return value, [event for event in read_events(file) if event["kind"] == "optimizer"]

    return run


@pytest.mark.parametrize(
    ("name", "order"),
    [
        *itertools.product(SCHEDULES, ORDERS),
        *itertools.product(["step", "cosine to a floor", "plateau"], ["schedule built last"]),
    ],
)
def test_a_schedule_goes_on_from_the_new_settings(watched, name, order):
    make = SCHEDULES[name]
    (state, _), source = watched(lambda: program(OLD, make, STEPS), OLD)
    (_, seen), _ = watched(lambda: program(NEW, make, STEPS, state, order), NEW, OLD, source)
    _, all_along = program(NEW, make, 2 * STEPS)
    assert seen == pytest.approx(all_along[len(seen) :], rel=1e-9)


@pytest.mark.parametrize("name", SCHEDULES)
def test_settings_that_did_not_change_resume_bit_for_bit(watched, name):
    make = SCHEDULES[name]
    (state, _), source = watched(lambda: program(OLD, make, STEPS, kind="AdamW"), OLD)
    other = OLD | {"dropout": 0.1}, OLD | {"dropout": 0.2}
    (ours, seen), _ = watched(
        lambda: program(OLD, make, STEPS, state, kind="AdamW"), *other, source
    )
    plain, expected = program(OLD, make, STEPS, state, kind="AdamW")
    assert seen == expected and all(map(torch.equal, ours["w"], plain["w"]))


def test_moments_and_step_count_are_the_sources(watched):
    make = SCHEDULES["cosine"]
    (state, _), source = watched(lambda: program(OLD, make, STEPS, kind="AdamW"), OLD)
    (resumed, _), _ = watched(lambda: program(NEW, make, 0, state, kind="AdamW"), NEW, OLD, source)
    torch.testing.assert_close(
        resumed["optimizer"]["state"], state["optimizer"]["state"], rtol=0, atol=0
    )
    assert resumed["optimizer"]["param_groups"][0]["betas"] == (0.8, 0.9)


def test_a_searched_factor_of_the_schedule_arrives_too(watched):
    make, new = SCHEDULES["step"], OLD | {"gamma": 0.5}
    (state, _), source = watched(lambda: program(OLD, make, 4), OLD)
    (resumed, _), _ = watched(lambda: program(new, make, 2, state), new, OLD, source)
    assert resumed["optimizer"]["param_groups"][0]["lr"] == pytest.approx(0.0123 * 0.7**2 * 0.5)


def test_a_schedule_with_a_step_of_its_own_resumes(watched):
    class Falling(rates.LRScheduler):
        def step(self):
            self.last_epoch += 1
            for group, base in zip(self.optimizer.param_groups, self.base_lrs, strict=True):
                group["lr"] = base / (1 + self.last_epoch)

        def get_last_lr(self):
            return [group["lr"] for group in self.optimizer.param_groups]

    def run(params, steps, state=None):
        return program(params, lambda o, p: Falling(o), steps, state, "schedule first")

    (state, _), source = watched(lambda: run(OLD, STEPS), OLD)
    (_, seen), _ = watched(lambda: run(NEW, STEPS, state), NEW, OLD, source)
    assert seen == pytest.approx(run(NEW, 2 * STEPS)[1][len(seen) :], rel=1e-9)


def test_a_schedule_that_loads_its_own_state_resumes(watched):
    class Own(rates.CosineAnnealingLR):
        def load_state_dict(self, state):
            vars(self).update(state)

    def run(params, steps, state=None):
        return program(params, lambda o, p: Own(o, 12), steps, state)

    (state, _), source = watched(lambda: run(OLD, STEPS), OLD)
    (_, seen), _ = watched(lambda: run(NEW, STEPS, state), NEW, OLD, source)
    assert seen == pytest.approx(run(NEW, 2 * STEPS)[1][len(seen) :], rel=1e-9)


def stand_in(monkeypatch, name, kind):
    """For a library's module, with the one class that the watch looks for."""
    monkeypatch.setitem(sys.modules, name, module := types.ModuleType(name))
    setattr(module, kind.__name__, kind)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("base", ["base_values", "base_lr"])
def test_a_base_rate_that_is_kept_outside_torch_is_this_calls(watched, monkeypatch, base, order):
    """In a schedule of timm's, or under a name of the program's own in each group."""

    class Scheduler:
        def __init__(self, optimizer):
            self.optimizer, self.lr_min, self.t = optimizer, 0.001 * (base == "base_values"), 0
            key = "initial_lr" if base == "base_values" else base
            self.base_values = [g.setdefault(key, g["lr"]) for g in optimizer.param_groups]

        def step(self):
            self.t += 1
            for group, value in zip(self.optimizer.param_groups, self.base_values, strict=True):
                group["lr"] = self.lr_min + (group.get(base, value) - self.lr_min) / (1 + self.t)

        def get_last_lr(self):
            return [group["lr"] for group in self.optimizer.param_groups]

        def state_dict(self):
            return {key: value for key, value in vars(self).items() if key != "optimizer"}

        def load_state_dict(self, state):
            vars(self).update(state)

    def run(params, steps, state=None):
        return program(params, lambda o, p: Scheduler(o), steps, state, order)

    if base == "base_values":
        stand_in(monkeypatch, "timm.scheduler.scheduler", Scheduler)
    (state, _), source = watched(lambda: run(OLD, STEPS), OLD)
    (_, seen), _ = watched(lambda: run(NEW, STEPS, state), NEW, OLD, source)
    assert seen == pytest.approx(run(NEW, 2 * STEPS)[1][len(seen) :], rel=1e-9)


def test_a_warm_up_below_the_floor_of_a_cosine_keeps_its_share(watched):
    def make(optimizer, _):
        warm_up = rates.LinearLR(optimizer, 0.001, total_iters=1000)
        return rates.ChainedScheduler([warm_up, rates.CosineAnnealingLR(optimizer, 10**6, 0.001)])

    (state, _), source = watched(lambda: program(OLD, make, STEPS), OLD)
    (_, seen), _ = watched(lambda: program(NEW, make, STEPS, state), NEW, OLD, source)
    assert seen == pytest.approx(program(NEW, make, 2 * STEPS)[1][len(seen) :], rel=1e-6)


@pytest.mark.parametrize(("reapply", "rate"), [(True, NEW["lr"]), (False, OLD["lr"])])
def test_lightnings_command_line_keeps_the_changed_params(watched, monkeypatch, reapply, rate):
    class LightningCLI:
        def _parse_ckpt_path(self):
            self.config = self.config | {"fit.model.lr": OLD["lr"], "fit.model.width": 64}

    stand_in(monkeypatch, "lightning.pytorch.cli", LightningCLI)
    cli = LightningCLI()
    cli.config = {"fit.model.lr": NEW["lr"], "fit.model.width": 8}
    watched(lambda: cli._parse_ckpt_path(), NEW, OLD, reapply=reapply)
    assert cli.config == {"fit.model.lr": rate, "fit.model.width": 64}


def test_going_back_to_a_state_of_the_same_call_changes_nothing(watched):
    make = SCHEDULES["plateau"]
    (state, _), source = watched(lambda: program(OLD, make, STEPS), OLD)

    def twice():
        optimizer = torch.optim.SGD([{"params": [w]} for w in state["w"]], NEW["lr"])
        optimizer.load_state_dict(state["optimizer"])
        optimizer.load_state_dict(optimizer.state_dict())
        return optimizer.param_groups[0]["lr"]

    assert watched(twice, NEW, OLD, source)[0] == pytest.approx(NEW["lr"] / 100)


def test_without_a_source_only_what_a_param_asks_for_is_kept(watched):
    make = SCHEDULES["none"]
    state, _ = program(OLD, make, 1)
    assert watched(lambda: program(NEW, make, 1, state), {"lr": NEW["lr"]})[0][1][:2] == [
        NEW["lr"],
        OLD["decay"],
    ]
    retried = watched(lambda: program(NEW, make, 1, state), {"lr": NEW["lr"]}, is_retry=True)
    assert retried[0][1][0] == OLD["lr"]


def test_a_step_that_a_cuda_graph_captures_is_not_read(watched, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
    _, optimizers = watched(lambda: program(OLD, SCHEDULES["none"], 1), OLD)
    assert optimizers == []


def test_a_compiled_step_is_seen_and_stays_compiled(watched):
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph.forward

    def train():
        weight = torch.nn.Parameter(torch.ones(1))
        optimizer = torch.optim.SGD([weight], 0.25)
        step = torch.compile(lambda: optimizer.step(), backend=backend)
        for _ in range(3):
            weight.grad = torch.ones(1)
            step()
        return weight.item()

    weight, [seen] = watched(train, OLD)
    assert (weight, seen["groups"][0]["lr"], len(graphs)) == (0.25, 0.25, 1)


def test_a_subclass_with_a_step_of_its_own_compiles_as_one_graph(watched):
    class Signed(torch.optim.SGD):
        def step(self):
            for weight in self.param_groups[0]["params"]:
                weight.data.sub_(weight.grad.sign())

    weight = torch.nn.Parameter(torch.zeros(1))
    weight.grad = torch.ones(1)
    optimizer = Signed([weight], lr=0.1)
    watched(torch.compile(lambda: optimizer.step(), backend="eager", fullgraph=True), OLD)
    assert weight.item() == -1
