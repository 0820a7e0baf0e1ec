"""What a job asks for. None of it is part of a key."""

from pydantic import Field, field_validator

from firnline.config.values import Count, Duration, Many, Natural, Number, Settings, Size, Text


class PerTrial(Settings):
    cpus: Count = 1
    gpus: Number | None = Field(None, ge=0)
    """Whole GPUs or a fraction of one. By default one, if the job has any."""

    @field_validator("gpus")
    @classmethod
    def _whole_or_fraction(cls, gpus: float | None) -> float | None:
        if gpus and gpus > 1 and gpus % 1:
            raise ValueError("a trial takes whole GPUs or a fraction of one, as in 2 or 0.5.")
        return gpus


class SiteOverrides(Settings):
    """Settings of profiles/lsf to replace for this entry."""

    queue: Text | None = None
    project: Text | None = None
    setup: Many[Text] | None = None
    extra_args: Many[Text] | None = None


class Resources(Settings):
    """Amounts are per node."""

    cpus: Count | None = None
    """By default what one trial needs."""
    gpus: Natural | None = None
    """By default what one trial needs."""
    nodes: Count = 1
    mem: Size | None = None
    walltime: Duration | None = None
    per_trial: PerTrial | None = None
    lsf: SiteOverrides = SiteOverrides()
