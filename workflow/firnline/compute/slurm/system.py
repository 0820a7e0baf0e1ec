"""Slurm as a batch system."""

import os
import re
import shutil
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from firnline.compute.batch.answers import Account
from firnline.compute.batch.submission import Ending
from firnline.compute.batch.system import BatchSystem, Commands
from firnline.compute.slurm import memory, reasons
from firnline.compute.slurm.srun import srun_function
from firnline.core.errors import FirnlineError
from firnline.core.records.models import Request

if TYPE_CHECKING:
    from firnline.compute.batch.directives import Directives
    from firnline.compute.slurm.client import SlurmClient
    from firnline.compute.slurm.site import SlurmSite

_ID_VARIABLE = "FIRNLINE_SLURM_ID"
_SHORTEST_CONTROLLER_MINUTES = 30
# A call runs on one node. Its srun or torchrun must not start a copy on each of the job's.
_ONE_NODE = ("SLURM_JOB_NUM_NODES=1", "SLURM_NNODES=1")


class Slurm(BatchSystem):
    name = "Slurm"
    profile = "slurm"
    commands = Commands("sbatch", "squeue", "scancel", "sacct", "scontrol", "srun")
    queue_setting = "partition"
    index_pattern = "%a"
    id_code = '"${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}"'
    index_code = '"$SLURM_ARRAY_TASK_ID"'
    held = ("--hold",)
    pending_lasts = float("inf")  # scancel leaves no record of an element that has not started.
    lists_at_once = True
    waiting_states = ("PEND", "REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT")
    cures = reasons.CURES
    submission_folder = ("SLURM_SUBMIT_DIR",)

    def site_model(self) -> "type[SlurmSite]":
        from firnline.compute.slurm.site import SlurmSite

        return SlurmSite

    def client(self, timeout: float) -> "SlurmClient":
        from firnline.compute.slurm.client import SlurmClient

        return SlurmClient(self, timeout)

    def naming(self, name: str, report: str, size: int | None = None) -> list[str]:
        array = [f"--array=1-{size}"] if size else []
        return ["-J", name, "-o", report, *array]

    def arguments(self, request: Request, site: "SlurmSite") -> list[str]:
        from firnline.compute.slurm.request import resource_arguments

        return resource_arguments(request, site)

    def controller_arguments(self, request: Request) -> list[str]:
        # By default Slurm takes a job that is too long for its partition, and never starts it.
        shortest = min(request.minutes or 0, _SHORTEST_CONTROLLER_MINUTES)
        return [f"--time-min={shortest}"] if shortest else []

    def after(self, job_id: str) -> list[str]:
        return [f"--dependency=afterany:{job_id}"]

    def element_id(self, job_id: str, index: int) -> str:
        return f"{job_id}_{index}"

    def read_directives(self, script: str, site: "SlurmSite") -> "Directives":
        from firnline.compute.slurm.directives import read_directives

        return read_directives(script, site)

    def read_report(self, text: str) -> Account | None:
        return reasons.read_report(text)

    def ending_of(self, reason: str) -> Ending | None:
        return reasons.ENDINGS.get(reason)

    def first_lines(self, request: Request) -> list[str]:
        lines = [
            f'export {_ID_VARIABLE}="$id"',
            # Programs take a seed from the index, but a job's place in our array is an accident.
            'unset "${!SLURM_ARRAY_@}"',
            "export SLURM_OVERLAP=1",  # Or the srun of one trial would wait for that of another.
        ]
        return [*lines, f"export {' '.join(_ONE_NODE)}"] if request.nodes > 1 else lines

    def call_code(self, scripts: Iterable[str]) -> str:
        return srun_function(self.name_variable in os.environ, scripts)

    def is_out_of_memory(self) -> bool:
        return self.name_variable in os.environ and memory.has_lost_a_process()

    def job_id(self) -> str | None:
        if self.name_variable in os.environ and _ID_VARIABLE in os.environ:
            return os.environ[_ID_VARIABLE]
        return os.environ.get("SLURM_JOB_ID")

    def hosts(self) -> dict[str, int]:
        nodes = expand_nodes(os.environ.get("SLURM_JOB_NODELIST", ""))
        nodes.sort(key=lambda node: node != os.environ.get("SLURMD_NODENAME"))
        # Where nodes are not shared a job gets more CPUs, but its memory is for those it asked for.
        cpus = os.environ.get("SLURM_CPUS_PER_TASK")
        return dict.fromkeys(nodes, int(cpus)) if cpus else {}

    def on_host(self, host: str, command: Sequence[str]) -> list[str]:
        if not shutil.which("srun"):
            raise FirnlineError("A job on several hosts needs Slurm's srun. Use `nodes: 1`.")
        place = ["--nodes=1", "--ntasks=1", f"--nodelist={host}", "--overlap"]
        # In some releases srun gives a task one CPU, whatever the job asked for.
        cpus = [f"--cpus-per-task={self.hosts()[host]}", "--cpu-bind=none"]
        as_on_first_host = ["env", "-u", "SLURM_NTASKS", "-u", "SLURM_NPROCS", *_ONE_NODE]
        return ["srun", *place, *cpus, "--mpi=none", "--export=ALL", *as_on_first_host, *command]

    def gpu_lines(self, host: str) -> str:
        return ""  # srun sets the variables.

    def sets_per_host(self, variable: str) -> bool:
        return bool(re.match(r"SLURMD?_|SRUN_|GPU_DEVICE_ORDINAL$|ZE_AFFINITY_MASK$", variable))


def expand_nodes(text: str) -> list[str]:
    """From a list such as `gpu[08-10,15],rack[1-2]n[1-2]`."""
    nodes = []
    for pattern in re.findall(r"(?:[^,\[]|\[[^\]]*\])+", text):
        if not (match := re.fullmatch(r"(.*?)\[(.*?)\](.*)", pattern)):
            nodes.append(pattern)
            continue
        before, ranges, after = match.groups()
        for first, last in re.findall(r"(\d+)(?:-(\d+))?", ranges):
            for number in range(int(first), int(last or first) + 1):
                nodes += expand_nodes(f"{before}{number:0{len(first)}}{after}")
    return nodes


SYSTEM = Slurm()
