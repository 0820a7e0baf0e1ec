"""The hosts of other jobs in this job's Ray: how one joins, and how the leader knows it is there.

A batch system ends a job by signalling all its processes, and a trainer may take that as a cue to
fail, or to return early. So the leader believes what a peer's worker says only if the peer still
answers afterwards. A peer answers with its name until it is signalled or runs out of memory. It
reads nothing.
"""

import json
import os
import select
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from firnline.compute.batch.systems import batch_system
from firnline.compute.batch.team import Invitation
from firnline.compute.cluster import hosts
from firnline.compute.cluster.allocation import Allocation
from firnline.compute.cluster.ray_session import TOKEN_VARIABLE, joined_node, require_daemons
from firnline.compute.cluster.slots import RESERVED_CPU
from firnline.core.processes import signals

_PORT = "firnline-peer-port"
_LEAVE_SECONDS = 10
_SUSPENDED_SECONDS = 30


@dataclass(frozen=True)
class Peer:
    node: str
    """Ray's id of it."""
    address: tuple[str, int]
    allocation: Allocation = field(compare=False)

    def ask_name(self, seconds: float) -> str | None:
        """That of its submission. Empty if it has ended, and None while it is silent."""
        try:
            with socket.create_connection(self.address, seconds) as connection:
                answer = connection.makefile("rb").read(1000).decode(errors="replace")
        except TimeoutError:  # It may be busy, or suspended.
            return None
        except OSError:
            return ""
        node, _, name = answer.partition(" ")
        return name if node == self.node else ""


def live_peers() -> list[Peer]:
    """As far as Ray knows."""
    import ray

    return [_peer(node) for node in ray.nodes() if node["Alive"] and _PORT in node["Labels"]]


def _peer(node: dict[str, Any]) -> Peer:
    cpus, gpus = int(node["Resources"]["CPU"]), int(node["Resources"].get("GPU", 0))
    address = node["NodeManagerAddress"], int(node["Labels"][_PORT])
    return Peer(node["NodeID"], address, Allocation({node["NodeManagerHostname"]: cpus}, gpus))


@contextmanager
def joining(
    invitation: Invitation, allocation: Allocation, name: str
) -> Iterator[subprocess.Popen[bytes]]:
    """Lend this host to the leader for as long as the block, or the process that it gives, lasts.

    It takes a process of its own, since Ray keeps the first token that a process reads, and the
    next leader has another.
    """
    leader, _, port = invitation.address.rpartition(":")
    socket.create_connection((leader, int(port)), _LEAVE_SECONDS).close()  # Ray tries for minutes.
    settings = {
        "gcs_address": invitation.address,
        "node_ip_address": hosts.addresses([allocation.host, leader])[allocation.host],
        "num_cpus": allocation.cpus,
        "num_gpus": allocation.gpus,
        "resources": {RESERVED_CPU: allocation.cpus},
        "object_store_memory": invitation.store_bytes,
    }
    serve = f"from {__name__} import serve_leader; serve_leader()"
    process = subprocess.Popen(
        [sys.executable, "-BP", "-c", serve, json.dumps(settings), name],
        stdin=subprocess.PIPE,
        env=os.environ | {TOKEN_VARIABLE: invitation.token},
    )
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.communicate(timeout=_LEAVE_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            process.communicate()


def serve_leader() -> None:
    """The process of `joining`. Its input ends if its parent is killed."""
    signals.catch_termination()
    settings, name = json.loads(sys.argv[1]), sys.argv[2]
    server = socket.create_server((settings["node_ip_address"], 0))
    labels = {_PORT: str(server.getsockname()[1])}
    with suppress(signals.Terminated), joined_node(settings | {"labels": labels}) as node, server:
        while True:
            before = time.monotonic()
            ready, _, _ = select.select([sys.stdin, server], [], [], 0.5)
            # After a suspension its calls may be under way elsewhere, in the same working folders.
            if sys.stdin in ready or time.monotonic() - before > _SUSPENDED_SECONDS:
                return
            signals.raise_if_terminated()
            if batch_system().is_out_of_memory():
                return
            require_daemons(node)
            if ready:
                with suppress(OSError), server.accept()[0] as connection:
                    connection.sendall(f"{node.node_id} {name}".encode())
