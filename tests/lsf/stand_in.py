"""An LSF for tests: real executables that run real processes, with faults on demand."""

import json
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

from firnline.compute.lsf import parameters
from tests.campaigns import wait_for
from tests.lsf.state import DEFAULTS, FINISHED, VARIABLE, Store, processes, send
from tests.lsf.submission import read_request

COMMANDS = ("bsub", "bjobs", "bkill", "bhist", "bparams", "blaunch")
PERSONALITIES = {
    "plain": {},
    "per task": {"per_task": True, "unit": "MB", "cgroups": True},
    "strict esub": {"esub": ["memory", "name", "project"], "unit": "MB", "prefix": "lab."},
    "no arrays": {"esub": ["no arrays"]},
    "local flock": {"local_locks": ["flock"]},
    "local locks": {"local_locks": ["flock", "fcntl"]},
}
"""Sites as they are found, for `set`."""
_EXECUTABLE = """#!{python} -SE
import sys
sys.path.insert(0, {source!r})
sys.pycache_prefix = {cache!r}
from commands import main
sys.exit(main({command!r}, sys.argv[1:]))
"""


class StandIn:
    """Commands reach it through `environment`. `state.DEFAULTS` lists what `set` can change."""

    def __init__(self, folder: Path):
        self.folder = folder
        for name in ("bin", "jobs", "spool"):
            (folder / name).mkdir(parents=True)
        (folder / "calls").touch()
        Store(folder).write("site", DEFAULTS)
        self.set()
        for command in COMMANDS:
            executable = folder / "bin" / command
            executable.write_text(
                _EXECUTABLE.format(
                    python=os.path.realpath(sys.executable),
                    source=str(Path(__file__).parent),
                    cache=str(folder.parent.parent / "lsf-bytecode"),
                    command=command,
                )
            )
            executable.chmod(0o755)

    @property
    def environment(self):
        return {
            VARIABLE: str(self.folder),
            "LSF_ENVDIR": str(self.folder),
            "PATH": f"{self.folder / 'bin'}{os.pathsep}{os.environ['PATH']}",
        }

    def set(self, **changes):
        assert set(changes) <= set(DEFAULTS)
        with Store(self.folder) as store:
            store.write("site", site := store.site() | changes)
            unit = f"LSF_UNIT_FOR_LIMITS={site['unit']}\n" if site["unit"] else ""
            cgroups = 'LSB_RESOURCE_ENFORCE="cpu memory"\n' * site["cgroups"]
            (self.folder / "lsf.conf").write_text(f"# LSF_UNIT_FOR_LIMITS=TB\n{unit}{cgroups}")
            parameters._settings_in.cache_clear()
            store.dispatch()

    def site(self):
        return Store(self.folder).site()

    def hold(self):
        self.set(hold=True)

    def release(self):
        self.set(hold=False)

    def start(self, job):
        """Let one held job run."""
        with Store(self.folder) as store:
            store.start(job["serial"])

    def fault(self, command, *faults):
        """What befalls the next calls: `fail`, `hang` or `say:TEXT`; for bjobs also `truncate`;
        for bsub also `accept-then-hang`, `accept-then-fail`, and `skip` (DONE without running)."""
        with Store(self.folder) as store:
            site = store.site()
            site["faults"].setdefault(command, []).extend(faults)
            store.write("site", site)

    def change(self, job, **changes):
        """`shown` is the state that bjobs shows. `forgotten` hides a job from it, and `no_history`
        from bhist. With `requeue`, a job that ends is pending again."""
        with Store(self.folder) as store:
            store.update(job["serial"], **changes)

    def end(self, job, reason):
        """End a job as LSF does for a TERM_ reason, or with `crash` as a failing host does."""
        with Store(self.folder) as store:
            store.end(job["serial"], reason)

    def jobs(self, *states):
        return [job for job in Store(self.folder).jobs() if not states or job["state"] in states]

    def calls(self, command):
        lines = (self.folder / "calls").read_text().split("\n")[:-1]
        return [arguments for name, arguments, _ in map(json.loads, lines) if name == command]

    def wait_for_jobs(self, count, *states):
        wait_for(lambda: len(self.jobs(*states)) >= count, f"{count} jobs in {states or 'LSF'}")
        return self.jobs(*states)

    def wait_for_polls(self, count):
        target = len(self.calls("bjobs")) + count
        wait_for(lambda: len(self.calls("bjobs")) >= target, f"{count} more calls of bjobs")

    def wait_until_idle(self):
        wait_for(lambda: all(job["state"] in FINISHED for job in self.jobs()), "all jobs to end")

    def add_stranger(self):
        """A pending job that is none of Firnline's, under the next id."""
        with Store(self.folder) as store:
            job = read_request(["-J", "stranger", "true"], store.site())
            store.add(job | {"state": "PSUSP"})

    def lose_host(self, job):
        """Kill what blaunch started for a job."""
        send(self.jobs()[job["serial"]]["sessions"][1:], signal.SIGKILL)

    def processes(self, job=None):
        """What is alive of a job or of all. The stand-in ends nothing that a job leaves behind."""
        return list(processes(job["sessions"] if job else self._sessions()))

    def _sessions(self):
        """A session's id may have gone to a stranger since its job ended."""
        sessions = {session for job in self.jobs() for session in job["sessions"]}
        mark, ours = os.fsencode(f"{VARIABLE}={self.folder}\0"), set()
        for pid in processes(sessions):
            with suppress(OSError):
                if mark in Path(f"/proc/{pid}/environ").read_bytes():
                    ours.add(os.getsid(pid))
        return ours

    def close(self):
        self.hold()
        for job in self.jobs("RUN"):
            self.change(job, reason="crash", requeue=False)
        wait_for(lambda: not self.jobs("RUN"), "the stand-in's jobs to end")
        send(self._sessions(), signal.SIGKILL)
        assert not (log := self.folder / "supervisors.log").exists() or not log.read_text()
