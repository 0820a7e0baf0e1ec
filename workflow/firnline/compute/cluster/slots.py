"""How many trials fit side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

Bundles = Sequence[Mapping[str, float]]

RESERVED_CPU = "firnline_cpu"
"""Ray counts a job's CPUs twice. Trials hold these, so that its tasks always find a "CPU" free."""

NODE_LABEL = "ray.io/node-id"
"""The label by which work is tied to one host."""


@dataclass
class _Host:
    cpus: float
    gpus: list[float]
    """What is free of each. A fraction cannot be pieced together from two."""

    def take(self, bundle: Mapping[str, float]) -> bool:
        cpus, gpus = bundle.get("CPU", 0), bundle.get("GPU", 0)
        share, count = (1.0, int(gpus)) if gpus >= 1 else (gpus, int(gpus > 0))
        fitting = [i for i, free in enumerate(self.gpus) if free >= share - 1e-6][:count]
        if cpus > self.cpus or len(fitting) < count:
            return False
        self.cpus -= cpus
        for index in fitting:
            self.gpus[index] -= share
        return True


def count_slots(bundles: Bundles, cpus_by_host: Sequence[int], gpus: int, most: int) -> int:
    hosts = [_Host(cpus, [1.0] * gpus) for cpus in cpus_by_host]
    ordered = sorted(bundles, key=lambda b: (b.get("GPU", 0), b.get("CPU", 0)), reverse=True)
    for slots in range(most):
        if not all(any(host.take(bundle) for host in hosts) for bundle in ordered):
            return slots
    return most


def describe(bundles: Bundles) -> str:
    cpus, gpus = (sum(bundle.get(kind, 0) for bundle in bundles) for kind in ("CPU", "GPU"))
    return f"{cpus:g} CPU(s) and {gpus:g} GPU(s)"
