"""A port for each call, so that distributed programs on one host do not meet each other."""

import errno
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager

# Above Ray's workers, and below both PyTorch's default and the ports that Linux hands out.
_PORTS = range(20000, 29400)


@contextmanager
def own_port() -> Iterator[None]:
    """Name a free port in the environment. `torchrun` reads the second variable."""
    first = os.getpid() % len(_PORTS)
    for port in (*_PORTS[first:], *_PORTS[:first]):
        with socket.socket(socket.AF_UNIX) as claim:
            if _is_claimed(claim, port):
                os.environ["MASTER_PORT"] = os.environ["PET_MASTER_PORT"] = str(port)
                yield
                return
    raise OSError(f"no port from {_PORTS[0]} to {_PORTS[-1]} is free on this host")


def _is_claimed(claim: socket.socket, port: int) -> bool:
    """The port itself must stay free for the program, so a name without a file is held for it.

    All users and jobs of a host share such names, and the kernel frees one when its process ends.
    """
    try:
        claim.bind(f"\0firnline-port-{port}")
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", port))
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        return False
    return True
