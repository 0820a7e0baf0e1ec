"""What only Slurm and its sites do to a controller. The driver's own tests run on Slurm too."""

import shutil

import pytest

from firnline.compute.batch import waits
from firnline.compute.batch.submission import SubmissionFiles, last_known
from firnline.compute.batch.systems import system_named
from firnline.compute.slurm.system import SYSTEM
from firnline.core.errors import FirnlineError
from tests.campaigns import wait_for
from tests.compute.lsf.launches import AWAIT_GO, FINISH, order

TELL = f"env > env; {FINISH}"
HOARD = "x=$(head -c 80000000 /dev/zero | tr '\\0' x); sleep 600"
MEMORY_ENFORCED = (
    "JobAcctGatherType=jobacct_gather/linux",
    "JobAcctGatherParams=OverMemoryKill",
    "JobAcctGatherFrequency=1",
)


def seen(job):
    lines = (job.manifest.parent / "env").read_text().splitlines()
    return dict(line.split("=", 1) for line in lines if "=" in line)


def records(job):
    count = SubmissionFiles.latest(job.folder).number
    return [SubmissionFiles(job.folder, number).read() for number in range(1, count + 1)]


def imitate(slurm, command, script):
    """For what only a cluster with accounting says. The real command is "$0.real"."""
    file = slurm.folder / "bin" / command
    shutil.copy(file, f"{file}.real")
    file.write_text(f"#!/bin/sh\n{script}\n")


def test_the_launchs_variables_neither_hide_jobs_nor_mislead_them(
    slurm, launch, tmp_path, monkeypatch
):
    habits = {"SQUEUE_PARTITION": "urgent", "SQUEUE_FORMAT": "%u", "SBATCH_EXPORT": "NONE"}
    habits |= {"SBATCH_WAIT": "1", "SBATCH_ARRAY_INX": "1-2", "SBATCH_ACCOUNT": "climate"}
    outer = {"SLURM_JOB_ID": "77", "SLURM_ARRAY_JOB_ID": "76", "SLURM_MEM_PER_CPU": "9"}
    outer |= {"SLURM_NTASKS": "5", "SRUN_CPUS_PER_TASK": "9", "CUDA_VISIBLE_DEVICES": "7"}
    for name, value in (habits | outer | {"MINE": "kept"}).items():
        monkeypatch.setenv(name, value)
    job = order(tmp_path, f"{AWAIT_GO}; srun true && {{ {TELL}; }}", mem_mb=100)
    running = launch(job, settle_time=0)
    running.hear("is RUN")
    (tmp_path / "job/go").touch()
    assert running.failures() == {} and len(slurm.jobs()) == 1
    variables = seen(job)
    assert (variables["MINE"], variables["SLURM_JOB_ACCOUNT"]) == ("kept", "climate")
    assert variables["SLURM_JOB_ID"] == SubmissionFiles.latest(job.folder).started_as() == "1"
    assert variables.keys() & outer.keys() == {"SLURM_JOB_ID"}


@pytest.mark.parametrize(("name", "calls"), [("100%a 'of $HOME %j", 2), ("a\\b %j", 6)])
def test_arrays_fit_the_limit_and_hide_their_index(start_slurm, launch, tmp_path, name, calls):
    slurm = start_slurm("MaxArraySize=4")
    folder = tmp_path / name
    jobs = [order(folder, TELL, f"grid {n}", gpus=1) for n in range(6)]
    assert launch(*jobs, folder=folder).failures() == {}
    assert slurm.calls("sbatch") == calls
    for job in jobs:
        assert not any(name.startswith("SLURM_ARRAY") for name in seen(job))
        assert seen(job)["CUDA_VISIBLE_DEVICES"] in ("0", "1")
        assert SubmissionFiles.latest(job.folder).report.exists()


def test_endings_are_known_without_sacct_after_squeue_has_forgotten(start_slurm, launch, tmp_path):
    slurm = start_slurm("MinJobAge=2", *MEMORY_ENFORCED)
    (slurm.folder / "bin/sacct").unlink()
    # It answers the signal with success, as a program may that has saved its progress.
    wait = f"[ -e began ] && {{ {FINISH}; exit; }}; trap 'exit 0' TERM; touch began; sleep 600"
    jobs = {
        "late": order(tmp_path, wait, "late", minutes=5),
        "cancelled": order(tmp_path, wait, "cancelled"),
        "broken": order(tmp_path, "exit 3", "broken"),
        "large": order(
            tmp_path, f"[ -e began ] || {{ touch began; {HOARD}; }}; {FINISH}", "large", mem_mb=50
        ),
    }
    running = launch(*jobs.values())
    running.hear("is submitted", 4)
    imitate(slurm, "squeue", f'[ -e {tmp_path}/away ] && exit 1; exec "$0.real" "$@"')
    (tmp_path / "away").touch()
    wait_for(lambda: len(list(tmp_path.glob("*/began"))) == 3)
    slurm.use_up_time(records(jobs["late"])[0].job_id)
    slurm.run("scancel", records(jobs["cancelled"])[0].job_id)
    wait_for(lambda: not slurm.run("squeue.real", "-h", "--states=all"), "squeue to forget")
    (tmp_path / "away").unlink()
    failures = running.failures()
    assert failures.keys() == {"cancelled", "broken"}
    assert "was killed (CANCELLED" in failures["cancelled"]
    assert "failed (exit status 3)" in failures["broken"]
    assert records(jobs["late"])[0].ending == "walltime"
    assert [each.mem_mb for each in records(jobs["large"])] == [None, 100]


