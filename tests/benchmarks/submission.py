"""Planning and submitting a 1,000-run grid: python -m tests.benchmarks.submission [ROUNDS]

The yardstick is a one-rule Snakefile with as many jobs, and the least executor that Snakemake's
plugin interface allows: one bsub per job, with nothing frozen or recorded. Both submit to the
stand-in, which holds every job. The clock runs from the command until the last job is in.
The two run side by side, so that they meet the same load.

With `slurm` in place of ROUNDS, it counts the calls of sbatch on a real Slurm that starts no job.
"""

import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from tests.campaigns import Campaign, wait_for
from tests.compute.lsf.launches import kill
from tests.lsf.stand_in import StandIn
from tests.lsf.state import Store
from tests.slurm.cluster import Cluster

RUNS, MOST_CALLS, TARGET = 1000, 5, 0.5
PACE = ("--seconds-between-status-checks", "2")

BARE_SNAKEFILE = f"""
    rule all:
        input: expand("out/{{n}}.txt", n=range({RUNS}))

    rule one:
        output: "out/{{n}}.txt"
        shell: "touch {{output}}"
"""
BARE_EXECUTOR = """
    import subprocess
    from snakemake_interface_executor_plugins.executors.base import SubmittedJobInfo
    from snakemake_interface_executor_plugins.executors.remote import RemoteExecutor
    from snakemake_interface_executor_plugins.settings import CommonSettings

    common_settings = CommonSettings(True, False, False, init_seconds_before_status_checks=2)

    class Executor(RemoteExecutor):
        def run_job(self, job):
            said = subprocess.check_output(["bsub"], input=job.shellcmd, text=True)
            self.report_job_submission(SubmittedJobInfo(job, said.split()[1].strip("<>")))

        async def check_active_jobs(self, jobs):
            if jobs:
                subprocess.check_output(["bjobs", *(job.external_jobid for job in jobs)])
            for job in jobs:
                yield job

        def cancel_jobs(self, jobs):
            pass
"""


def ours(folder):
    campaign = Campaign.create(folder)
    grid = {"params.n": list(range(RUNS))}
    campaign.configure(sweeps={"grid": {"trainer": "chain.py:train", "grid": grid}})
    return campaign, ("--profile", "lsf")


def bare(folder):
    campaign = Campaign(folder)
    campaign.write("Snakefile", BARE_SNAKEFILE)
    campaign.write("workflow/snakemake_executor_plugin_bare/__init__.py", BARE_EXECUTOR)
    # Snakemake's own brakes are off, as they are in our profile.
    brakes = ("--max-jobs-per-timespan", "100000/1s", "--scheduler", "greedy")
    return campaign, ("--executor", "bare", "--jobs", str(RUNS), *brakes)


def cpu(process):
    times = psutil.Process(process.pid).cpu_times()
    return f"CPU {sum(times[:2]):.1f} s, with its commands {sum(times[:4]):.1f} s"


def measure(side, folder):
    """Wall seconds, CPU time in words, and the number of calls of bsub."""
    lsf = StandIn(folder / "lsf")
    lsf.hold()
    campaign, arguments = side(folder / "campaign")
    start = time.monotonic()
    process = campaign.start(*arguments, *PACE, env=lsf.environment)
    try:
        wait_for(lambda: Store(lsf.folder).count() >= RUNS or process.poll() is not None, "", 1800)
        wall = time.monotonic() - start
        assert process.poll() is None, process.log.read_text()[-3000:]
        if side is ours:  # Its work is done only when it has recorded every id.
            [log] = campaign.path.glob(".snakemake/log/*.log")
            wait_for(lambda: log.read_text().count("is submitted") >= RUNS, "every job's id")
            wall = time.monotonic() - start
        return wall, cpu(process), len(lsf.calls("bsub"))
    finally:
        kill(process)


def on_slurm():
    with tempfile.TemporaryDirectory() as scratch, Cluster() as slurm:
        slurm.hold()
        campaign, _ = ours(Path(scratch))
        process = campaign.start("--profile", "slurm", *PACE, env=slurm.environment)

        def is_over():
            logs = campaign.path.glob(".snakemake/log/*.log")
            count = sum(log.read_text().count("is submitted") for log in logs)
            return count >= RUNS or process.poll() is not None

        try:
            wait_for(is_over, "every job's id", 1800)
            assert len(slurm.jobs("pending")) == RUNS, process.log.read_text()[-3000:]
            calls = slurm.calls("sbatch")
            print(f"Calls of sbatch: {calls}; target at most {MOST_CALLS}. {cpu(process)}")
        finally:
            kill(process)
    return int(calls > MOST_CALLS)


def main(rounds=3):
    ratios, calls = [], []
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor() as pool:
            sides = pool.map(measure, (bare, ours), (Path(scratch, name) for name in "ab"))
            (bare_wall, bare_cpu, _), (wall, own_cpu, count) = sides
        ratios.append(wall / bare_wall)
        calls.append(count)
        print(
            f"Firnline {wall:.1f} s ({own_cpu}), bare {bare_wall:.1f} s "
            f"({bare_cpu}): {ratios[-1]:.2f}x at load {os.getloadavg()[0]:.1f}",
            flush=True,
        )
    ratio = statistics.median(ratios)
    print(f"Median {ratio:.2f}x; target at most {TARGET}x. Calls of bsub: {calls}")
    return int(ratio > TARGET or max(calls) > MOST_CALLS)


if __name__ == "__main__":
    sys.exit(on_slurm() if sys.argv[1:] == ["slurm"] else main(*map(int, sys.argv[1:])))
