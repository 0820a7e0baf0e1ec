"""How a command finds the campaign, and a run in it."""

import argparse
import os
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from firnline.core.records.layout import RUNS
from firnline.planning.campaign import stored_results
from firnline.planning.entries import DEFAULT_CONFIG
from firnline.planning.naming import Named
from firnline.results.ranking.choice import Chooser
from firnline.results.ranking.criterion import Criterion
from firnline.results.status.finding import campaign_around
from firnline.train.lineage.run import Run

SWEEP_HELP = "a sweep, a label such as nn/lr=0.01,seed=2, NAME/KEY, the start of a key, or a path"


def add_campaign_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--configfile", type=Path, default=DEFAULT_CONFIG, metavar="FILE")
    parser.add_argument("--results", metavar="DIR", help="in place of the config's `results:`")


def add_criterion_options(parser: argparse.ArgumentParser) -> None:
    options = parser.add_mutually_exclusive_group()
    for mode, end in ("min", "lowest"), ("max", "highest"):
        options.add_argument(
            f"--{mode}",
            dest="by",
            type=partial(Criterion, mode=mode),
            metavar="METRIC",
            help=f"rank by the {end} of this, in place of the sweep's `metric:` and `mode:`",
        )


def results_of(args: argparse.Namespace) -> Path:
    return stored_results(args.configfile, Path.cwd(), args.results)


def config_and_folder(args: argparse.Namespace) -> tuple[Path, Path]:
    """Of the campaign that this folder is or, unless an option says otherwise, lies in."""
    is_usual = args.configfile == DEFAULT_CONFIG and not args.results
    if is_usual and (folder := campaign_around(Path.cwd())):
        return Path(os.path.relpath(folder / DEFAULT_CONFIG)), folder
    return args.configfile, Path.cwd()


def chooser(args: argparse.Namespace) -> Chooser:
    say = partial(print, file=sys.stderr)
    return Chooser(*config_and_folder(args), args.results, say, getattr(args, "by", None))


def find_run(args: argparse.Namespace) -> Run:
    """The finished run that `args.sweep` means. A sweep's name means its best."""
    return chooser(args).run(args.sweep)


def find_keys(args: argparse.Namespace, word: str, among: Sequence[str] = (RUNS,)) -> list[Named]:
    """All that `word` means, finished or not."""
    return chooser(args).named(word, among)
