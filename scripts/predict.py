"""Write the forecasts of one run's winner."""

from firnline.compute.jobs.runner import run_job
from firnline.train.predict.job import run

if __name__ == "__main__":
    run_job(run)
