"""Real jobs, with real Ray workers and real kills."""

import json
import os
import random
import signal
import time

import pytest

from tests import chain
from tests.campaigns import Campaign, wait_for
from tests.train.runs.in_process import finished

SLOW = """
    import os, time, chain

    def train(trial):
        (trial.checkpoint_dir / "weights").write_text("half written")
        time.sleep(float(os.environ.get("PAUSE", 0)))
        return chain.train(trial)
"""


@pytest.mark.parametrize("scheduler", ["halving", "pb2", "tpe"])
def test_a_run_killed_at_random_moments_equals_an_undisturbed_one(campaign, tmp_path, scheduler):
    sweep = chain.SWEEP | {"trainer": "slow.py:train", "scheduler": scheduler, "generations": 7}
    sweep |= {"survivors": {5: 3}} if scheduler == "halving" else {}
    calm = Campaign.create(tmp_path / "calm")
    for each in (calm, campaign):
        each.write("slow.py", SLOW)
        if scheduler == "tpe":  # This one is a warm start too.
            earlier = finished(each, **chain.SWEEP | {"generations": 1})
            sweep["start"] = {"from": f"s/{earlier['key']}"}
    undisturbed = finished(calm, **sweep)

    rng = random.Random(scheduler)
    ledger = campaign.results / "sweeps/s" / undisturbed["key"] / "ledger"
    for cpus, records, whole_group in [
        (2, rng.randint(2, 9), True),
        (1, rng.randint(13, 18), False),
    ]:
        campaign.configure(sweeps={"s": sweep | {"resources": {"cpus": cpus}}})
        task = campaign.launch().planned[-1]
        job = campaign.spawn(*task.batch_job().command, env={"PAUSE": "0.1"})
        wait_for(lambda n=records: len(list(ledger.glob("*.json"))) >= n)
        time.sleep(rng.uniform(0, 0.15))
        (os.killpg if whole_group else os.kill)(job.pid, signal.SIGKILL)
        assert job.wait() == -signal.SIGKILL
    before = {file: file.read_bytes() for file in ledger.glob("*.json")}

    campaign.configure(sweeps={"s": sweep | {"resources": {"cpus": 3}}})
    campaign.snakemake("--cores", "3")
    lineage = campaign.lineages("s")[-1]
    assert chain.history(lineage) == chain.history(undisturbed)
    assert chain.rebuilt(lineage) == chain.stored(lineage, ledger.parent)
    assert before == {file: file.read_bytes() for file in before}
    # A kill costs each slot's call, and one whose record was being written.
    assert len(list(ledger.parent.glob("trials/*/*.log"))) <= 28 + (2 + 1) + (1 + 1)
    assert [job["exit"] for job in lineage["jobs"]] == [None, None, 0]


def test_workers_get_their_share_and_their_deaths_are_survived(campaign):
    campaign.write(
        "crashy.py",
        """
        import json, os, sys, torch, chain

        def train(trial):
            print("said", trial.id, trial.generation)
            os.system("echo by a child >&2")
            tried = trial.work_dir / "tried"
            if trial.id == "t01" or (trial.id == "t02" and not tried.exists()):
                if trial.generation == 1:
                    tried.touch()
                    os.kill(os.getpid(), 9)
            loader = torch.utils.data.DataLoader(range(4), num_workers=1)
            seen = {
                "loaded": int(sum(loader)),
                "threads": torch.get_num_threads(),
                "device": [trial.device, os.environ["CUDA_VISIBLE_DEVICES"]],
                "home": os.environ["HOME"],
            }
            (trial.checkpoint_dir / "seen").write_text(json.dumps(seen))
            return chain.train(trial)
        """,
    )
    resources = {"cpus": 3, "gpus": 1, "per_trial": {"cpus": 3, "gpus": 0.5}}
    sweep = {
        "trainer": "crashy.py:train",
        "population": 3,
        "generations": 2,
        "resources": resources,
    }
    campaign.configure(sweeps={"s": chain.SWEEP | sweep})
    campaign.env |= {"CUDA_VISIBLE_DEVICES": "5", "OMP_NUM_THREADS": "7"}
    campaign.run_here()
    [lineage], [folder] = campaign.lineages("s"), campaign.folders("s")
    failed = [(c["id"], c["error"]) for c in lineage["checkpoints"] if c["status"] == "failed"]
    assert failed == [("t01-g0001", "the worker died, by a crash, an exit or a kill for memory")]
    assert chain.rebuilt(lineage) == chain.stored(lineage, folder)
    for c in (c for c in lineage["checkpoints"] if c["path"]):
        seen = json.loads((folder / c["path"] / "seen").read_text())
        assert seen == {
            "loaded": 6,
            "threads": 3,
            "device": ["cuda", "5"],
            "home": os.environ["HOME"],
        }
        said = (folder / f"{c['path']}.log").read_text()
        assert said.startswith(f"said {c['trial_id']} {c['generation']}\nby a child\n")
        assert said.count("said") == 1


@pytest.mark.parametrize(
    ("resources", "said"),
    [({"per_trial": {"cpus": 4}}, "One trial needs 4 CPU(s)"), ({"gpus": 1}, "this host shows 0")],
)
def test_what_this_machine_cannot_give_is_refused_before_ray_starts(campaign, resources, said):
    campaign.configure(sweeps={"s": chain.SWEEP | {"resources": resources}})
    [task] = campaign.launch().planned
    command = (*task.batch_job().command, "--threads", "2")
    refused = campaign.run(*command, check=False, env={"CUDA_VISIBLE_DEVICES": ""})
    assert refused.returncode == 1 and said in refused.stdout
