"""The arguments of `sbatch`."""

import math
import re

from firnline.compute.slurm.site import SlurmSite
from firnline.core.errors import FirnlineError
from firnline.core.records.models import Request

# Why `extra_args` may not have them, by a pattern for the options.
_REFUSED = {
    r"-J|--job-name\b": "Firnline follows a job by a name of its own",
    r"-[oe]|--(output|error)\b": "Firnline reads how a job ended from that file",
    r"-a|--array\b": "Firnline forms its own arrays. Write yours as a `grid:`",
    r"-W|--(wait|wrap|test-only)($|=)": "sbatch must submit Firnline's script and return at once",
    r"-M|--clusters?($|=)": "squeue would not look there. Export SLURM_CLUSTERS before you launch",
}


def resource_arguments(request: Request, site: SlurmSite) -> list[str]:
    """`site` already has the entry's overrides."""
    for word in site.extra_args:
        for pattern, why in _REFUSED.items():
            if re.match(pattern, word):
                raise FirnlineError(f"Take {word} out of `extra_args`: {why}.")
    # Slurm gives each node one task anyway. Saying so would set SLURM_NTASKS, by which Lightning
    # and others take it that srun has started their processes for them.
    options = {
        "nodes": request.nodes,
        "cpus-per-task": request.cpus,
        "time": request.minutes,
        "partition": (request.gpus and site.gpu_partition) or site.partition,
        "account": site.account,
        "qos": site.qos,
        "constraint": site.constraint,
    }
    if request.mem_mb and site.mem_per == "node":
        options["mem"] = f"{request.mem_mb}M"
    elif request.mem_mb and site.mem_per == "cpu":
        options["mem-per-cpu"] = f"{math.ceil(request.mem_mb / request.cpus)}M"
    arguments = [f"--{name}={value}" for name, value in options.items() if value]
    if request.gpus:
        gpus = f"{site.gpu_type}:{request.gpus}" if site.gpu_type else str(request.gpus)
        words = ["--gres=gpu:{gpus}"] if site.gpu_args is None else site.gpu_args
        arguments += [word.replace("{gpus}", gpus) for word in words]
        return _with_one_gres([*arguments, *site.extra_args])
    return [*arguments, *site.extra_args]


def _with_one_gres(arguments: list[str]) -> list[str]:
    """sbatch obeys only the last --gres, so one for scratch space would cost the job its GPUs."""
    others, resources = [], {}
    words = iter(arguments)
    for word in words:
        option, _, value = word.partition("=")
        if option != "--gres":
            others.append(word)
            continue
        for resource in (value or next(words, "")).split(","):
            resources[resource.partition(":")[0]] = resource
    return [*others, f"--gres={','.join(resources.values())}"] if resources else others
