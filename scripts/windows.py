"""Index the variants of one windows entry over a dataset."""

from firnline.compute.jobs.runner import run_job
from firnline.data.windows.job import run

if __name__ == "__main__":
    run_job(run)
