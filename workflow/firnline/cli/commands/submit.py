"""firnline submit"""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from firnline.cli.selection import add_campaign_options, results_of
from firnline.compute.batch.controllers import controller_status
from firnline.compute.batch.delegate import profile_files, submit_launch
from firnline.compute.batch.site import Profile
from firnline.compute.batch.systems import DEFAULT
from firnline.core.config.values import megabytes, minutes
from firnline.core.errors import FirnlineError
from firnline.core.records.models import Request
from firnline.core.text import short_path
from firnline.planning.campaign import plan_campaign
from firnline.planning.claims import launched
from firnline.planning.mending import plan_mending
from firnline.planning.submitted import freeze_launch

HELP = (
    "freeze the campaign now, and run its controller as a job, so that you can log out; "
    "other arguments go to Snakemake, as in `firnline submit --jobs 50`"
)


def configure(parser: argparse.ArgumentParser) -> None:
    add_campaign_options(parser)
    parser.add_argument(
        "--profile", type=Path, default=Path(DEFAULT), help=f"name or folder (default: {DEFAULT})"
    )
    parser.add_argument("--only", default="", metavar="SWEEPS", help="names, joined by commas")
    parser.add_argument("--walltime", default="12h", help="of each controller (default: 12h)")
    parser.add_argument("--mem", default="4GB", help="of each controller (default: 4GB)")
    parser.add_argument("--queue", help="for the controllers (default: the site's)")
    parser.set_defaults(passed_on=[])


def run(args: argparse.Namespace) -> int:
    say = partial(print, file=sys.stderr)
    request = Request(
        minutes=_amount("--walltime", minutes, args.walltime),
        mem_mb=_amount("--mem", megabytes, args.mem),
    )
    _check_passed_on(args.passed_on)
    profile = Profile.read(args.profile)
    system, files = profile.system, profile_files(profile)
    if args.queue:
        request = request.model_copy(update={system.profile: {system.queue_setting: args.queue}})
    only = [name.strip() for name in args.only.split(",") if name.strip()]
    planning = partial(plan_campaign, args.configfile, Path.cwd(), only=only, results=args.results)
    planned = plan_mending(planning, partial(results_of, args), say)
    for warning in planned.warnings:
        say(f"warning: {warning}")
    with launched(planned, say, is_on_cluster=True) as campaign:
        if not (due := sum(not result.finished for result in campaign.planned)):
            print("Everything is finished, so nothing was submitted.")
            return 0
        try:
            folder = freeze_launch(campaign, system.profile, files, request, args.passed_on)
            submit_launch(folder)
        except OSError as error:
            raise FirnlineError(f"Cannot freeze the launch: {error}.") from None
    status = controller_status(folder)
    print(f"Frozen, with {due:,} result(s) to make. The controller {status.state}.")
    print(f"Log: {short_path(status.log or folder.submissions()[0].log)}")
    if folder.under_way.exists():
        return 0
    if status.is_live:
        print("Once it starts, `firnline status` tells whether its node may submit jobs.")
    return int(not status.is_live)


def _amount(option: str, read: Callable[[str], int], text: str) -> int:
    try:
        return read(text)
    except ValueError as error:
        raise FirnlineError(f"{option}: {error}") from None


def _check_passed_on(words: list[str]) -> None:
    """Now, while somebody is there to read it."""
    if not words:
        return
    from snakemake.cli import get_argument_parser

    given = get_argument_parser().parse_args(words)
    if given.config or given.targets:
        raise FirnlineError(
            "`submit` takes neither targets nor --config. Use --only and --results."
        )
    if given.dryrun:
        raise FirnlineError("For a dry run, use `snakemake -n`.")
