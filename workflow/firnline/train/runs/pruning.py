"""Freeing the disk space of checkpoints that nothing needs. Records always stay.

`keep: best` removes their files. Otherwise only their many links to ancestors' files go.
"""

import shutil
from collections.abc import Sequence
from pathlib import Path

from firnline.core.records.layout import KeyFolder
from firnline.train.lineage import family
from firnline.train.lineage.checkpoints import restore_checkpoint, thin, thinned_mark
from firnline.train.lineage.ledger import Ledger, pruned_mark
from firnline.train.lineage.models import Checkpoint
from firnline.train.lineage.run import finished_lineages, load_run
from firnline.train.search.schedulers import scheduler_of
from firnline.train.settings.runs import RunSettings


class Pruner:
    def __init__(self, run: Path, settings: RunSettings, keeps_best: bool) -> None:
        self._run = run
        self._settings = settings
        self._keeps_best = keeps_best
        # What a finished lineage has announced stays, even when later checkpoints beat it.
        lineages = (load_run(path).lineage for path in finished_lineages(run))
        self._settled = {each for lineage in lineages for each in self._best(lineage.checkpoints)}

    def prune(self, ledger: Ledger, generation: int) -> None:
        """After `generation` is complete. Later generations in the ledger are left alone."""
        due = [
            entry
            for entry in ledger.entries(generation)
            if entry.path
            and entry.id not in self._settled
            and (self._keeps_best or entry.removed is not None)
        ]
        needed = self._needed(ledger, generation) if due else set()
        for entry in due:  # First, since their files may lie with ancestors that are about to go.
            if entry.id in needed and thinned_mark(self._run / (entry.path or "")).exists():
                restore_checkpoint(self._run, entry)
        for entry in (entry for entry in due if entry.id not in needed):
            folder = self._run / (entry.path or "")
            if self._keeps_best:
                pruned_mark(folder).touch()
                shutil.rmtree(folder, ignore_errors=True)
                if self._settings.fresh and entry.work_dir:  # Its weights may well lie there.
                    shutil.rmtree(self._run / entry.work_dir, ignore_errors=True)
            else:
                thin(self._run, entry, ledger.by_id)
            self._settled.add(entry.id)

    def _needed(self, ledger: Ledger, generation: int) -> set[str]:
        entries = ledger.entries(generation)
        # A run that is to start from this one may await a lineage that is not written yet.
        lasts = {generation, *(n for n in KeyFolder(self._run).awaited() if n < generation)}
        best = {each for last in lasts for each in self._best(ledger.entries(last))}
        return best | scheduler_of(self._settings).possible_sources(self._settings, entries)

    def _best(self, checkpoints: Sequence[Checkpoint]) -> set[str]:
        # Read each time, since a later launch may add an ensemble while this job trains.
        trials = KeyFolder(self._run).request().keep_trials
        return family.kept(checkpoints, self._settings.metric, self._settings.mode, trials)
