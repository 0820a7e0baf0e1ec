"""A finished run, for notebooks and scripts."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from firnline.core.errors import FirnlineError, suggest
from firnline.core.records.layout import committed
from firnline.train.lineage import family
from firnline.train.lineage.checkpoints import restore_checkpoint, thinned_mark
from firnline.train.lineage.ledger import pruned_mark, read_call
from firnline.train.lineage.models import Checkpoint, Lineage, TakenOver

if TYPE_CHECKING:
    import pandas

TAKEN_OVER = "taken-over.json"


@dataclass(frozen=True)
class Run:
    folder: Path
    lineage: Lineage
    """All of lineage.json, with its fields as attributes."""

    @property
    def checkpoints(self) -> dict[str, Checkpoint]:
        return {checkpoint.id: checkpoint for checkpoint in self.lineage.checkpoints}

    @property
    def best(self) -> Checkpoint:
        return self._checkpoint(None)

    def ancestry(self, checkpoint_id: str | None = None) -> list[Checkpoint]:
        """What a checkpoint's weights went through, oldest first. By default the winner's."""
        return family.ancestry(self._checkpoint(checkpoint_id), self.checkpoints)

    def checkpoint_dir(self, checkpoint_id: str | None = None) -> Path:
        """The folder with a checkpoint's files. By default the winner's."""
        checkpoint = self._checkpoint(checkpoint_id)
        if checkpoint.path is None:
            raise FirnlineError(f"{checkpoint.id} failed, so it has no files: {checkpoint.error}")
        if pruned_mark(self.folder / checkpoint.path).exists():
            raise FirnlineError(f"`keep: best` removed the files of {checkpoint.id}.")
        folder = self.folder / checkpoint.path
        try:
            restore_checkpoint(self.folder, read_call(self.folder, checkpoint.id))
        except (OSError, FirnlineError) as error:  # A colleague's results can still be read.
            if thinned_mark(folder).exists():
                raise FirnlineError(
                    f"Some files of {checkpoint.id} lie only with its ancestors, and cannot be "
                    f"linked into {folder}: {error}"
                ) from None
        return folder

    def dataframe(self) -> "pandas.DataFrame":
        """A row per checkpoint, with columns `params.NAME`, `variant.NAME` and `metrics.NAME`."""
        import pandas

        def row(checkpoint: Checkpoint) -> dict[str, Any]:
            fields = checkpoint.model_dump()
            for group in ("params", "variant", "metrics"):
                fields |= {f"{group}.{name}": value for name, value in fields.pop(group).items()}
            return {"id": checkpoint.id} | fields

        return pandas.DataFrame(map(row, self.checkpoints.values()))

    def _checkpoint(self, checkpoint_id: str | None) -> Checkpoint:
        by_id = self.checkpoints
        wanted = checkpoint_id or self.lineage.best.checkpoint_id
        if wanted not in by_id:
            guess = suggest(wanted, list(by_id)[:20])
            raise FirnlineError(f"This run has no checkpoint '{wanted}'. {guess}")
        return by_id[wanted]


def finished_lineages(folder: Path) -> list[Path]:
    """The committed lineages in a run's folder, fewest generations first."""
    return sorted(folder.glob("committed.lineage-g*.json"), key=lambda p: (len(p.name), p.name))


def load_run(path: str | PathLike[str]) -> Run:
    """Open a lineage file, a run's folder, or the folder of a sweep with one finished run."""
    given = Path(path).expanduser().resolve()
    if not given.is_dir():
        file = committed(given) if committed(given).is_file() else given
        if not file.is_file():
            raise FirnlineError(f"{path} does not exist. `firnline status` lists the runs.")
        return Run(file.parent, Lineage.read(file))
    if finished := finished_lineages(given):
        link = given / "lineage.json"
        asked = committed(given / link.readlink()) if link.is_symlink() else None
        return load_run(asked if asked in finished and asked else finished[-1])
    runs = [folder for folder in sorted(given.iterdir()) if finished_lineages(folder)]
    if len(runs) == 1:
        return load_run(runs[0])
    if runs:
        keys = ", ".join(run.name for run in runs[:20])
        raise FirnlineError(f"{path} holds {len(runs)} runs. Name one of them: {keys}.")
    raise FirnlineError(f"{path} holds no finished run. `firnline status` lists the runs.")


def taken_over(run: Path) -> TakenOver | None:
    return TakenOver.read(run / TAKEN_OVER) if (run / TAKEN_OVER).exists() else None
