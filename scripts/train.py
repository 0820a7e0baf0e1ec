"""Train one run, after taking over what another key has already trained in the same way."""

from firnline.jobs.runner import run_job
from firnline.sharing.takeover import take_over
from firnline.training.job import run

if __name__ == "__main__":
    run_job(run, first=take_over)
