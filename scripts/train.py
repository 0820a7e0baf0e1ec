"""Train one run, after taking over what another key has already trained in the same way."""

import gc

if __name__ == "__main__":
    gc.disable()  # Until the job begins. It would only slow these imports.
    from firnline.compute.jobs.runner import run_job
    from firnline.train.runs.job import run
    from firnline.train.sharing.takeover import take_over

    run_job(run, first=take_over)
