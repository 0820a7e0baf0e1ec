"""firnline cancel"""

import argparse
import sys

from firnline.batch.cancelling import cancel
from firnline.cli.selection import SWEEP_HELP, add_campaign_options, find_keys
from firnline.status.activity import claimed_keys, is_due
from firnline.text import printable

HELP = "end a run's job, or keep it from starting; its finished work is kept"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_name", metavar="RUN", help=f"{SWEEP_HELP}; all that it matches")
    add_campaign_options(parser)


def run(args: argparse.Namespace) -> int:
    found = find_keys(args, args.run_name)
    claimed = claimed_keys(found[0].folder.results)
    due = {each.folder.job(): each for each in found if is_due(each.folder, claimed)}
    if not due:
        print(printable(f"Nothing of {args.run_name} is running or waiting to."))
        return 0
    troubles = cancel(list(due))
    for job, each in due.items():
        if job in troubles:
            print(printable(f"{each.name} may still be running: {troubles[job]}"), file=sys.stderr)
        else:
            print(printable(f"Cancelled {each.name}."))
    print("Finished work is kept, and the next launch goes on from it.")
    return int(bool(troubles))
