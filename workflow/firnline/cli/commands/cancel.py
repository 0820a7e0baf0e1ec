"""firnline cancel"""

import argparse
import sys

from firnline.cli.selection import SWEEP_HELP, add_campaign_options, find_keys
from firnline.compute.batch.cancelling import cancel
from firnline.core.text import printable
from firnline.planning.naming import Named
from firnline.results.status.activity import claimed_keys, is_due
from firnline.results.status.finding import earlier_keys

HELP = "end a run's job, or keep it from starting; its finished work is kept"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_name", metavar="RUN", help=f"{SWEEP_HELP}; all that it matches")
    add_campaign_options(parser)


def run(args: argparse.Namespace) -> int:
    found = find_keys(args, args.run_name)
    claimed = claimed_keys(found[0].folder.results)
    # An edit since the launch has moved the config on, while the jobs go on from frozen code.
    earlier = earlier_keys(args.run_name, found, lambda folder: is_due(folder, claimed))
    asked = [each for each in found if is_due(each.folder, claimed)]
    due = {each.folder.job(): each for each in asked or earlier}
    if not due:
        print(printable(f"Nothing of {args.run_name} is running or waiting to."))
        return 0
    troubles = cancel(list(due))
    for job, each in due.items():
        if job in troubles:
            print(printable(f"{each.name} may still be running: {troubles[job]}"), file=sys.stderr)
        else:
            print(printable(f"Cancelled {each.name if each.is_asked else each.line.strip()}."))
    going_on = "the next launch" if any(each.is_asked for each in asked) else "`firnline resume`"
    print(f"Finished work is kept, and {going_on} goes on from it.")
    if advice := _how_to_drop(asked):
        print(advice)
    if asked and earlier:
        print("These earlier keys go on. Name one to cancel it:")
        print(*(each.line for each in earlier), sep="\n")
    return int(bool(troubles))


def _how_to_drop(runs: list[Named]) -> str | None:
    """If these are the runs of one draw of `samples:`."""
    draws = {(each.plan.name, each.plan.label.get("sample")) for each in runs}
    if len(draws) != 1 or "sample" not in runs[0].plan.label:
        return None
    [(name, number)] = draws
    dropped = [*(runs[0].folder.request().rivalry.drop_samples or ()), number]
    return (
        f"To leave this draw out for good, add {number} to the sweep {name}'s dropped draws, "
        f"as in `drop_samples: {dropped}`."
    )
