"""Giving a new run the ledger and checkpoints of another. Hard links keep both whole.

All is gathered in a hidden folder first, so that a kill leaves the run with all of it or none.
"""

import shutil

from firnline.compute.jobs.job import Job
from firnline.train.lineage.ledger import has_begun
from firnline.train.lineage.models import TakenOver
from firnline.train.lineage.run import TAKEN_OVER

_GATHERED = ".taking-over"


def take_over(job: Job) -> None:
    """From the first of the launch's candidates whose training is the same, if there is one."""
    run, gathered = job.folder.path, job.folder.path / _GATHERED
    if not (gathered / TAKEN_OVER).exists():
        shutil.rmtree(gathered, ignore_errors=True)
        if has_begun(run) or not job.request.alike:
            return
        from firnline.train.sharing.gathering import gather_from_any  # Few jobs get this far.

        if not gather_from_any(job, gathered):
            return
    for item in sorted(gathered.iterdir(), key=lambda item: item.name == TAKEN_OVER):
        item.rename(run / item.name)
    gathered.rmdir()
    job.advance()
    job.note(TakenOver.read(run / TAKEN_OVER).in_words)
