"""A finished run with all that belongs to it, and a sweep's runs as a table."""

import os
import sys
from dataclasses import dataclass
from functools import cached_property
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING

from firnline.core.errors import FirnlineError
from firnline.core.records.labels import run_name
from firnline.core.records.layout import KeyFolder, committed, key_folders
from firnline.core.records.models import Edge
from firnline.results.cost.amounts import Cost
from firnline.results.notebook.campaign import Place, asked_keys, chooser
from firnline.results.ranking.choice import checked, run_at
from firnline.results.ranking.rows import COLUMNS, rows
from firnline.train.choice.best import choose
from firnline.train.lineage import run as stored
from firnline.train.lineage.defaults import default_params
from firnline.train.lineage.models import Checkpoint
from firnline.train.lineage.origin import windows_of

if TYPE_CHECKING:
    import pandas
    import xarray

    from firnline.data.windows.reader import Windows


@dataclass(frozen=True)
class Run(stored.Run):
    def __repr__(self) -> str:
        """A notebook shows this, and a whole lineage would fill many screens."""
        lineage, best = self.lineage, self.best
        name = run_name(lineage.name, lineage.label)
        return f"<Run {name}, key {lineage.key}: {best.id} won with {best.metrics}>"

    @property
    def checkpoints(self) -> dict[str, Checkpoint]:
        """Their params include a built-in trainer's defaults, which `lineage` leaves out."""
        return {
            name: checkpoint.model_copy(update={"params": self._defaults | checkpoint.params})
            for name, checkpoint in super().checkpoints.items()
        }

    @property
    def cost(self) -> Cost:
        """What all the jobs of its key have held and used."""
        return Cost.of(KeyFolder(self.folder))

    def windows(self) -> "Windows":
        """The variant that the winner was trained on, with its test split."""
        from firnline.data.windows.reader import open_variant

        key = KeyFolder(self.folder)
        if not (edge := key.plan().inputs.get("windows")):
            raise FirnlineError(f"{self.lineage.name} has no `windows:`; it brings its own data.")
        if "dataset" not in (windows := key.input(edge)).plan().inputs:
            raise FirnlineError(f"Its windows come from `prepare:`, and lie in {windows.path}.")
        return open_variant(
            windows_of(self.folder) or windows.path,
            self.best.variant,
            test=True,
            seed=self.best.seed,
        )

    def predictions(self, name: str | None = None) -> "xarray.Dataset":
        """The winner's forecasts. `name` picks among several entries of `predictions:`.

        They are those that the config asks for, or else the latest.
        """
        import xarray

        key, own = KeyFolder(self.folder), {}
        plans = ((f.plan(), f) for f in key_folders(key.results, "predictions"))
        asked = asked_keys(key.results)
        edge = Edge(folder=key.relative, generations=self.lineage.generations)
        for plan, folder in sorted(plans, key=lambda pair: (pair[1] in asked, pair[0].created)):
            if edge not in plan.gathered("model") or not committed(folder.manifest()).exists():
                continue
            # An ensemble is made from all runs of a sweep, and belongs to the best setting's.
            pools = plan.pools("model")
            if pools == [[edge]] or edge in choose(pools, key.results):
                own[plan.name] = folder
        if not own:
            raise FirnlineError(
                f"No finished entry of `predictions:` has {key.relative} as its `model`."
            )
        if not name:
            own = {entry: folder for entry, folder in own.items() if folder in asked} or own
        if name not in own and (name or len(own) > 1):
            raise FirnlineError(f"Name one of this run's predictions: {', '.join(own)}.")
        folder = own[name or next(iter(own))]
        if asked and folder not in asked:
            print(f"The config has moved past these forecasts, {folder.relative}.", file=sys.stderr)
        return xarray.open_zarr(folder.path / "predictions.zarr")

    @cached_property
    def _defaults(self) -> dict[str, object]:
        key = KeyFolder(self.folder)
        return default_params(key.results, key.plan()) if key.plan_file.exists() else {}


def load_run(path: str | PathLike[str], campaign: Place = None) -> Run:
    """Open a finished run by its label, NAME/KEY, the start of its key, or a path.

    A sweep's name means its best run. `campaign` is the folder or the config file that names refer
    to, if that is not here or above here.
    """
    word = checked(fspath(path))
    is_path = "/" in word or word.endswith(".json") or os.path.isdir(word)
    found = (is_path and run_at(Path(word))) or chooser(campaign).run(word)
    return Run(found.folder, found.lineage)


def load_results(sweep: Place = None, campaign: Place = None) -> "pandas.DataFrame":
    """A row for each run, best first, with the columns of `firnline results --csv`."""
    import pandas

    found = rows(chooser(campaign).ranking(None if sweep is None else fspath(sweep)))
    return pandas.DataFrame(found, columns=None if found else list(COLUMNS))
