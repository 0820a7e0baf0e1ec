"""The hosts, CPUs and GPUs that a job may use."""

import os
import socket
from dataclasses import dataclass

from firnline.jobs.spec import LSF_NAME_VARIABLE
from firnline.records.models import Request


@dataclass(frozen=True)
class Allocation:
    hosts: dict[str, int]
    """CPUs by host name, this host first."""
    gpus: int = 0
    """Per host."""

    @property
    def cpus(self) -> int:
        """On this host."""
        return next(iter(self.hosts.values()))

    @classmethod
    def local(cls, cpus: int, gpus: int = 0) -> "Allocation":
        return cls({socket.gethostname(): cpus}, gpus)


def granted(request: Request, threads: int | None) -> Allocation:
    """What LSF granted or, in a local run, the request within Snakemake's `--cores`."""
    if LSF_NAME_VARIABLE not in os.environ:
        return Allocation.local(min(request.cpus, threads or request.cpus), request.gpus)
    words = os.environ.get("LSB_MCPU_HOSTS", "").split()
    hosts: dict[str, int] = {}
    for host, count in zip(words[::2], words[1::2], strict=True):
        hosts[host] = hosts.get(host, 0) + int(count)
    return (
        Allocation(hosts, request.gpus) if hosts else Allocation.local(request.cpus, request.gpus)
    )
