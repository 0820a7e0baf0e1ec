"""Under cgroups the kernel kills one process of a job. These files stand for the kernel's."""

import pytest

from firnline.compute.slurm import memory
from tests import chain, quick

STEP = "slurm/uid_5/job_7/step_batch/task_0"
TRAINER = """
    import pathlib, chain

    def train(trial):
        if trial.id == "t01" and pathlib.Path({flag!r}).exists():
            pathlib.Path({counts!r}).write_text("oom_kill_disable 0\\noom_kill 1\\n")
            raise RuntimeError("DataLoader worker is killed by signal: Killed")
        return chain.train(trial)
"""


@pytest.mark.parametrize(
    ("line", "file", "is_the_jobs"),
    [
        (f"4:memory:/{STEP}", f"memory/{STEP}/memory.oom_control", True),
        (f"0::/{STEP}", f"{STEP}/memory.events", True),
        ("0::/slurmd.service", "slurmd.service/memory.events", False),
    ],
)
def test_a_kill_for_memory_fails_the_job_and_no_trial(
    campaign, tmp_path, monkeypatch, line, file, is_the_jobs
):
    counts, flag = tmp_path / "cgroups" / file, tmp_path / "is_short"
    counts.parent.mkdir(parents=True)
    counts.write_text("oom_kill 0\n")
    flag.touch()
    (tmp_path / "own").write_text(f"5:cpuset:/{STEP}\n{line}\n")
    monkeypatch.setattr(memory, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "CGROUPS", tmp_path / "cgroups")
    monkeypatch.setenv("FIRNLINE_SLURM_NAME", "fl-s")
    campaign.write("train.py", TRAINER.format(flag=str(flag), counts=str(counts)))
    quick.finish(campaign, sweeps={"s": chain.SWEEP | {"trainer": "train.py:train"}}, status=1)
    if is_the_jobs:
        assert campaign.lineages("s") == []
        counts.write_text("oom_kill 0\n")
        flag.unlink()
        quick.finish(campaign)
    [run] = campaign.lineages("s")
    assert all(each["status"] == "ok" for each in run["checkpoints"]) == is_the_jobs
