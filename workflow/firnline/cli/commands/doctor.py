"""firnline doctor"""

import argparse
from pathlib import Path

from firnline.cli.selection import add_campaign_options
from firnline.compute.batch.doctor import Workload, examine
from firnline.compute.batch.site import Profile
from firnline.compute.batch.systems import DEFAULT
from firnline.core.errors import FirnlineError
from firnline.planning.campaign import plan_campaign

HELP = "show the site's settings and each job's request; with --submit, test a compute node"


def configure(parser: argparse.ArgumentParser) -> None:
    add_campaign_options(parser)
    parser.add_argument(
        "--profile", type=Path, default=Path(DEFAULT), help=f"name or folder (default: {DEFAULT})"
    )
    parser.add_argument("--submit", action="store_true", help="send one probe job and wait for it")
    parser.add_argument(
        "--gpus", type=int, help="GPUs for the probe (default: one, if any job asks for GPUs)"
    )


def run(args: argparse.Namespace) -> int:
    if args.gpus is not None and args.gpus < 0:
        raise FirnlineError("--gpus must be 0 or more.")

    def workload() -> Workload:
        campaign = plan_campaign(args.configfile, Path.cwd(), results=args.results)
        jobs = [job for planned in campaign.planned for job in planned.batch_jobs()]
        return Workload(campaign.folder, campaign.results, jobs)

    is_well = examine(Profile.read(args.profile), workload, probe=args.submit, gpus=args.gpus)
    return 0 if is_well else 1
