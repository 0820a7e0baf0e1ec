"""firnline lineage"""

import argparse

from firnline.cli.selection import SWEEP_HELP, add_campaign_options, find_run
from firnline.core.text import brief, printable
from firnline.train.lineage.family import changes
from firnline.train.lineage.models import Checkpoint
from firnline.train.lineage.origin import parent_runs, refitted_runs
from firnline.train.lineage.run import Run

HELP = "print what a checkpoint's weights went through"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sweep", metavar="RUN", help=SWEEP_HELP)
    parser.add_argument("checkpoint", nargs="?", metavar="CHECKPOINT", help="by default the winner")
    add_campaign_options(parser)


def run(args: argparse.Namespace) -> int:
    found = find_run(args)
    line = found.ancestry(args.checkpoint)
    origin = None
    for parent in parent_runs(found.folder):
        _print(parent, parent.ancestry(), origin)
        origin = f"{parent.lineage.name}/{parent.lineage.key} {parent.best.id}"
    _print(found, line, origin)
    if line[-1].path:
        print(f"files: {found.folder / line[-1].path}")
    return 0


def _print(found: Run, line: list[Checkpoint], origin: str | None) -> None:
    metric = found.lineage.settings.get("metric")
    synthetic = " (synthetic data)" if found.lineage.synthetic else ""
    print(f"{found.lineage.name}/{found.lineage.key}{synthetic}: ancestry of {line[-1].id}")
    for search in reversed(refitted_runs(found)):
        print(f"  params from {search.lineage.name}/{search.lineage.key} {search.best.id}")
    if earlier := found.lineage.started_from:
        print(printable(f"  The search {earlier.in_words}."))
    for parent, child in zip([None, *line], line, strict=False):
        score = f"{metric} {brief(child.metrics.get(metric)):<9}" if metric else ""
        print(printable(f"  {child.id}  {score}  {_step(parent, child, origin)}".rstrip()))


def _step(parent: Checkpoint | None, child: Checkpoint, origin: str | None) -> str:
    if parent is None:
        settings = (child.variant | child.params).items()
        parts = [
            (f"start from {origin}: " if origin else "start: ")
            + ", ".join(f"{name} {brief(value)}" for name, value in settings)
        ]
    else:
        took = [f"exploit of {parent.trial_id}"] if parent.trial_id != child.trial_id else []
        moved = changes(parent, child).items()
        parts = [*took, *(f"{name} {brief(a)} -> {brief(b)}" for name, (a, b) in moved)]
    return ", ".join([*parts, *([f"failed: {child.error}"] if child.error else [])])
