"""One population over several jobs, with Snakemake and Ray, on Slurm and on the LSF stand-in."""

import shutil
from pathlib import Path

import pytest

from firnline.compute.batch.team import TeamFolder
from firnline.core.records.layout import KeyFolder
from firnline.results.cost.amounts import Cost
from tests import chain
from tests.campaigns import Campaign, wait_for
from tests.compute.lsf.launches import finish, kill
from tests.train.runs.in_process import finished


class OnLsf:
    """Like `OnSlurm`, it has room for one job until `make_room`."""

    profile = "lsf"

    def __init__(self, request):
        self.lsf = request.getfixturevalue("lsf")
        self.lsf.set(slots=1)

    def make_room(self):
        self.lsf.set(slots=3)

    def preempt_peer(self, leader):
        peer = next(job for job in self.lsf.jobs("RUN") if job["id"] != leader)
        self.lsf.end(peer, "TERM_PREEMPT")

    def cancel(self, job_id):
        self.lsf.end(next(job for job in self.lsf.jobs() if job["id"] == job_id), "TERM_OWNER")

    def in_queue(self):
        return len(self.lsf.jobs("RUN", "PEND"))


class OnSlurm:
    """The first job gets node1, and two of the three come to share a node."""

    profile = "slurm"

    def __init__(self, request):
        self.slurm = request.getfixturevalue("start_slurm")(nodes=2)
        places = (["--nodelist=node1"], ["--nodelist=node2", "--exclusive"])
        self.others = [self.slurm.submit("sleep 3600", *place) for place in places]
        wait_for(lambda: len(self.slurm.jobs("RUNNING")) == 2)

    def make_room(self):
        self.slurm.run("scancel", *self.others)

    def preempt_peer(self, leader):
        self.slurm.preempt("node2")

    def cancel(self, job_id):
        self.slurm.run("scancel", job_id)

    def in_queue(self):
        return len(self.slurm.jobs("RUNNING,PENDING"))


class GatedRun:
    def __init__(self, campaign, gates, profile, sweep, resources):
        self.gates = gates
        gates.mkdir()
        for generation in (1, 2):
            (gates / f"g{generation}").touch()
        shutil.copy(Path(__file__).with_name("gated_chain.py"), campaign.path)
        campaign.env["GATES"] = str(gates)
        own = {"trainer": "gated_chain.py:train", "resources": resources}
        campaign.configure(sweeps={"s": sweep | own})
        self.process = campaign.start("--profile", profile, "--seconds-between-status-checks", "1")

    def await_calls(self, generation, count):
        """The files of a generation's attempts, once there are so many."""

        def found():
            assert self.process.poll() is None, self.process.log.read_text()
            files = [file for file in self.gates.glob(f"g{generation}@*") if file.read_text()]
            return files if len(files) >= count else None

        return wait_for(found, f"{count} calls of generation {generation}")

    def open(self, generation):
        (self.gates / f"g{generation}").unlink()


@pytest.fixture
def start(campaign, tmp_path):
    runs = []

    def start(profile, sweep, **resources):
        runs.append(GatedRun(campaign, tmp_path / "gates", profile, sweep, resources))
        return runs[-1]

    yield start
    for run in runs:
        kill(run.process)


def assert_undisturbed(campaign, tmp_path, sweep):
    [lineage], [folder] = campaign.lineages("s"), campaign.folders("s")
    undisturbed = finished(Campaign.create(tmp_path / "undisturbed"), **sweep)
    assert chain.history(lineage) == chain.history(undisturbed)
    assert chain.stored(lineage, folder) == chain.rebuilt(lineage)


@pytest.mark.parametrize("system", [OnLsf, OnSlurm])
def test_the_lineage_is_the_same_whatever_came_and_went(system, request, campaign, start, tmp_path):
    cluster = system(request)
    run = start(cluster.profile, chain.SWEEP, jobs=3, gpus=1)
    run.await_calls(1, 1)
    team = TeamFolder(KeyFolder(campaign.folders("s")[0]).job())
    [leader] = team.main.attempts()

    cluster.make_room()
    places = [file.read_text().split(" ") for file in run.await_calls(1, 3)]
    assert all(len(gpus.split(",")) == 1 and gpus for _, gpus in places)
    if system is OnSlurm:
        assert len(set(map(tuple, places))) == 3
    assert (team.main.path / "invitation").stat().st_mode & 0o777 == 0o600

    cluster.preempt_peer(leader.job_id)
    wait_for(lambda: (team.main.path.parents[1] / leader.log).read_text().count("has joined") > 2)
    run.open(1)
    run.await_calls(2, 2)
    cluster.cancel(leader.job_id)
    wait_for(lambda: len(team.main.attempts()) == 2, "another leader")
    run.open(2)

    assert "goes on without one of its jobs" in finish(run.process)
    assert_undisturbed(campaign, tmp_path, chain.SWEEP)
    assert not (team.main.path / "invitation").exists()
    wait_for(lambda: not cluster.in_queue(), "all jobs to end")
    cost = Cost.of(KeyFolder(campaign.folders("s")[0]))
    assert cost.attempts >= 4 and cost.gpu_hours == cost.cpu_hours and not cost.is_estimate


def test_after_a_cut_the_jobs_that_are_left_over_end(campaign, lsf, start, tmp_path):
    lsf.set(slots=2)
    sweep = chain.SWEEP | {"scheduler": "halving", "survivors": {1: 1}}
    run = start("lsf", sweep, jobs=3)
    run.await_calls(1, 2)
    lsf.hold()
    run.open(1)
    wait_for(lambda: sorted(job["state"] for job in lsf.jobs()) == ["DONE", "EXIT", "RUN"])
    run.open(2)
    finish(run.process)
    assert len(lsf.jobs()) == 3
    assert_undisturbed(campaign, tmp_path, sweep)
