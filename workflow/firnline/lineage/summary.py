"""The table that a launch ends with."""

from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from firnline.lineage.run import Run, load_run
from firnline.lineage.scores import Score, best_score, brief, held_out_score
from firnline.records.layout import committed

MAX_ROWS = 20


def print_summary(manifests: list[Path], campaign: Path) -> None:
    wanted = [path for path in manifests if path.name.startswith("lineage")]
    finished = [path for path in wanted if committed(path).exists()]
    if not finished:
        return
    runs = [load_run(path) for path in finished[:MAX_ROWS]]
    table = Table("sweep", "best", "test", "baselines", "exploits", box=box.SIMPLE_HEAD)
    for run in runs:
        best, test = best_score(run), held_out_score(run)
        shown = test or best
        baselines = [f"{k} {brief(v)}" for k, v in shown.baselines.items()] if shown else []
        exploits = str(len(run.lineage.exploits))
        table.add_row(_title(run), _cell(best), _cell(test), "\n".join(baselines), exploits)
    console = Console(markup=False, emoji=False, highlight=False)
    console.print(table)
    for run in runs:
        file = str(run.folder / "lineage.json").removeprefix(f"{campaign}/")
        console.print(f"{_title(run)}: {file}", soft_wrap=True)
    if len(runs) < len(wanted):
        console.print(f"{len(finished)} of {len(wanted)} runs are finished. See `firnline status`.")


def _title(run: Run) -> str:
    label = (f"{key}={brief(value)}" for key, value in run.lineage.label.items())
    return " ".join([run.lineage.name, *label, *(["(synthetic data)"] * run.lineage.synthetic)])


def _cell(score: Score | None) -> str:
    return f"{score.metric} {brief(score.value)}" if score else "-"
