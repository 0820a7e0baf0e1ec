"""Store what the user's function makes of other datasets."""

from firnline.compute.jobs.runner import run_job
from firnline.data.derive.job import run

if __name__ == "__main__":
    run_job(run)
