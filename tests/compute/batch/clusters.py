"""The LSF stand-in and real Slurm behind one face, so that the driver's tests run on both.

Commands go by their roles: submit, list, kill, history and parameters. A job is a dict with its
`id`, `name` and `state`, which is PEND, RUN, DONE, EXIT or the system's own word. One that runs
also has the time when it `started`.
"""

import os
import re
import shlex
import signal
import time
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from firnline.compute.batch.systems import system_named
from tests.campaigns import wait_for

ROLES = ("submit", "list", "kill", "history", "parameters")


class Either:
    def __init__(self, profile):
        self.system = system_named(profile)

    def command(self, role):
        return getattr(self.system.commands, role)

    def wait_for_jobs(self, count, *states):
        wait_for(lambda: len(self.jobs(*states)) >= count, f"{count} jobs in {states}")
        return self.jobs(*states)

    def wait_for_polls(self, count):
        target = len(self.calls("list")) + count
        wait_for(lambda: len(self.calls("list")) >= target, f"{count} more polls")

    def wait_until_idle(self):
        wait_for(lambda: all(job["state"] in ("DONE", "EXIT") for job in self.jobs()), "the end")

    def kill(self, job):
        """As its owner would."""
        assert self.system.client(60).kill([job["id"]]) == {}


class Lsf(Either):
    killed = "TERM_OWNER"
    _REASONS = {"crash": "crash", "walltime": "TERM_RUNLIMIT"}

    def __init__(self, stand_in):
        super().__init__("lsf")
        self.stand_in, self.environment = stand_in, stand_in.environment
        self.jobs, self.start = stand_in.jobs, stand_in.start
        self.hold, self.release = stand_in.hold, stand_in.release

    def calls(self, role):
        return self.stand_in.calls(self.command(role))

    def fault(self, role, *faults):
        self.stand_in.fault(self.command(role), *faults)

    def unmet(self, role):
        return len(self.stand_in.site()["faults"].get(self.command(role), []))

    def down(self, how=True):
        self.stand_in.set(down=how)

    def end(self, job, how):
        """`how` is crash, preempt, walltime or requeue."""
        self.stand_in.change(job, requeue=how == "requeue")
        self.stand_in.end(job, self._REASONS.get(how, "TERM_PREEMPT"))

    @contextmanager
    def odd_state(self, job, rng):
        self.stand_in.change(job, shown=rng.choice(["UNKWN", "SSUSP", "ZOMBI"]))
        yield
        self.stand_in.change(job, shown=None)

    @contextmanager
    def outage(self):
        self.down()
        yield
        self.down(False)

    def forget(self, rng):
        """Whether there was an ended job to forget."""
        ended = [job for job in self.jobs("DONE", "EXIT") if not job["forgotten"]]
        for job in ended:
            self.stand_in.change(job, forgotten=True, no_history=rng.random() < 0.5)
        return bool(ended)

    def stays(self):
        """When each job entered the queue and left it, with its name."""
        return [
            (job["submitted"], job.get("ended", time.time()), job["name"]) for job in self.jobs()
        ]


# Each file in faults/NAME holds what befalls one call. The words are Slurm's own.
_WRAPPER = """#!/bin/sh
folder={folder}
printf '%s\\n' "$*" >> "$folder/calls/{name}"
fault=
for file in "$folder"/faults/{name}/*; do
    [ -e "$file" ] && read -r fault < "$file" && rm "$file" 2> /dev/null && break
done
[ -s "$folder/down" ] && read -r fault < "$folder/down"
case $fault in
    "") exec {real} "$@" ;;
    say:*) echo "${{fault#say:}}" >&2; exit 1 ;;
    truncate) {real} "$@" | head -n 1 ;;
    accept-*) {real} "$@" > /dev/null ;;
esac
case $fault in *hang) exec sleep 600 ;; esac
echo "{name}: error: {failed}Socket timed out on send/recv operation" >&2
exit 1
"""
_STATES = {"PENDING": "PEND", "RUNNING": "RUN", "COMPLETED": "DONE"}
_STATES |= dict.fromkeys(("FAILED", "CANCELLED", "PREEMPTED", "NODE_FAIL", "TIMEOUT"), "EXIT")


