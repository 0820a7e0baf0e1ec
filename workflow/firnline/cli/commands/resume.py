"""firnline resume"""

import argparse
import os
import shutil
import sys

from firnline.cli.selection import add_campaign_options, results_of
from firnline.compute.batch.submission import SubmissionFiles
from firnline.compute.batch.systems import DEFAULT, system_named
from firnline.planning.stored import unfinished

HELP = (
    "continue every unfinished launch from its plan, whatever the config says now; "
    "other arguments go to Snakemake, as in `firnline resume --jobs 50`"
)


def configure(parser: argparse.ArgumentParser) -> None:
    add_campaign_options(parser)
    parser.set_defaults(passed_on=[])


def run(args: argparse.Namespace) -> int:
    results = results_of(args)
    planned = unfinished(results)
    if not planned:
        print("Every launch is finished.")
        return 0
    for result in planned:
        print(f"Resuming {result.title}", flush=True)
    placed = any(
        word.startswith(("--profile", "--cores", "-c", "--exec")) for word in args.passed_on
    )
    latest = (SubmissionFiles.latest(job) for each in planned for job in each.folder.jobs())
    last = max((f.read() for f in latest if f), key=lambda each: each.submitted, default=None)
    usual = ["--cores", "all"]
    if last:
        has_default = shutil.which(system_named(DEFAULT).commands.submit)
        usual = ["--profile", DEFAULT if has_default else last.system]
    where = [] if placed else usual
    options = ["--config", "resume=all", f"results={results}"]
    os.execv(sys.executable, [sys.executable, "-m", "snakemake", *args.passed_on, *where, *options])