def test_a_kill_for_memory_is_not_taken_for_scancel(start_slurm, launch, tmp_path):
    start_slurm(*MEMORY_ENFORCED)
    job = order(tmp_path, HOARD, mem_mb=20)
    assert "ran out of memory with 40 MB" in launch(job, max_mem="40MB").failures()["job"]


def test_more_memory_than_a_node_has_is_mended_by_a_lower_cap(start_slurm, launch, tmp_path):
    start_slurm(*MEMORY_ENFORCED, mem_mb=70)
    job = order(tmp_path, f"[ -e go ] || {{ {HOARD}; }}; {FINISH}", mem_mb=40)
    assert "It asked for 80 MB after a kill for memory" in launch(job).failures()["job"]
    (tmp_path / "job/go").touch()
    assert launch(job, max_mem="60MB").failures() == {}
    assert records(job)[-1].mem_mb == 60


def test_a_pending_element_that_is_cancelled_stays_so(slurm, launch, tmp_path):
    slurm.hold()
    jobs = [order(tmp_path, name=f"grid {n}") for n in range(3)]
    imitate(slurm, "sbatch", '"$0.real" "$@" && scancel 1_2')  # Before squeue has ever shown it.
    running = launch(*jobs)
    running.hear("is submitted", 3)
    slurm.release()
    [(name, failure)] = running.failures().items()
    assert name == "grid 1" and "was killed" in failure


def test_a_requeued_job_is_known_to_pend(slurm, launch, tmp_path):
    job = order(tmp_path, "touch began; sleep 600")
    running = launch(job)
    running.hear("is RUN")
    wait_for((tmp_path / "job/began").exists)
    slurm.hold()
    slurm.requeue("1")
    running.hear("is PEND")
    assert SubmissionFiles.latest(job.folder).exit_status() == 143
    wait_for(lambda: last_known(job.folder).state == "PEND", "its record", 10)
    assert last_known(job.folder).is_in_queue


def test_the_default_profile_points_to_this_one(slurm):
    with pytest.raises(FirnlineError, match="has Slurm: use `--profile slurm`"):
        system_named("lsf").client(60)


def test_sacct_is_asked_about_a_job_that_left_no_trace(slurm, launch, tmp_path):
    slurm.hold()
    job = order(tmp_path)
    first = launch(job)
    first.hear("is submitted")
    name = records(job)[0].name
    imitate(slurm, "sacct", f"echo '1|DEADLINE|0:0|{name}'")
    imitate(slurm, "squeue", "echo 'JOBID|STATE|NAME'")
    assert "failed (DEADLINE)" in first.failures()["job"]


@pytest.mark.parametrize("is_queue_empty", [False, True])
def test_a_limit_on_submitted_jobs_is_waited_for_only_if_there_are_some(
    slurm, launch, tmp_path, is_queue_empty
):
    if not is_queue_empty:
        slurm.submit("true", "--hold")
    words = (
        "AssocMaxSubmitJobLimit\\nBatch job submission failed: Job violates accounting/QOS policy"
    )
    refuse = f'echo >> {tmp_path}/tries; printf "{words}" >&2; exit 1'
    imitate(slurm, "sbatch", f'[ -e {tmp_path}/room ] && exec "$0.real" "$@"; {refuse}')
    running = launch(order(tmp_path), settle_time=0)
    if is_queue_empty:
        assert "AssocMaxSubmitJobLimit" in running.failures()["job"]
    else:
        running.hear("waits, since sbatch said", 6)
        (tmp_path / "room").touch()
        assert running.failures() == {}


def test_a_job_that_can_never_start_is_explained(slurm, launch, tmp_path, monkeypatch):
    monkeypatch.setattr(waits, "LONG_SECONDS", 1.5)
    slurm.run("scontrol", "update", "PartitionName=main", "MaxTime=10")
    held = order(tmp_path, name="held", slurm={"extra_args": ["--hold"]})
    running = launch(order(tmp_path, minutes=60), held)
    running.hear("PartitionTimeLimit, so it cannot start with this `walltime`")
    running.hear("JobHeldUser, so `scontrol release 2` lets it start")


def test_jobs_that_are_over_count_as_killed_and_an_outage_does_not(start_slurm):
    slurm = start_slurm("MessageTimeout=4")
    over, waiting = slurm.submit("true", "--wait"), slurm.submit("true", "--hold", "--array=1-3")
    client = SYSTEM.client(20)
    assert client.kill([over, "999", "998_1", f"{waiting}_2"]) == {}
    assert [job.id for job in slurm.jobs("pending")] == [f"{waiting}_1", f"{waiting}_3"]
    with slurm.outage():
        assert client.kill([f"{waiting}_1"]).keys() == {f"{waiting}_1"}
        assert not client.learn_site()
