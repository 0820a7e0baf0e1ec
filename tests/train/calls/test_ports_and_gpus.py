"""Calls that share a host keep to their own ports and GPUs. The GPUs here are only names."""

import os
import socket

import pytest

from firnline.code.watching.allotted import among_own
from firnline.compute.cluster.gpus import own_gpus
from firnline.train.calls.port import own_port
from tests.train.runs.in_process import finished

VARIABLE = "CUDA_VISIBLE_DEVICES"


def test_a_port_is_free_and_no_other_call_s():
    with own_port():
        first = int(os.environ["MASTER_PORT"])
        with own_port():
            assert int(os.environ["MASTER_PORT"]) != first
    with socket.create_server(("127.0.0.1", first)), own_port():
        assert int(os.environ["MASTER_PORT"]) != first


@pytest.mark.parametrize(
    ("asked", "own", "given"),
    [
        ("0", "5", "5"),
        ("1", "4,6", "6"),
        ("6", "4,6", "6"),
        ("0,1,2,3", "4,6", "4,6"),
        ("GPU-b", "GPU-a", "GPU-a"),
        ("0", "", ""),
        ("", "5", ""),
        ("-1", "5", "-1"),
    ],
)
def test_numbers_count_among_the_call_s_own_gpus(asked, own, given):
    assert among_own(asked, own) == given


@pytest.mark.parametrize(
    ("shell", "python"),
    [
        ("", f"os.environ['{VARIABLE}'] = '0'"),
        ("", f"del os.environ['{VARIABLE}']"),
        (f"export {VARIABLE}=0,1", ""),
        (f"unset {VARIABLE}", ""),
    ],
)
def test_a_program_cannot_leave_its_gpu(campaign, monkeypatch, shell, python):
    monkeypatch.setenv(VARIABLE, "5")
    campaign.write("fit.py", f"import os\n{python}\nos.system('echo gpu ${VARIABLE} $MASTER_PORT')")
    campaign.write("run.sh", f"{shell}\npython fit.py")
    printed = {"gpu": r"gpu (\S+)", "port": r"gpu \S+ (\d+)"}
    [call] = finished(campaign, command="sh run.sh", metrics_from=printed)["checkpoints"]
    assert call["metrics"]["gpu"] == 5 and 20000 <= call["metrics"]["port"] < 29500


@pytest.mark.parametrize(("asked", "is_kept"), [(12355, False), (41234, True)])
def test_a_fixed_port_becomes_the_call_s_own(campaign, asked, is_kept):
    lines = [f"os.environ['MASTER_PORT'] = '{asked}'", "os.system('echo port $MASTER_PORT')"]
    campaign.write("fit.py", "\n".join(["import os", *lines]))
    lineage = finished(campaign, command="python fit.py", metrics_from={"port": r"port (\d+)"})
    own = int(os.environ["MASTER_PORT"])
    assert lineage["checkpoints"][0]["metrics"]["port"] == (asked if is_kept else own)


def test_a_function_leaves_the_next_call_all_its_gpus(campaign, monkeypatch):
    monkeypatch.setenv(VARIABLE, "4,6")
    campaign.write(
        "fit.py",
        f"""
        import os

        def train(trial):
            os.environ["{VARIABLE}"] = "1"
            return {{"gpu": int(os.environ["{VARIABLE}"])}}
        """,
    )
    lineage = finished(campaign, trainer="fit.py:train")
    assert lineage["checkpoints"][0]["metrics"] == {"gpu": 6}
    assert os.environ[VARIABLE] == "4,6" and VARIABLE in lineage["warnings"][0]


def test_a_call_s_model_is_gone_before_the_gpu_s_cache_is_emptied(campaign, monkeypatch):
    campaign.write(
        "fit.py",
        """
        import weakref, torch

        def train(trial):
            model = torch.nn.Linear(1, 1)
            model.cycle = [model]
            torch.cuda.last_model = weakref.ref(model)
        """,
    )
    cuda, left = pytest.importorskip("torch.cuda"), []
    monkeypatch.setattr(cuda, "last_model", None, raising=False)
    monkeypatch.setattr(cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(cuda, "empty_cache", lambda: left.append(cuda.last_model()))
    finished(campaign, trainer="fit.py:train")
    assert left == [None]


@pytest.mark.parametrize("command", ["check", "replay"])
def test_a_command_that_trains_leaves_another_job_s_gpu_alone(campaign, monkeypatch, command):
    names = [f"{name}-{os.getpid()}" for name in ("taken", "free")]
    monkeypatch.setenv(VARIABLE, names[1])
    sweep = {"command": ["sh", "-c", f'test "${VARIABLE}" = {names[1]} && echo loss 1']}
    campaign.configure(
        sweeps={"s": sweep | {"metrics_from": {"loss": r"loss (\d)"}, "resources": {"gpus": 1}}}
    )
    if command == "replay":
        campaign.run_here()
    monkeypatch.setenv(VARIABLE, ",".join(names))
    with own_gpus(1, print):
        campaign.firnline(command, "s", env={VARIABLE: ",".join(names)})
