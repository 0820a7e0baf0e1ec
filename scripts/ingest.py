"""Scan, write or finish a dataset."""

from firnline.ingest.job import run
from firnline.jobs.runner import run_job

if __name__ == "__main__":
    run_job(run)
