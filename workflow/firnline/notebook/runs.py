"""A finished run with all that belongs to it, and a sweep's runs as a table."""

from dataclasses import dataclass
from functools import cached_property
from os import PathLike, fspath
from os.path import isdir
from pathlib import Path
from typing import TYPE_CHECKING

from firnline.errors import FirnlineError
from firnline.lineage import run as stored
from firnline.lineage.defaults import default_params
from firnline.lineage.models import Checkpoint
from firnline.notebook.campaign import Place, chooser
from firnline.ranking.rows import COLUMNS, rows
from firnline.records.layout import KeyFolder, committed, key_folders

if TYPE_CHECKING:
    import pandas
    import xarray

    from firnline.windows.reader import Windows


@dataclass(frozen=True)
class Run(stored.Run):
    @property
    def checkpoints(self) -> dict[str, Checkpoint]:
        """Their params include a built-in trainer's defaults, which `lineage` leaves out."""
        return {
            name: checkpoint.model_copy(update={"params": self._defaults | checkpoint.params})
            for name, checkpoint in super().checkpoints.items()
        }

    def windows(self) -> "Windows":
        """The variant that the winner was trained on, with its test split."""
        from firnline.windows.reader import open_variant

        key = KeyFolder(self.folder)
        if not (edge := key.plan().inputs.get("windows")):
            raise FirnlineError(f"{self.lineage.name} has no `windows:`; it brings its own data.")
        return open_variant(key.input(edge).path, self.best.variant, test=True, seed=self.best.seed)

    def predictions(self, name: str | None = None) -> "xarray.Dataset":
        """The winner's latest forecasts. `name` picks among several entries of `predictions:`."""
        import xarray

        key, own = KeyFolder(self.folder), {}
        plans = ((f.plan(), f) for f in key_folders(key.results, "predictions"))
        for plan, folder in sorted(plans, key=lambda pair: pair[0].created):
            model = plan.inputs["model"]
            is_own = (model.folder, model.generations) == (key.relative, self.lineage.generations)
            if is_own and committed(folder.manifest()).exists():
                own[plan.name] = folder.path
        if not own:
            raise FirnlineError(
                f"No finished entry of `predictions:` has {key.relative} as its `model`."
            )
        if name not in own and (name or len(own) > 1):
            raise FirnlineError(f"Name one of this run's predictions: {', '.join(own)}.")
        return xarray.open_zarr(own[name or next(iter(own))] / "predictions.zarr")

    @cached_property
    def _defaults(self) -> dict[str, object]:
        key = KeyFolder(self.folder)
        return default_params(key.results, key.plan()) if key.plan_file.exists() else {}


def load_run(path: str | PathLike[str], campaign: Place = None) -> Run:
    """Open a finished run by its label, NAME/KEY, the start of its key, or a path.

    A sweep's name means its best run. `campaign` is the folder or the config file that names refer
    to, if that is not here or above here.
    """
    given = Path(path).expanduser()
    is_lineage = "lineage" in given.name and given.suffix == ".json"
    if is_lineage or (isdir(given) and _holds_one_run(given)):
        found = stored.load_run(given)
    else:
        found = chooser(campaign).run(fspath(path))
    return Run(found.folder, found.lineage)


def _holds_one_run(folder: Path) -> bool:
    """So it opens without a config, even as a copy outside any results folder."""
    inner = [each for each in folder.iterdir() if stored.finished_lineages(each)]
    return bool(stored.finished_lineages(folder)) or len(inner) == 1


def load_results(sweep: str | None = None, campaign: Place = None) -> "pandas.DataFrame":
    """A row for each run, best first, with the columns of `firnline results --csv`."""
    import pandas

    found = rows(chooser(campaign).ranking(sweep and fspath(sweep)))
    return pandas.DataFrame(found, columns=None if found else list(COLUMNS))
