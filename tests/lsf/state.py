"""What the stand-in's commands share: a folder of JSON files under one lock.

The commands start thousands of times, so they import little.
"""

import fcntl
import json
import os
import sys
import time

VARIABLE = "LSF_STAND_IN"
FINISHED = ("DONE", "EXIT")

DEFAULTS = {
    "hold": False,  # Jobs stay pending.
    "slots": 4,  # How many jobs run at once.
    "queues": ["normal", "long", "gpu"],
    "hosts": ["127.0.0.1", "127.0.0.2", "127.0.0.3"],
    "silent_hosts": [],  # blaunch hangs for these.
    "max_tasks": 64,
    "unit": None,  # LSF_UNIT_FOR_LIMITS
    "per_task": False,  # RESOURCE_RESERVE_PER_TASK
    "cgroups": False,  # LSB_RESOURCE_ENFORCE="memory"
    "max_array": 1000,  # MAX_JOB_ARRAY_SIZE
    "esub": [],  # What the site's hook insists on: see submission.esub.
    "prefix": "",  # The hook puts this before each name.
    "local_locks": [],  # On compute nodes these do nothing: flock, fcntl.
    "nodes_submit": True,  # Whether compute nodes may call bsub.
    "remote_gpus": "own",  # How blaunch's tasks learn of theirs. Or "tasks", or "not".
    "minute": 60.0,  # Seconds in a minute of -W.
    "kill_interval": 10.0,  # Seconds between the signals that end a job.
    "pending_limit": None,
    "noise": False,
    "down": False,  # True: every command fails. "hang": they retry for ever.
    "faults": {},  # By command, what happens to its next calls.
    "lag": 0,  # How many queries overlook a new job.
    "reports": True,  # Whether the output file gets LSF's report.
    "next_id": 101,
}


class Store:
    def __init__(self, folder=None):
        self.folder = str(folder or os.environ[VARIABLE])

    def __enter__(self):
        self._lock = os.open(f"{self.folder}/lock", os.O_RDWR | os.O_CREAT)
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        return self

    def __exit__(self, *error):
        os.close(self._lock)

    def read(self, name):
        try:
            with open(f"{self.folder}/{name}.json") as file:
                return json.load(file)
        except FileNotFoundError:
            return None

    def write(self, name, value):
        scratch = f"{self.folder}/scratch-{os.getpid()}"
        with open(scratch, "w") as file:
            file.write(json.dumps(value))
        os.replace(scratch, f"{self.folder}/{name}.json")

    def site(self):
        return self.read("site")

    def job(self, serial):
        return self.read(f"jobs/{serial}")

    def environment(self, job):
        return self.read(f"spool/{job['first']}")

    def count(self):
        return len(os.listdir(f"{self.folder}/jobs"))

    def jobs(self):
        """Every job ever submitted, oldest first. Ids may repeat; serial numbers do not."""
        return [self.job(serial) for serial in range(self.count())]

    def add(self, request):
        """A job, or one for each index of an array. Returns the last."""
        site, first = self.site(), self.count()
        # First, since bsub may be killed along with the job that calls it.
        self.write("site", site | {"next_id": site["next_id"] + 1})
        # Apart, because it is large and bjobs reads every job.
        self.write(f"spool/{first}", request.pop("environment"))
        for serial, index in enumerate(request.pop("indices"), first):
            job = dict.fromkeys(("reason", "exit", "shown", "requeue", "forgotten", "no_history"))
            job |= {"serial": serial, "first": first, "index": index, "lag": site["lag"]}
            job |= {"sessions": [], "submitted": time.time()} | request
            suffix = f"[{index}]" if index else ""
            job |= {"array": str(site["next_id"]), "name": job["name"] + suffix}
            job["id"] = job["array"] + suffix
            if job["output"]:
                job["output"] = job["output"].replace("%J", job["array"]).replace("%I", str(index))
            self.write(f"jobs/{serial}", job)
        return job

    def update(self, serial, **changes):
        job = self.job(serial) | changes
        self.write(f"jobs/{serial}", job)
        return job

    def note_call(self, command, arguments):
        with open(f"{self.folder}/calls", "a") as file:
            file.write(json.dumps([command, arguments, time.time()]) + "\n")

    def dispatch(self):
        """Start pending jobs while there are slots. The caller holds the lock."""
        site = self.site()
        if site["hold"]:
            return
        jobs = self.jobs()
        free = site["slots"] - sum(job["state"] == "RUN" for job in jobs)
        live = {job["id"] for job in jobs if job["state"] not in FINISHED}
        ready = [job for job in jobs if job["state"] == "PEND" and job["after"] not in live]
        ready = [job for job in ready if not job["begin"]]
        for job in ready[: max(free, 0)]:
            self.start(job["serial"])

    def start(self, serial):
        import subprocess

        self.update(serial, state="RUN", started=time.time())
        with open(f"{self.folder}/supervisors.log", "a") as log:
            subprocess.Popen(
                [sys.executable, "-BSE", f"{os.path.dirname(__file__)}/supervisor.py", str(serial)],
                env={VARIABLE: self.folder},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd="/",
                start_new_session=True,
            )

    def end(self, serial, reason):
        """Have a job ended for `reason`, such as TERM_OWNER. The caller holds the lock."""
        if self.job(serial)["state"] == "RUN":
            self.update(serial, reason=reason)
        elif self.job(serial)["state"] not in FINISHED:
            self.update(serial, reason=reason, state="EXIT", ended=time.time())


def gpus_on(host, job):
    first = 0 if host == job["hosts"][0][0] else 4
    return ",".join(str(first + n) for n in range(job["gpus"]))


def processes(sessions):
    """The id and resident kilobytes of each live process in these sessions."""
    found = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{pid}/stat") as file:
                fields = file.read().rpartition(")")[2].split()
        except OSError:
            continue
        if fields and int(fields[3]) in sessions and fields[0] != "Z":
            found[int(pid)] = int(fields[21]) * os.sysconf("SC_PAGE_SIZE") // 1024
    return found


def send(sessions, number):
    """Signal every process of a job, as LSF does."""
    for pid in processes(sessions):
        try:  # noqa: SIM105
            os.kill(pid, number)
        except ProcessLookupError:
            pass
