"""Build the variants of one windows entry with the user's own function."""

from firnline.compute.jobs.runner import run_job
from firnline.data.prepare.job import run

if __name__ == "__main__":
    run_job(run)
