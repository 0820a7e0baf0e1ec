"""firnline export"""

import argparse
import sys
from functools import partial
from pathlib import Path

from firnline.cli.selection import SWEEP_HELP, add_campaign_options, find_run
from firnline.core.records.labels import run_name
from firnline.core.text import printable

HELP = "write a winner's weights, ancestry, code and environment into a folder, as an RO-Crate"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sweep", metavar="RUN", help=SWEEP_HELP)
    parser.add_argument("folder", type=Path, metavar="DIR", help="a new or empty folder")
    add_campaign_options(parser)


def run(args: argparse.Namespace) -> int:
    # Imported here, so that `firnline --help` does not wait for rocrate.
    from firnline.results.export.writer import export

    found = find_run(args)
    title = run_name(found.lineage.name, found.lineage.label)
    export(found, title, args.folder.expanduser(), partial(print, file=sys.stderr))
    print(printable(f"Exported {found.best.id}, the winner of {title}, to {args.folder}."))
    return 0
