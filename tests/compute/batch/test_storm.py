"""Real frozen jobs under one fault of each kind."""

import shutil

from firnline.core.records.models import now
from tests import chain
from tests.compute.batch.storm import FAULTS, TRAINER, Storm, overlaps


def test_a_grid_ends_the_same_after_a_storm(campaign, cluster, launch, tmp_path, monkeypatch):
    def histories():
        return {run["key"]: chain.history(run) for run in campaign.lineages("grid")}

    monkeypatch.setenv("STEP", str(gate := tmp_path / "step"))
    gate.write_text(".")
    campaign.write("paced.py", TRAINER)
    grid = {"trainer": "paced.py:train", "grid": {"params.n": [1, 2, 3]}}
    campaign.configure(sweeps={"grid": grid})
    campaign.run_here()
    calm = histories()
    shutil.rmtree(campaign.results)
    gate.write_text("")

    jobs, launches = [each.batch_job() for each in campaign.launch().planned], []
    site = {"start": now(), "settle_time": 2, "max_attempts": 10, "command_timeout": 2}

    def relaunch(storm=None):
        for earlier in launches:
            earlier.stop()
        launches.append(launch(*jobs, folder=campaign.path, **site))

    relaunch()
    storm = Storm(cluster, campaign.results, 5, relaunch)
    # Slurm takes half a minute to notice a time limit, so its own tests have that fault.
    faults = [f for f in FAULTS if f != "walltime" or cluster.system.profile == "lsf"]
    for fault in storm.rng.sample(faults, len(faults)):
        storm.strike(fault)
    storm.strike("crash")
    storm.settle()
    gate.write_text(".")
    assert launches[-1].failures() == {}
    cluster.wait_until_idle()
    assert {"crash", "preempt", "requeue", "list", "submit", "controller"} <= set(storm.met())
    assert (len(calm), histories()) == (3, calm)
    assert len(cluster.jobs()) > 3
    assert overlaps(cluster, campaign.results) == []
