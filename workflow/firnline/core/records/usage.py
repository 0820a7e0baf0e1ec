"""What a job held and what it used: jobs/<part>/usage-<name>.json

No manifest repeats it, so two runs of the same training still have the same lineage.
"""

from firnline.core.records.models import FORMAT, Record


class Usage(Record):
    """One start of a job, whether it led, joined another or only waited.

    The job rewrites it as it goes, so that one which is killed outright leaves it too.
    """

    format: int = FORMAT
    job_name: str | None = None
    """That of its submission. None for a local job."""
    start: str
    seconds: float = 0
    work_start: float | None = None
    """After how many of those seconds it began the stage's work, if it did."""
    cpus: int = 0
    """On all its hosts, like `gpus`. Each further host adds a record without either."""
    gpus: int = 0
    hosts: int = 1
    peak_cpus: float | None = None
    """How many were busy in its busiest second. Like the fields below, it is of one host."""
    peak_mem_mb: float | None = None
    """Pages that its processes share count once."""
    summed_mem_mb: float | None = None
    """The peaks of its processes added up, which is the most that a site could count."""


class Spent(Record):
    """All that the jobs of one key have held."""

    run: str
    """Its folder, relative to results/."""
    since: str
    """When its first job started. This tells it from the same key, deleted and made again."""
    cpu_hours: float
    gpu_hours: float
    peak_mem_mb: float | None = None
    is_estimate: bool = False


class TakenCost(Record):
    """Kept by the run that took training over, since the runs that did it may be deleted."""

    format: int = FORMAT
    runs: list[Spent]
