"""firnline doctor"""

import argparse
from pathlib import Path

from firnline.cli.selection import add_campaign_options
from firnline.compute.batch.system import Workload
from firnline.compute.systems import batch_system
from firnline.core.errors import FirnlineError
from firnline.planning.campaign import plan_campaign

HELP = "show the site's LSF settings and each job's request; with --submit, test a compute node"


def configure(parser: argparse.ArgumentParser) -> None:
    add_campaign_options(parser)
    parser.add_argument(
        "--profile", type=Path, default=Path(batch_system().profile), help="the profile's folder"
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

    return (
        0
        if batch_system().examine(args.profile, workload, probe=args.submit, gpus=args.gpus)
        else 1
    )
