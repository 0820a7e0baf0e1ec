"""The hosts, CPUs and GPUs that a job may use."""

import socket
from dataclasses import dataclass

from firnline.compute.batch.systems import batch_system
from firnline.core.records.models import Request


@dataclass(frozen=True)
class Allocation:
    hosts: dict[str, int]
    """CPUs by host name, this host first."""
    gpus: int = 0
    """Per host."""
    has_peers: bool = False
    """Whether other jobs of the same run may come and go."""

    @property
    def host(self) -> str:
        return next(iter(self.hosts))

    @property
    def cpus(self) -> int:
        """On this host."""
        return next(iter(self.hosts.values()))

    @classmethod
    def local(cls, cpus: int, gpus: int = 0) -> "Allocation":
        return cls({socket.gethostname(): cpus}, gpus)


def granted(request: Request, threads: int | None) -> Allocation:
    """What the batch system granted or, in a local run, the request within `--cores`."""
    grant = batch_system().grant()
    if grant is None:
        return Allocation.local(min(request.cpus, threads or request.cpus), request.gpus)
    hosts = grant.hosts or {socket.gethostname(): request.cpus}
    return Allocation(hosts, request.gpus, has_peers=request.jobs > 1)
