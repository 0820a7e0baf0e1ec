"""A real Slurm on this machine, in user, network, mount and pid namespaces of its own.

Its jobs see this machine's files, and no network but the cluster's loopback. The commands in
`environment` enter the cluster by themselves, so whatever calls them stays outside. A pid that a
job reports is the cluster's: signal it through `run("kill", ...)`.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.debian import Unavailable
from tests.slurm.packages import unpacked

COMMANDS = ("sbatch", "squeue", "scancel", "scontrol", "sinfo", "srun", "sacct")

# As root, the daemons would call setgroups, which a user namespace forbids.
_USER = "daemon"
_UNSHARE = (
    *("unshare", "--user", f"--map-user={_USER}", f"--map-group={_USER}", "--keep-caps"),
    *("--net", "--uts", "--pid", "--mount-proc", "--kill-child"),
)
_START_SECONDS = 120

_CONFIGURATION = """\
ClusterName=firnline
SlurmctldHost=login(127.0.0.1)
SlurmUser={user}
SlurmdUser={user}
PluginDir={plugins}
AuthType=auth/none
CredType=cred/none
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc

StateSaveLocation={folder}
SlurmctldLogFile={folder}/slurmctld.log
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdLogFile={folder}/%n.log
SlurmdPidFile={folder}/%n.pid
SlurmdSpoolDir={folder}/%n

# The nodes may claim more than this machine has.
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=1024
GresTypes=gpu
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE

# Short waits. A requeued job pends for cred_expire, which cannot be less than 5 seconds.
AuthInfo=cred_expire=5
KillWait=5
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0,bf_interval=1

