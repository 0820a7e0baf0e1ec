"""firnline best"""

import argparse
import sys

from firnline.cli.selection import SWEEP_HELP, add_campaign_options, add_criterion_options, chooser
from firnline.core.errors import FirnlineError
from firnline.core.text import printable

HELP = "print the folder of the winner's weights, and on stderr which run that is"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sweep", metavar="SWEEP", help=SWEEP_HELP)
    add_criterion_options(parser)
    add_campaign_options(parser)


def run(args: argparse.Namespace) -> int:
    group, best = chooser(args).best(args.sweep)
    if not (best.weights and best.weights.is_dir()):
        gone = f"The best is {best.name}, but its files, {best.weights}, are gone."
        raise FirnlineError(printable(gone))
    score = "" if best.value is None else f": {best.task.metric} {best.value:.7g}"
    pooled = f", and {group.best.text} over {group.extent}" if len(group.finished) > 1 else ""
    synthetic = " (synthetic data)" if best.task.synthetic else ""
    print(printable(f"{best.name}{score}{pooled}{synthetic}"), file=sys.stderr)
    print(best.weights)
    return 0
