"""firnline resume"""

import argparse
import os
import sys

from firnline.cli.selection import add_campaign_options, results_of
from firnline.planning.stored import unfinished
from firnline.records.submission import last_known

HELP = (
    "continue every unfinished launch from its plan, whatever the config says now; "
    "other arguments go to Snakemake, as in `firnline resume --profile lsf`"
)


def configure(parser: argparse.ArgumentParser) -> None:
    add_campaign_options(parser)
    parser.set_defaults(passed_on=[])


def run(args: argparse.Namespace) -> int:
    results = results_of(args)
    tasks = unfinished(results)
    if not tasks:
        print("Every launch is finished.")
        return 0
    for task in tasks:
        print(f"Resuming {task.folder.relative}", flush=True)
    placed = any(
        word.startswith(("--profile", "--cores", "-c", "--exec")) for word in args.passed_on
    )
    on_lsf = any(last_known(job) for t in tasks for job in t.folder.jobs())
    where = [] if placed else ["--profile", "lsf"] if on_lsf else ["--cores", "all"]
    options = ["--config", "resume=all", f"results={results}"]
    os.execv(sys.executable, [sys.executable, "-m", "snakemake", *args.passed_on, *where, *options])