{nodes}
PartitionName=main Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2 PreemptMode=OFF
"""

# Only inside the cluster is /etc/hosts the cluster's file.
_COMMAND = """\
#!/bin/sh
echo {name} >> {folder}/calls
export SLURM_CONF={folder}/slurm.conf
export LD_LIBRARY_PATH={libraries}${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}
[ /etc/hosts -ef {folder}/hosts ] && exec {program} "$@"
exec {enter} {program} "$@"
"""


@dataclass(frozen=True)
class Job:
    id: str
    state: str
    nodes: str
    start: str
    end: str
    """Both are local times, and forecasts or "N/A" until they have come."""
    name: str


class Cluster:
    """Use it in a `with` statement. It also ends if this process does, even by SIGKILL.

    The nodes are node1, node2 and so on. Jobs in the partition `urgent` requeue those in `main`.
    Only time limits are enforced, and there is no accounting. `settings` are more lines for
    slurm.conf, such as `MinJobAge=2`.
    """

    def __init__(
        self,
        settings: Sequence[str] = (),
        *,
        nodes: int = 3,
        cpus: int = 2,
        mem_mb: int = 8192,
        gpus: int = 2,
    ) -> None:
        self._root = unpacked()
        _require_namespaces()
        self.nodes = [f"node{number}" for number in range(1, nodes + 1)]
        self._plugins = next(self._root.glob("usr/lib/*/slurm-wlm"))
        self._libraries = os.pathsep.join(map(str, [self._plugins, *self._root.glob("**/*-gnu*")]))
        # Not under TMPDIR, since it holds sockets, whose paths must be short.
        self.folder = Path(tempfile.mkdtemp(prefix="firnline-slurm-", dir="/tmp"))
        self.environment = {"PATH": f"{self.folder}/bin{os.pathsep}{os.environ['PATH']}"}
        self._configure(settings, cpus, mem_mb, gpus)
        self._process = self._start()
        try:
            self._write_commands()
            self._await_nodes()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._process.communicate()
        shutil.rmtree(self.folder, ignore_errors=True)

    def run(self, *command: object, script: str = "") -> str:
        """What a command prints, when it is run among the cluster's processes."""
        namespaces = f"/proc/{self._process.pid}/ns"
        inside = (f"--mount={namespaces}/mnt", f"--pid={namespaces}/pid_for_children", "--wd=.")
        done = subprocess.run(
            [*self._enter(), *inside, *map(str, command)],
            input=script,
            env=without_slurm_variables() | self.environment,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, f"{command}: {done.stdout}{done.stderr}"
        return done.stdout

    def submit(self, script: str, *options: str) -> str:
        """The id of a new job that runs these shell lines."""
        command = ("sbatch", "--parsable", "--output=/dev/null", "--chdir=/", *options)
        return self.run(*command, script=f"#!/bin/sh\n{script}\n").strip()

    def jobs(self, states: str = "all") -> list[Job]:
        """Those that Slurm remembers, with each element of an array by itself."""
        columns = "--format=%i|%T|%N|%S|%e|%j"
        listed = self.run("squeue", "-hr", f"--states={states}", "--sort=i", columns)
        return [Job(*line.split("|", 5)) for line in listed.splitlines()]

    def calls(self, command: str) -> int:
        """How often it has been called, by anyone."""
        return (self.folder / "calls").read_text().split().count(command)

    def hold(self) -> None:
        """Jobs are still taken, but none starts until `release`."""
        self.run("scontrol", "update", "PartitionName=main", "State=DOWN")

    def release(self) -> None:
        self.run("scontrol", "update", "PartitionName=main", "State=UP")

    def requeue(self, job: str) -> None:
        self.run("scontrol", "requeue", job)

    def preempt(self, node: str, seconds: float = 0) -> str:
        """Take a whole node for so long with an urgent job, whose id is returned."""
        options = ("--partition=urgent", f"--nodelist={node}", "--exclusive", "--job-name=urgent")
        return self.submit(f"sleep {seconds}", *options)

    def fail(self, node: str) -> None:
        """Take a node down, which ends its jobs, and bring it back."""
        self.run("scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=test")
        self.run("scontrol", "update", f"NodeName={node}", "State=RESUME")

    def use_up_time(self, job: str) -> None:
        """Slurm looks at time limits every 30 seconds, so the job ends within that long."""
        self.run("scontrol", "update", f"JobId={job}", "EndTime=now+1")

    @contextmanager
    def outage(self) -> Iterator[None]:
        """Commands time out meanwhile, and yet what they asked for is done afterwards."""
        pid = (self.folder / "slurmctld.pid").read_text().strip()
        self.run("sh", "-c", f"kill -STOP {pid}")
        try:
            yield
        finally:
            self.run("sh", "-c", f"kill -CONT {pid}")

    def _configure(self, settings: Sequence[str], cpus: int, mem_mb: int, gpus: int) -> None:
        hosts, nodes = ["127.0.0.1 localhost login"], []
        for number, node in enumerate(self.nodes, 1):
            address = f"127.0.1.{number}"
            hosts.append(f"{address} {node}")
            nodes.append(
                f"NodeName={node} NodeAddr={address} Port={6900 + number} CPUs={cpus} "
                f"RealMemory={mem_mb} Gres=gpu:{gpus}"
            )
        text = _CONFIGURATION.format(
            user=_USER, plugins=self._plugins, folder=self.folder, nodes="\n".join(nodes)
        )
        (self.folder / "slurm.conf").write_text("\n".join([text, *settings, ""]))
        (self.folder / "hosts").write_text("\n".join([*hosts, ""]))
        for number in range(gpus):
            (self.folder / f"gpu{number}").symlink_to(os.devnull)
        (self.folder / "gres.conf").write_text(f"Name=gpu File={self.folder}/gpu[0-{gpus - 1}]\n")

    def _start(self) -> subprocess.Popen[bytes]:
        tools = [os.environ["PATH"], "/usr/sbin", "/sbin", *map(str, self._root.glob("**/*bin"))]
        environment = {
            "PATH": os.pathsep.join(tools),
            "SLURM_CONF": str(self.folder / "slurm.conf"),
            "LD_LIBRARY_PATH": self._libraries,
        }
        first = (sys.executable, "-I", Path(__file__).with_name("daemons.py"))
        with (self.folder / "start.log").open("wb") as log:
            return subprocess.Popen(
                [*_UNSHARE, *first, self.folder, self._root / "usr/sbin", *self.nodes],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=environment,
                cwd="/",
                start_new_session=True,  # Ctrl-C is for the owner, which may still need Slurm.
            )

    def _enter(self) -> list[str]:
        target = f"--target={self._process.pid}"
        return ["nsenter", target, "--user", "--preserve-credentials", "--net", "--uts"]

    def _write_commands(self) -> None:
        (self.folder / "bin").mkdir()
        for name in COMMANDS:
            text = _COMMAND.format(
                name=name,
                folder=self.folder,
                libraries=shlex.quote(self._libraries),
                enter=shlex.join(self._enter()),
                program=shlex.quote(str(self._root / "usr/bin" / name)),
            )
            (self.folder / "bin" / name).write_text(text)
            (self.folder / "bin" / name).chmod(0o755)

    def _await_nodes(self) -> None:
        assert self._process.stdout
        deadline = time.monotonic() + _START_SECONDS
        has_started = self._process.stdout.readline() == b"started\n"
        while has_started and time.monotonic() < deadline:
            states = self.run("sinfo", "-hN", "--partition=main", "-o", "%t").split()
            if states == ["idle"] * len(self.nodes):
                return
            time.sleep(0.05)
        logs = "\n".join(log.read_text()[-2000:] for log in self.folder.glob("*.log"))
        raise RuntimeError(f"Slurm did not start:\n{logs}")


def without_slurm_variables() -> dict[str, str]:
    """This process's environment, which may be that of a job on another cluster."""
    prefixes = ("SLURM", "SBATCH_", "SRUN_", "SQUEUE_", "SINFO_")
    return {name: value for name, value in os.environ.items() if not name.startswith(prefixes)}


def _require_namespaces() -> None:
    if not all(map(shutil.which, ("unshare", "nsenter", "setpriv"))):
        raise Unavailable("Slurm's namespaces need unshare, nsenter and setpriv from util-linux")
    tried = subprocess.run([*_UNSHARE, "true"], capture_output=True, text=True)
    if tried.returncode:
        raise Unavailable(f"Slurm needs namespaces, which this user may not make: {tried.stderr}")
