"""The table that a launch ends with."""

from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from firnline.lineage.run import Run, load_run
from firnline.lineage.scores import Score, best_score, held_out_score
from firnline.records.layout import committed
from firnline.text import brief, label_text, printable

MAX_ROWS = 20


def print_summary(manifests: dict[Path, dict[str, Any]], campaign: Path) -> None:
    """`manifests` has each one's label as the config has it now."""
    wanted = [path for path in manifests if path.name.startswith("lineage")]
    finished = [path for path in wanted if committed(path).exists()]
    if not finished:
        return
    runs = [load_run(path) for path in finished[:MAX_ROWS]]
    titles = [_title(run, manifests[path]) for run, path in zip(runs, finished, strict=False)]
    table = Table("sweep", "best", "test", "baselines", "exploits", box=box.SIMPLE_HEAD)
    for column in table.columns:
        column.overflow = "fold"
    for run, title in zip(runs, titles, strict=True):
        best, test = best_score(run), held_out_score(run)
        shown = test or best
        baselines = [f"{k} {brief(v)}" for k, v in shown.baselines.items()] if shown else []
        exploits = str(len(run.lineage.exploits))
        table.add_row(title, _cell(best), _cell(test), "\n".join(baselines), exploits)
    console = Console(markup=False, emoji=False, highlight=False)
    console.print(table)
    for run, title in zip(runs, titles, strict=True):
        file = str(run.folder / "lineage.json").removeprefix(f"{campaign}/")
        console.print(f"{title}: {file}", soft_wrap=True)
        for warning in run.lineage.warnings:
            console.print(f"  warning: {printable(warning)}", soft_wrap=True)
    if len(runs) < len(wanted):
        console.print(f"{len(finished)} of {len(wanted)} runs are finished. See `firnline status`.")


def _title(run: Run, point: dict[str, Any]) -> str:
    parts = [run.lineage.name, label_text(point), "(synthetic data)" * run.lineage.synthetic]
    return " ".join(filter(None, parts))


def _cell(score: Score | None) -> str:
    return f"{score.metric} {brief(score.value)}" if score else "-"