class Slurm(Either):
    """The faults of commands come from wrappers around them. All else is Slurm's own doing."""

    killed = "CANCELLED"

    @staticmethod
    def settings(folder):
        """For its `Cluster`, which needs a node for each job that is to be pre-empted alone."""
        return ["JobCompType=jobcomp/filetxt", f"JobCompLoc={folder}/ended", "JobRequeue=0"]

    def __init__(self, cluster, folder):
        super().__init__("slurm")
        self.cluster, self._folder = cluster, folder
        self.hold, self.release, self.outage = cluster.hold, cluster.release, cluster.outage
        self.environment = {"PATH": f"{folder}/bin{os.pathsep}{cluster.environment['PATH']}"}
        for name in map(self.command, ROLES):
            for part in ("bin", "calls", f"faults/{name}"):
                (folder / part).mkdir(parents=True, exist_ok=True)
            (folder / "calls" / name).touch()
            text = _WRAPPER.format(
                folder=shlex.quote(str(folder)),
                name=name,
                real=cluster.folder / "bin" / name,
                failed="Batch job submission failed: " if name == "sbatch" else "",
            )
            (folder / "bin" / name).write_text(text)
            (folder / "bin" / name).chmod(0o755)

    def jobs(self, *states):
        jobs = [
            vars(job) | {"state": _STATES.get(job.state, job.state), "started": job.start}
            for job in self.cluster.jobs()
            if job.name != "urgent"
        ]
        jobs.sort(key=lambda job: [int(number) for number in job["id"].split("_")])
        return [job for job in jobs if not states or job["state"] in states]

    def start(self, job):
        """Let one held job run."""
        self.cluster.run("scontrol", "update", f"JobId={job['id']}", "Partition=urgent")

    def calls(self, role):
        text = (self._folder / "calls" / self.command(role)).read_text()
        return [line.split() for line in text.splitlines()]

    def fault(self, role, *faults):
        for fault in faults:
            (self._folder / "next").write_text(f"{fault or ''}\n")
            name = f"faults/{self.command(role)}/{time.time_ns()}"
            (self._folder / "next").rename(self._folder / name)

    def unmet(self, role):
        return len(os.listdir(self._folder / "faults" / self.command(role)))

    def down(self, how=True):
        (self._folder / "down").write_text({True: "fail\n", "hang": "hang\n", False: ""}[how])

    def end(self, job, how):
        """`walltime` takes up to half a minute to strike."""
        if how == "crash":
            for pid in self._processes(job):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        elif how == "preempt":
            self.cluster.preempt(job["nodes"])
        elif how == "walltime":
            self.cluster.use_up_time(job["id"])
        else:
            self.cluster.run("scontrol", "update", f"JobId={job['id']}", "Requeue=1")
            self.cluster.requeue(job["id"])

    def _processes(self, job):
        """Those of this cluster's job, the script first, by their ids outside the cluster."""
        number = self.cluster.run("squeue", "-hr", f"--jobs={job['id']}", "--format=%A").strip()
        marks = {f"SLURM_JOB_ID={number}", f"SLURM_CONF={self.cluster.folder}/slurm.conf"}
        for pid in sorted(int(name) for name in os.listdir("/proc") if name.isdecimal()):
            with suppress(OSError):
                variables = Path(f"/proc/{pid}/environ").read_text(errors="replace").split("\0")
                if marks.issubset(variables):
                    yield pid

    @contextmanager
    def odd_state(self, job, rng):
        self.cluster.run("scontrol", "suspend", job["id"])
        yield
        self.cluster.run("scontrol", "resume", job["id"])

    def forget(self, rng):
        """Slurm does that by itself, after MinJobAge."""
        return False

    def stays(self):
        """Of the jobs that have ended, to the second."""
        found = []
        for line in (self._folder / "ended").read_text().splitlines():
            job = dict(re.findall(r"(\w+)=(\S*)", line))
            times = (datetime.fromisoformat(job[n]).timestamp() for n in ("SubmitTime", "EndTime"))
            index = f"[{job['ArrayTaskId']}]" if "ArrayTaskId" in job else ""
            found.append((*times, job["Name"] + index))
        return found
