"""firnline results"""

import argparse
import json
import sys

from firnline.cli.selection import SWEEP_HELP, add_campaign_options, add_criterion_options, chooser
from firnline.results.ranking.paper import FORMATS
from firnline.results.ranking.rows import as_csv, rows
from firnline.results.ranking.terminal import run_lines

HELP = "show a row for each run, best first, in a table for each task"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sweep", nargs="?", metavar="SWEEP", help=f"only {SWEEP_HELP}")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--csv", action="store_true", help="with the columns of leaderboard.csv")
    form.add_argument("--json", action="store_true", help="the same, as a list of objects")
    form.add_argument(
        "--format", choices=FORMATS, help="a row for each setting, with its mean and spread"
    )
    add_criterion_options(parser)
    add_campaign_options(parser)


def run(args: argparse.Namespace) -> int:
    ranking = chooser(args).ranking(args.sweep)
    if args.csv:
        sys.stdout.buffer.write(as_csv(ranking))
    elif args.json:
        print("[" + ",\n ".join(map(json.dumps, rows(ranking))) + "]")
    elif args.format:
        print(FORMATS[args.format](ranking) or "There is no run yet.")
    else:
        print("\n".join(run_lines(ranking)) or "There is no run yet.")
    return 0
