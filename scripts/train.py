"""Train one run."""

from firnline.jobs.runner import run_job
from firnline.training.job import run

if __name__ == "__main__":
    run_job(run)
