"""Programs that know nothing of Firnline, and Ray Train, on a real GPU."""

import pytest

from tests.gpu.sweeps import PBT, SHARED, assert_moved_by_the_rate
from tests.train.calls.programs import HUGGING_FACE

SCRIPT = """
import os, sys
os.environ["CUDA_VISIBLE_DEVICES"] = "3"
import torch

model = shared = torch.nn.Linear(1, 1, bias=False).cuda()
if "RANK" in os.environ:
    torch.distributed.init_process_group("nccl")
    shared = torch.nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.Adam(model.parameters(), float(sys.argv[1]))
if os.path.exists("last.pt"):
    state = torch.load("last.pt")
    model.load_state_dict(state["model"])
    optimizer.load_state_dict(state["optimizer"])
for batch in torch.utils.data.DataLoader(torch.ones(4, 1), num_workers=1, pin_memory=True):
    before = model.weight.item()
    optimizer.zero_grad()
    shared(batch.cuda()).sum().backward()
    optimizer.step()
torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, "last.pt")
print("weight", model.weight.item(), "moved", before - model.weight.item())
"""
TRITON = """
import triton, triton.language as tl

@triton.jit
def double(place):
    tl.store(place, 2 * tl.load(place))

double[(1,)](one := torch.ones(1).cuda())
assert one.item() == 2
"""
LIGHTNING = """
import sys, lightning, torch

class Net(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))

    def training_step(self, batch, index):
        assert batch.is_cuda
        self.before = self.weight.item()
        return self.weight.sum()

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), float(sys.argv[1]))

net, data = Net(), torch.utils.data.DataLoader(torch.ones(4, 1))
trainer = lightning.Trainer(max_epochs=int(sys.argv[2]), precision="16-mixed")
trainer.fit(net, data, ckpt_path=sys.argv[3] if sys.argv[3:] else None)
print("weight", net.weight.item(), "moved", net.before - net.weight.item())
"""
TORCHRUN = "torchrun --standalone --local-addr 127.0.0.1 --nproc-per-node 1 fit.py {lr}"
PROGRAMS = {
    "triton": (SCRIPT + TRITON, {"command": "python fit.py {lr}", "checkpoint": "last.pt"}),
    "torchrun": (SCRIPT, {"command": TORCHRUN, "checkpoint": "last.pt"}),
    "lightning": (
        LIGHTNING,
        {
            "command": "python fit.py {lr} {generation}",
            "checkpoint": "**/*.ckpt",
            "resume_args": ["{source_file}"],
        },
    ),
    "hugging face": (
        f"{HUGGING_FACE}    assert model.weight.is_cuda",
        {
            "command": "python fit.py --output_dir out --learning_rate {lr} --max_steps {end_step} "
            "--lr_scheduler_type constant --fp16 --report_to none",
            "checkpoint": "out/checkpoint-*",
            "resume_args": ["--resume_from_checkpoint", "{source_file}"],
            "steps_per_generation": 4,
        },
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_steps_with_the_recorded_rate(campaign, launch, name):
    text, settings = PROGRAMS[name]
    campaign.write("fit.py", text)
    campaign.env |= {"HF_HUB_OFFLINE": "1", "NCCL_SOCKET_IFNAME": "lo"}
    printed = {"metrics_from": {"loss": r"weight (\S+)", "moved": r"moved (\S+)"}}
    launch(sweeps={"s": PBT | {"generations": 2} | printed | settings})
    assert_moved_by_the_rate(campaign)


RAY_TRAIN = """
import tempfile, firnline, ray.train.torch, torch

def loop(config):
    model = torch.nn.Linear(1, 1, bias=False)
    shared = ray.train.torch.prepare_model(model)
    assert model.weight.is_cuda and firnline.current_trial().device == "cuda"
    optimizer = torch.optim.Adam(model.parameters(), config["lr"])
    if checkpoint := ray.train.get_checkpoint():
        state = torch.load(f"{checkpoint.path}/last.pt")
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
    before = model.weight.item()
    shared(torch.ones(1).cuda()).sum().backward()
    optimizer.step()
    with tempfile.TemporaryDirectory() as folder:
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
        torch.save(state, f"{folder}/last.pt")
        metrics = {"loss": model.weight.item(), "moved": before - model.weight.item()}
        ray.train.report(metrics, checkpoint=ray.train.Checkpoint.from_directory(folder))

def train(trial):
    scaling = ray.train.ScalingConfig(num_workers=1, use_gpu=True)
    trainer = ray.train.torch.TorchTrainer(
        loop, train_loop_config=trial.params, scaling_config=scaling
    )
    return trainer.fit().metrics
"""


def test_ray_train_s_workers_get_the_gpu(campaign, launch):
    campaign.write("t.py", RAY_TRAIN)
    campaign.env["NCCL_SOCKET_IFNAME"] = "lo"
    resources = SHARED | {"per_trial": {"gpus": 0.5, "workers": 1}}
    launch(sweeps={"s": PBT | {"trainer": "t.py:train", "generations": 2, "resources": resources}})
    assert_moved_by_the_rate(campaign)
