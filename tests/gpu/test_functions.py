"""Function trainers on a real GPU."""

import json

import pytest

from firnline.compute.cluster.gpus import visible_gpus
from tests.gpu.sweeps import PBT, assert_moved_by_the_rate, calls_of

TRAINER = """
import torch

def train(trial):
    lr, model = trial.params["lr"], torch.nn.Linear(1, 1, bias=False).to(trial.device)
    assert model.weight.is_cuda
    one, forward = torch.ones(1, device=trial.device), model
    scaler = torch.amp.GradScaler(enabled=False)

    def step():
        optimizer.zero_grad()
        scaler.scale(forward(one).sum()).backward()
        scaler.step(optimizer)
        scaler.update()

    {build}
    if trial.source:
        state = torch.load(trial.source.checkpoint_dir / "last.pt")
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
    {prepare}
    for _ in range(8):
        before = model.weight.item()
        step()
    state = dict(model=model.state_dict(), optimizer=optimizer.state_dict())
    torch.save(state, trial.checkpoint_dir / "last.pt")
    return dict(loss=model.weight.sum(), moved=before - model.weight.item())
"""
ADAM = "optimizer = torch.optim.Adam(model.parameters(), {})"
CAPTURABLE = ADAM.format("torch.tensor(lr, device='cuda'), capturable=True")
# The scaled loss overflows half precision, so the first steps of each call are skipped.
AMP = """scaler = torch.amp.GradScaler(init_scale=2.0**18)
    forward = torch.autocast("cuda", torch.float16)(model.forward)"""
# As in torch's manual: three steps on a side stream, and the fourth is captured.
GRAPH = """side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            step()
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        step()
    step = graph.replay"""
HABITS = {
    "amp": (ADAM.format("lr"), AMP),
    "fused amp": (ADAM.format("lr, fused=True"), AMP),
    "tensor rate": (CAPTURABLE, ""),
    "graph": (CAPTURABLE, GRAPH),
    "compiled model": (ADAM.format("lr"), "forward = torch.compile(model, mode='reduce-overhead')"),
    "compiled step": (CAPTURABLE, "optimizer.step = torch.compile(optimizer.step)"),
}


@pytest.mark.parametrize("habit", HABITS)
def test_a_search_steps_with_the_recorded_rate(campaign, launch, habit):
    build, prepare = HABITS[habit]
    campaign.write("t.py", TRAINER.format(build=build, prepare=prepare))
    launch(sweeps={"s": PBT | {"trainer": "t.py:train"}})
    assert_moved_by_the_rate(campaign)


WORKER = """
import multiprocessing, os, warnings, torch

class Holder:
    def __init__(self):
        self.itself, self.memory = self, torch.empty(1 << 30, dtype=torch.uint8, device="cuda")

def train(trial):
    if trial.source:
        (trial.source.checkpoint_dir / "weights").read_text()
    else:
        child = multiprocessing.get_context("fork").Process(target=lambda: torch.ones(1).cuda())
        child.start()
        child.join()
        assert child.exitcode == 0
    found = {"held": torch.cuda.memory_reserved(), "process": os.getpid()}
    own = torch.Generator("cuda").manual_seed(trial.seed)
    assert torch.rand(1, device="cuda") == torch.rand(1, device="cuda", generator=own)
    holder = Holder()
    weight = torch.ones(1, device="cuda", requires_grad=True)
    optimizer = torch.optim.Adam([weight], torch.tensor(trial.params["lr"]).cuda(), fused=True)
    with warnings.catch_warnings(record=True) as waits:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        for _ in range(1000):
            weight.sum().backward()
            optimizer.step()
        torch.cuda.set_sync_debug_mode("default")
    (trial.checkpoint_dir / "weights").write_text(str(weight))
    return found | {"loss": weight.sum(), "waits": len(waits)}
"""


def test_a_warm_worker_is_seeded_frees_its_memory_and_seldom_waits(campaign, launch):
    campaign.write("t.py", WORKER)
    launch(sweeps={"s": PBT | {"trainer": "t.py:train"}})
    found = [call["metrics"] for call in calls_of(campaign)]
    print(found)
    assert len({each["process"] for each in found}) == 2
    assert max(each["held"] for each in found) < 1 << 28
    assert max(each["waits"] for each in found) < 20


TURNS = """
import time, torch

def train(trial):
    start = time.time()
    total = torch.full((2,), trial.params["n"], device=trial.device).sum()
    time.sleep(3)
    return {"total": total, "is_cuda": total.is_cuda, "start": start, "end": time.time()}
"""


def test_local_jobs_take_turns_and_count_their_hours(campaign, launch):
    campaign.write("t.py", TURNS)
    sweep = {"trainer": "t.py:train", "grid": {"params.n": [1, 2]}, "resources": {"gpus": 1}}
    campaign.env["CUDA_VISIBLE_DEVICES"] = visible_gpus()[0]
    launch(sweeps={"s": sweep})
    found = [each["checkpoints"][0]["metrics"] for each in campaign.lineages("s")]
    first, second = sorted(found, key=lambda each: each["start"])
    assert first["is_cuda"] and second["is_cuda"] and first["end"] < second["start"]
    rows = json.loads(campaign.firnline("results", "--json").stdout)
    assert [row["gpu_hours"] > 3 / 3600 for row in rows] == [True, True]
