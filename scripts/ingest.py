"""Scan, write or finish a dataset."""

from firnline.compute.jobs.runner import run_job
from firnline.data.ingest.job import run

if __name__ == "__main__":
    run_job(run)
