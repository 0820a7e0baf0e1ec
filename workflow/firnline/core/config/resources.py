"""What a job asks for. None of it is part of a key."""

from typing import Literal

from pydantic import Field, field_validator

from firnline.core.config.values import (
    Count,
    Duration,
    Many,
    Natural,
    Number,
    Seconds,
    Settings,
    Size,
    Text,
)


class PerTrial(Settings):
    cpus: Count = 1
    gpus: Number | None = Field(None, ge=0)
    """Whole GPUs or a fraction of one. By default one, if the job has any."""
    workers: Count | None = None
    """How many workers Ray Train may start. `cpus` and `gpus` then count for each of them."""

    @field_validator("gpus")
    @classmethod
    def _whole_or_fraction(cls, gpus: float | None) -> float | None:
        if gpus and gpus > 1 and gpus % 1:
            raise ValueError("a trial takes whole GPUs or a fraction of one, as in 2 or 0.5.")
        return gpus


class SiteOverrides(Settings):
    """The settings of any batch system that an entry may replace."""

    max_mem: Size | None = None
    """The most that a job killed for memory is retried with."""
    max_attempts: Count | None = None
    """How many attempts in a row may be cut short without progress."""
    setup: Many[Text] | None = None
    """Shell lines to run before the job, such as `module load cuda`."""
    extra_args: Many[Text] | None = None
    """More arguments for the command that submits, one to an item."""


class SlurmOverrides(SiteOverrides):
    """Settings of profiles/slurm/site.yaml to replace for this entry."""

    partition: Text | None = None
    gpu_partition: Text | None = None
    """The partition for jobs with GPUs."""
    account: Text | None = None
    qos: Text | None = None
    constraint: Text | None = None
    mem_per: Literal["node", "cpu", "none"] | None = None
    """How the site wants memory asked for: by --mem, by --mem-per-cpu, or not at all."""
    gpu_type: Text | None = None
    gpu_args: Many[Text] | None = None
    """The sbatch arguments that ask for {gpus} GPUs on each node."""


class LsfOverrides(SiteOverrides):
    """Settings of profiles/lsf/site.yaml to replace for this entry."""

    queue: Text | None = None
    gpu_queue: Text | None = None
    """The queue for jobs with GPUs."""
    project: Text | None = None
    mem_per: Literal["host", "task"] | None = None
    """What the site takes a reservation to be for."""
    mem_unit: Literal["auto", "KB", "MB", "GB", "TB", "suffix"] | None = None
    """The site's LSF_UNIT_FOR_LIMITS."""
    gpu_args: Many[Text] | None = None
    """The bsub arguments that ask for {gpus} GPUs on each host."""


class Resources(Settings):
    """Amounts are per node."""

    cpus: Count | None = None
    """By default what one trial needs."""
    gpus: Natural | None = None
    """By default what one trial needs."""
    nodes: Count = 1
    jobs: Count = 1
    """Over how many one-host jobs a population may spread. It starts when the first does."""
    mem: Size | None = None
    walltime: Duration | None = None
    call_timeout: Seconds | None = None
    """How long one call of a trainer may take before it is ended and marked as failed."""
    per_trial: PerTrial | None = None
    lsf: LsfOverrides = LsfOverrides()
    slurm: SlurmOverrides = SlurmOverrides()
