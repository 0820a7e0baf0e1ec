"""Ray for scripts that run outside a campaign."""

from contextlib import AbstractContextManager

from firnline.compute.cluster.allocation import Allocation
from firnline.compute.cluster.ray_session import ray_session


def local_ray(cpus: int, gpus: int = 0) -> AbstractContextManager[None]:
    """A private Ray on this host that contacts nothing outside. Enter it before importing Ray."""
    return ray_session(Allocation.local(cpus, gpus))
