"""Ray Train in real jobs. They run in a network of their own, since torch listens on all."""

import os
import shlex
import signal
import subprocess

import psutil
import pytest

from firnline import FirnlineError
from firnline.compute.cluster.demand import lacking
from firnline.train.lineage.curves import read_curves
from tests import chain, quick
from tests.campaigns import Campaign, wait_for
from tests.lsf.namespace import FAR, NEAR, isolating_prefix, two_host_prefix

TRAINER = """
    import os, tempfile
    from pathlib import Path
    import ray.train, torch
    from ray.train.torch import TorchTrainer
    import chain, firnline

    def loop(config):
        trial, rank = firnline.current_trial(), ray.train.get_context().get_world_rank()
        assert "/frozen/" in chain.__file__ and os.getcwd() == str(trial.work_dir)
        pointers = []
        for batch in ray.train.get_dataset_shard("train").iter_batches(batch_size=8):
            assert list(batch) == ["pointer"]
            assert trial.data.gather(batch["pointer"]).shape[1] == trial.variant["length"]
            pointers += batch["pointer"].tolist()
        trial.log(share=rank)
        shares = [None, None]
        torch.distributed.all_gather_object(shares, pointers)
        assert len({*shares[0], *shares[1]}) == len(trial.data.train) // 2 * 2
        print(f"worker {os.getpid()} on {ray.util.get_node_ip_address()}\\n", end="")

        source = ray.train.get_checkpoint()
        previous = Path(source.path, "weights").read_text() if source else ""
        weights = chain.link(previous, trial.id, trial.generation, config, trial.variant)
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "weights").write_text(weights)
            saved = None if rank else ray.train.Checkpoint.from_directory(folder)
            ray.train.report({"loss": int(weights[:8], 16) / 2**32}, checkpoint=saved)

    def train(trial):
        ray.init()
        return TorchTrainer(
            loop,
            train_loop_config=trial.params,
            scaling_config=ray.train.ScalingConfig(num_workers=2),
            run_config=ray.train.RunConfig(name="the same in every trial"),
            datasets={"train": trial.data.train.to_ray()},
        ).fit().metrics
"""
SWEEP = chain.SWEEP | {"population": 2, "generations": 2, "windows": "w", "variant": "mutate"}


@pytest.fixture
def network():
    return isolating_prefix() or pytest.skip("needs a network namespace")


def with_windows(campaign, sweep):
    for member in "abc":
        quick.write_member(campaign, member)
    campaign.write("pipeline.py", TRAINER)
    return quick.finish(campaign, quick.CONFIG | {"sweeps": {"s": sweep} if sweep else {}})


def test_two_workers_read_pointers_and_leave_their_checkpoint(campaign, network, tmp_path):
    with_windows(campaign, None)
    sweep = {"trainer": "pipeline.py:train", "windows": "w", "params": {"lr": 0.1}}
    sweep["resources"] = {"per_trial": {"workers": 2}}
    windows = {"w": quick.WINDOWS | {"length": 2}}
    quick.finish(campaign, quick.CONFIG | {"windows": windows, "sweeps": {}})
    campaign.configure(quick.CONFIG | {"windows": windows, "sweeps": {"s": sweep}})
    task = campaign.launch().planned[-1]
    campaign.run(*network, *task.batch_job().command, env={"HOME": str(tmp_path)})
    [lineage] = campaign.lineages("s")
    assert chain.rebuilt(lineage) == chain.stored(lineage, task.folder.path)
    assert not (tmp_path / "ray_results").exists()
    [call] = read_curves(task.folder.path)
    assert {name: [point[:2] for point in points] for name, points in call.curves.items()} == {
        "loss": [(1, lineage["checkpoints"][0]["metrics"]["loss"])],
        "share": [(1, 0)],
        "share/rank1": [(1, 1)],
    }


