"""Store what the user's function makes of other datasets."""

from firnline.derive.job import run
from firnline.jobs.runner import run_job

if __name__ == "__main__":
    run_job(run)
