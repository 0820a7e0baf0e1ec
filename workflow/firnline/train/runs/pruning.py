"""`keep: best`: removing the checkpoint files that nothing needs. Records always stay."""

import shutil
from pathlib import Path

from firnline.core.records.layout import KeyFolder
from firnline.train.lineage import family
from firnline.train.lineage.ledger import Ledger, pruned_mark
from firnline.train.lineage.run import finished_lineages, load_run
from firnline.train.search.schedulers import scheduler_of
from firnline.train.settings.runs import RunSettings


class Pruner:
    def __init__(self, run: Path, settings: RunSettings) -> None:
        self._run = run
        self._settings = settings
        # A winner that a finished lineage has announced stays, even when a later one beats it.
        self._settled = {load_run(path).best.id for path in finished_lineages(run)}

    def prune(self, ledger: Ledger, generation: int) -> None:
        """After `generation` is complete. Later generations in the ledger are left alone."""
        healthy = [entry for entry in ledger.entries(generation) if entry.status == "ok"]
        # A run that is to start from this one may await a lineage that is not written yet.
        lasts = {generation, *(n for n in KeyFolder(self._run).awaited() if n < generation)}
        metric, mode = self._settings.metric, self._settings.mode
        needed = {
            family.winner((c for c in healthy if c.generation <= last), metric, mode).id
            for last in lasts
        }
        needed |= scheduler_of(self._settings).possible_sources(
            self._settings, ledger.entries(generation)
        )
        for entry in healthy:
            if entry.path and entry.id not in needed and entry.id not in self._settled:
                pruned_mark(self._run / entry.path).touch()
                shutil.rmtree(self._run / entry.path, ignore_errors=True)
                self._settled.add(entry.id)
