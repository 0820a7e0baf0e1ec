"""Make the variants of one windows entry."""

from firnline.jobs.job import Job, Outcome
from firnline.jobs.runner import run_job
from firnline.windows import job as over_dataset
from firnline.windows import prepare


def run(job: Job) -> Outcome:
    return prepare.run(job) if "prepare" in job.plan.settings else over_dataset.run(job)


if __name__ == "__main__":
    run_job(run)
