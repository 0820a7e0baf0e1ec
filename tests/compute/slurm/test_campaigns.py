"""Whole campaigns on a real Slurm, with the profile as it is shipped."""

import json
import re
import shutil

from firnline.compute.batch.submitted import SubmittedFolder
from firnline.compute.jobs.spending import spending_of
from firnline.core.records.layout import KeyFolder
from tests import chain, quick
from tests.campaigns import wait_for
from tests.compute.lsf.launches import hear

SLURM = ("--profile", "slurm")
POLL = ("--seconds-between-status-checks", "1")

TRAINER = """
    import os, socket
    import chain

    def train(trial):
        names = ("CUDA_VISIBLE_DEVICES", "SLURM_NNODES", "SLURM_NTASKS")
        print("place", socket.gethostname(), *map(os.environ.get, names))
        return chain.train(trial)
"""


def test_a_submitted_population_on_two_nodes_gives_the_local_lineage(campaign, start_slurm):
    slurm = start_slurm(cpus=3)
    campaign.write("train.py", TRAINER)
    sweep = chain.SWEEP | {"trainer": "train.py:train"}
    [key] = quick.finish(campaign, sweeps={"search": sweep})
    [local] = campaign.lineages("search")
    shutil.rmtree(campaign.results)

    # The first GPU of node2 is someone else's, and no job may last as long as a controller asks.
    slurm.submit("sleep 600", "--nodelist=node2", "--gres=gpu:1", "--mem=100")
    wait_for(lambda: slurm.jobs("running"))
    slurm.run("scontrol", "update", "PartitionName=main", "MaxTime=60")
    slurm.hold()
    resources = {"nodes": 2, "gpus": 1, "slurm": {"extra_args": ["--nodelist=node1,node2"]}}
    campaign.configure(sweeps={"search": sweep | {"resources": resources}})
    campaign.write("profiles/slurm/site.yaml", "settle_time: 0")
    assert "is pending as Slurm job 2" in campaign.firnline("submit", *SLURM, *POLL).stdout
    for name in ("train.py", "chain.py", "Snakefile", "profiles/slurm/site.yaml"):
        campaign.write(name, "raise SystemExit('live code ran')")
    slurm.release()

    [submitted] = SubmittedFolder.every(campaign.results)
    assert wait_for(submitted.outcome) == "has finished", submitted.started()[-1].log.read_text()
    [run] = campaign.lineages("search")
    assert campaign.folders("search") == [key]
    assert local["exploits"] and chain.history(run) == chain.history(local)
    assert chain.stored(run, key) == chain.rebuilt(run)
    logs = "".join(file.read_text() for file in key.rglob("*.log"))
    assert set(re.findall(r"place (node.*)", logs)) == {"node1 0 1 None", "node2 1 1 None"}
    spending = spending_of(KeyFolder(key))
    first, further = sorted(spending.usages, key=lambda usage: -usage.hosts)
    assert (first.cpus, first.gpus, further.cpus) == (2, 2, 0) and further.peak_mem_mb > 100
    assert spending.own.gpu_hours == 2 * first.seconds / 3600 and spending.own.peak_mem_mb
    wait_for(lambda: len(slurm.jobs("pending,running")) == 1, "the successor to be dismissed")


def test_a_job_script_is_frozen_cancelled_and_resumed(campaign, slurm, capsys):
    script = """
        #SBATCH --cpus-per-task=2 --time=10
        srun sh -c 'echo cpus $SLURM_CPUS_PER_TASK step ${SLURM_STEP_ID:-9}'
        srun --mpi=none sh -c 'echo real ${SLURM_STEP_ID:-9}'
    """
    campaign.write("job.sh", script)
    metrics = {name: rf"{name} (\d)" for name in ("cpus", "step", "real")}
    sweep = {"command": "bash job.sh", "metrics_from": metrics, "grid": {"seed": [0, 1]}}
    campaign.configure(sweeps={"s": sweep})
    slurm.hold()
    launch = campaign.start(*SLURM, *POLL)
    hear(launch, "is submitted as Slurm job 1_", 2)
    campaign.write("job.sh", "exit 1")
    campaign.configure(sweeps={})
    assert "1_2" in quick.command(campaign, capsys, "status")[1]
    assert quick.command(campaign, capsys, "cancel", campaign.folders("s")[1].name)[0] == 0
    launch.kill()
    launch.wait()
    assert len(slurm.jobs("pending")) == 1

    slurm.release()
    campaign.firnline("resume", *SLURM, *POLL)
    found = [run["checkpoints"][0]["metrics"] for run in campaign.lineages("s")]
    assert found == [{"cpus": 2, "step": 9, "real": 0}] * 2
    rows = json.loads(quick.command(campaign, capsys, "results", "--json")[1])
    assert [row["cpu_hours"] > 0 and row["queue_seconds"] > 0 for row in rows] == [True] * 2


def test_doctor_probes_a_node_and_names_the_setting_that_is_wrong(campaign, slurm, capsys):
    campaign.configure(sweeps={"s": {"command": "ls", "resources": {"mem": "1GB"}}})
    status, said = quick.command(campaign, capsys, "doctor", *SLURM, "--submit")
    assert status == 0, said
    assert "sbatch --nodes=1 --cpus-per-task=1 --mem=1024M" in said
    assert "On node1:" in said and "this node may submit jobs" in said
    assert slurm.jobs("pending") == []

    campaign.write("profiles/slurm/site.yaml", "partition: absent\nmax_array: 5000")
    status, said = quick.command(campaign, capsys, "doctor", *SLURM, "--submit")
    assert status == 1
    assert "partition: YOUR-PARTITION" in said and "max_array: 1000" in said
