"""From `resources:` to what a job asks for."""

from firnline.core.config.resources import Resources
from firnline.core.errors import FirnlineError
from firnline.core.records.models import Request


def job_request(resources: Resources) -> Request:
    return Request(
        cpus=resources.cpus or 1,
        gpus=resources.gpus or 0,
        nodes=resources.nodes,
        mem_mb=resources.mem,
        minutes=resources.walltime,
        call_seconds=resources.call_timeout,
        slurm=resources.slurm.model_dump(mode="json", exclude_none=True),
        lsf=resources.lsf.model_dump(mode="json", exclude_none=True),
    )


def data_request(resources: Resources) -> Request:
    if resources.nodes > 1 or resources.per_trial:
        raise FirnlineError("`nodes` and `per_trial` apply to sweeps only. Remove them.")
    if resources.jobs > 1:
        raise FirnlineError("`jobs` applies only to sweeps with a `scheduler:`. Remove it.")
    if resources.call_timeout:
        raise FirnlineError("`call_timeout` applies to sweeps only. Use `walltime`.")
    return job_request(resources)