def test_two_workers_killed_and_resumed_on_two_hosts(campaign, lsf, network, tmp_path):
    calm = Campaign.create(tmp_path / "calm")
    with_windows(calm, SWEEP)
    with_windows(campaign, None)
    campaign.env["HOME"] = str(tmp_path)

    def launched(**resources):
        sweep = SWEEP | {"trainer": "pipeline.py:train"}
        sweep["resources"] = resources | {"per_trial": {"workers": 2}}
        campaign.configure(quick.CONFIG | {"sweeps": {"s": sweep}})
        return campaign.launch().planned[-1]

    task = launched()
    folder = task.folder.path
    job = campaign.spawn(*network, *task.batch_job().command)
    wait_for(lambda: job.poll() or len(list(folder.glob("ledger/*.json"))) == 3)
    assert job.poll() is None, [log.read_text() for log in folder.rglob("*.log")]
    said = [log.read_text().splitlines() for log in folder.glob("trials/*/g0001*.log")]
    pids = [int(line.split()[1]) for log in said for line in log if line.startswith("worker ")]
    assert len(pids) == 4 and not any(map(psutil.pid_exists, pids))
    os.killpg(job.pid, signal.SIGKILL)
    job.wait()

    lsf.set(hosts=[NEAR, FAR])
    command = [*two_host_prefix(), *launched(nodes=2, cpus=1).batch_job().command]
    subprocess.run(
        [lsf.folder / "bin/bsub", "-n", "2", "-R", "span[ptile=1]"],
        input=f"exec {shlex.join(command)}".encode(),
        cwd=campaign.path,
        env=campaign.environment(lsf.environment | {"FIRNLINE_LSF_NAME": "test"}),
        check=True,
    )
    wait_for(lambda: lsf.jobs()[-1]["state"] in ("DONE", "EXIT"))
    assert campaign.lineages("s"), [log.read_text() for log in folder.rglob("*.log")]
    [lineage], [undisturbed] = campaign.lineages("s"), calm.lineages("s")
    assert lineage["exploits"] and chain.history(lineage) == chain.history(undisturbed)
    assert chain.rebuilt(lineage) == chain.stored(lineage, folder)
    last = "".join(log.read_text() for log in folder.glob("trials/*/g0002*.log"))
    assert f"on {NEAR}" in last and f"on {FAR}" in last
    assert not (tmp_path / "ray_results").exists()


@pytest.mark.parametrize(
    ("body", "said"),
    [
        (
            "from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer\n"
            "    scaling = ray.train.ScalingConfig(num_workers=2)\n"
            "    DataParallelTrainer(lambda: 0, scaling_config=scaling).fit()",
            "Set `resources: {per_trial: {workers: 2, cpus: 1}}`",
        ),
        (
            "ray.get(ray.remote(num_gpus=1)(lambda: 0).remote())",
            "asked Ray for 1 CPU and 1 GPU, which this job can never give. Raise `resources.gpus`",
        ),
    ],
    ids=["train", "task"],
)
def test_what_ray_can_never_place_fails_and_names_the_setting(campaign, network, body, said):
    campaign.write("greedy.py", f"import ray\ndef train(trial):\n    {body}\n")
    sweep = chain.SWEEP | {"trainer": "greedy.py:train", "population": 2}
    campaign.configure(sweeps={"s": sweep})
    [task] = campaign.launch().planned
    refused = campaign.run(*network, *task.batch_job().command, check=False, timeout=180)
    assert refused.returncode == 1 and said in refused.stdout


def test_a_single_call_gets_the_ray_that_it_starts_and_is_told_its_limits(campaign, network):
    campaign.write(
        "own.py",
        """
        import os, ray, psutil

        def train(trial):
            ray.init(num_cpus=3, runtime_env={"env_vars": {"MINE": "kept"}})
            print(ray.get(ray.remote(num_cpus=3)(lambda: os.environ["MINE"]).remote()))
            [raylet] = (p for p in psutil.Process().children() if p.name() == "raylet")
            print(os.path.exists(raylet.environ()["HOME"] + "/ray_bootstrap_config.yaml"))
            ray.get(ray.util.placement_group([{"CPU": 2}] * 2).ready())
        """,
    )
    campaign.configure(sweeps={"s": {"trainer": "own.py:train"}})
    [task] = campaign.launch().planned
    said = campaign.run(*network, *task.batch_job().command, check=False, timeout=400).stdout
    assert "kept\nTrue\n" in said and "2 times 2 CPU, which this job can never give" in said


@pytest.mark.parametrize(
    ("shapes", "kind"),
    [
        ([{"CPU": 2}, {"CPU": 1}], None),
        ([{"CPU": 3}], "CPU"),
        ([{"CPU": 1}] * 4, "CPU"),
        ([{"CPU": 1, "TPU": 1}], "TPU"),
        ([{"CPU_group_ab": 1}], None),
    ],
)
def test_a_request_must_fit_the_hosts(shapes, kind):
    assert lacking(shapes, [{"CPU": 2}, {"CPU": 1}]) == kind


@pytest.mark.parametrize(
    ("sweep", "said"),
    [
        ({"resources": {"cpus": 3, "per_trial": {"workers": 2, "cpus": 2}}}, "needs 4 CPU"),
        ({"trainer": None, "command": "ls", "resources": {"per_trial": {"workers": 2}}}, "Train"),
    ],
)
def test_workers_that_cannot_be_are_refused_at_launch(campaign, sweep, said):
    campaign.configure(sweeps={"s": chain.SWEEP | sweep})
    with pytest.raises(FirnlineError, match=said):
        campaign.plan()
