"""firnline doctor"""

import argparse
import json
import shlex
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Any

from firnline.cli.selection import add_campaign_options
from firnline.errors import FirnlineError

if TYPE_CHECKING:
    from snakemake_executor_plugin_firnline_lsf.site import Site

HELP = "show the site's LSF settings and each job's request; with --submit, test a compute node"


def configure(parser: argparse.ArgumentParser) -> None:
    add_campaign_options(parser)
    parser.add_argument("--profile", type=Path, default=Path("lsf"), help="the profile's folder")
    parser.add_argument("--submit", action="store_true", help="send one probe job and wait for it")
    parser.add_argument(
        "--gpus", type=int, help="GPUs for the probe (default: one, if any job asks for GPUs)"
    )


def run(args: argparse.Namespace) -> int:
    from firnline.planning.campaign import plan_campaign
    from firnline.records.models import Request
    from snakemake_executor_plugin_firnline_lsf.checkup import run_probe
    from snakemake_executor_plugin_firnline_lsf.request import resource_arguments

    if args.gpus is not None and args.gpus < 0:
        raise FirnlineError("--gpus must be 0 or more.")
    site = _show_site(args.profile)
    _show_commands()
    campaign = plan_campaign(args.configfile, Path.cwd(), results=args.results)
    print("\nRequests (each also gets -J and -o)")
    for task in campaign.tasks:
        own = site.overridden(task.request.lsf)
        line = shlex.join(["bsub", *resource_arguments(task.request, own)])
        for spec in task.job_specs():
            print(f"  {spec.title}{' (finished)' * task.finished}\n    {line}")
            if own.setup != site.setup:
                print(f"    setup: {json.dumps(own.setup)}")
    if not args.submit:
        return 0
    requests = [task.request for task in campaign.tasks]
    model = next((request for request in requests if request.gpus), Request())
    gpus = min(model.gpus, 1) if args.gpus is None else args.gpus
    request = Request(gpus=gpus, mem_mb=2048, minutes=5, lsf=model.lsf if gpus else {})
    print(
        f"\nProbe\n  bsub {shlex.join(resource_arguments(request, site.overridden(request.lsf)))}"
    )
    nodes = max((request.nodes for request in requests), default=1)
    return 0 if run_probe(site, campaign.folder, campaign.results, request, nodes) else 1


def _show_site(profile: Path) -> "Site":
    from firnline.config.document import read_document
    from snakemake_executor_plugin_firnline_lsf.site import configured_unit, load_site

    if not (profile / "config.yaml").is_file():
        raise FirnlineError(
            f"There is no profile at {profile}/config.yaml. Run this in a campaign folder, or "
            "name the profile's folder with --profile."
        )
    options = read_document(profile / "config.yaml").data or {}
    file = profile / name if (name := options.get("firnline-lsf-site")) else None
    site = load_site(file)
    settings: dict[str, Any] = site.model_dump() | {"jobs": options.get("jobs")}
    print(f"Site settings ({file or 'defaults'})")
    for key, value in settings.items():
        text = "(default)" if value is None else json.dumps(value, ensure_ascii=False)
        if key == "mem_unit" and value == "auto":
            unit = configured_unit()
            text += f": {unit}" if unit else ": no LSF_UNIT_FOR_LIMITS, so -M is KB and rusage MB"
        print(f"  {key:16} {text}{' MB' * (key == 'max_mem' and value is not None)}")
    return site


def _show_commands() -> None:
    print("\nLSF's commands")
    for name in ("bsub", "bjobs", "bkill", "bhist", "blaunch"):
        print(f"  {name:16} {shutil.which(name) or 'not on the PATH'}")
