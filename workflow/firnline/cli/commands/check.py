"""firnline check"""

import argparse
import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from firnline.cli.selection import add_campaign_options, find_keys
from firnline.compute.cluster.gpus import visible_gpus
from firnline.core.errors import FirnlineError
from firnline.core.records.layout import RUNS, KeyFolder
from firnline.core.text import label_text, printable
from firnline.planning.campaign import Campaign, plan_campaign
from firnline.planning.entries import NAME
from firnline.planning.launch import launch
from firnline.planning.planned import PlannedResult

HELP = "rehearse a sweep on this machine: a first call, a resume and an exploit"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sweep", metavar="SWEEP", help="a sweep in the config, or one of its runs")
    add_campaign_options(parser)


def run(args: argparse.Namespace) -> int:
    is_name = re.fullmatch(NAME, args.sweep) and not re.fullmatch("[0-9a-f]{4,}", args.sweep)
    found = [] if is_name else find_keys(args, args.sweep)
    name = found[0].plan.name if found else args.sweep
    campaign = plan_campaign(args.configfile, Path.cwd(), only=[name], results=args.results)
    for warning in campaign.warnings:
        print(printable(f"warning: {warning}"))
    folders = {each.folder for each in found}
    if not (runs := [r for r in campaign.entries[RUNS, name] if not found or r.folder in folders]):
        raise FirnlineError(f"The config no longer asks for {args.sweep}, so it cannot be checked.")
    if not runs[0].snapshot:
        raise FirnlineError(f"{args.sweep} is pinned, so it has no code of today to check.")
    if len(runs) > 1:
        print(f"Checking the first of {len(runs)} runs: {label_text(runs[0].plan.label)}")
    scratch = Path(tempfile.mkdtemp(prefix="firnline-check-")).resolve()
    planned = {each.folder.relative: each for each in campaign.planned}
    keeps_logs = False
    try:
        for edge in runs[0].plan.inputs.values():
            _provide(planned[edge.folder], planned, scratch)
        stored = _launch(runs[0], scratch)
        status = _rehearse(stored)
        keeps_logs = status == 1
    finally:
        if not keeps_logs:
            shutil.rmtree(scratch, ignore_errors=True)
    if keeps_logs:
        print(f"The calls' logs and files are in {stored.folder.path}/trials")
    return status


def _launch(result: PlannedResult, scratch: Path) -> PlannedResult:
    """With today's code, even where an earlier launch of this key froze other."""
    plan = result.plan
    if result.snapshot:
        code = plan.code.model_copy(update={"frozen": result.snapshot.name})
        plan = plan.model_copy(update={"code": code})
    moved = replace(result, folder=KeyFolder(scratch / result.folder.relative), plan=plan)
    campaign = Campaign(Path.cwd(), scratch, [moved], {(plan.section, plan.name): [moved]})
    return launch(campaign, lambda _: None).planned[0]


def _provide(result: PlannedResult, planned: dict[str, PlannedResult], scratch: Path) -> None:
    """An input that is finished is read where it lies. Data that is not is made in `scratch`."""
    here = scratch / result.folder.relative
    if here.exists():
        return
    for edge in result.plan.inputs.values():
        _provide(planned[edge.folder], planned, scratch)
    if result.finished:
        (frozen := scratch / "frozen" / result.code.name).parent.mkdir(exist_ok=True)
        if result.plan.section != RUNS and not os.path.lexists(frozen):
            frozen.symlink_to(result.code)  # Windows load their transforms from there.
        here.parent.mkdir(parents=True, exist_ok=True)
        here.symlink_to(result.folder.path)
        return
    if result.plan.section == RUNS:
        raise FirnlineError(
            f"This sweep starts from {result.plan.name}, which has not finished. Launch that first."
        )
    print(f"Making {result.plan.section}/{result.plan.name}, which has not finished.", flush=True)
    for job in _launch(result, scratch).batch_jobs():
        if subprocess.run([*job.command, "--threads", str(os.cpu_count())]).returncode:
            raise FirnlineError(f"{job.title} failed, so the sweep cannot be checked.")


def _rehearse(result: PlannedResult) -> int:
    bundles = result.request.bundles
    gpus = math.ceil(sum(bundle.get("GPU", 0) for bundle in bundles))
    if gpus > len(visible_gpus() if gpus else []):
        print("This machine lacks the GPUs that a trial asks for, so the calls get none.")
        bundles, gpus = [{"CPU": bundle["CPU"]} for bundle in bundles], 0
    cpus = int(sum(bundle["CPU"] for bundle in bundles))
    one_trial = {"bundles": bundles, "cpus": cpus, "gpus": gpus, "local_copy": False}
    request = result.request.model_copy(update=one_trial).as_argument
    path = os.pathsep.join(filter(None, [str(result.code), os.environ.get("PYTHONPATH")]))
    module = ["-B", "-P", "-m", "firnline.train.runs.rehearsal"]
    command = [sys.executable, *module, str(result.folder.path), "--request", request]
    sys.stdout.flush()
    threads = {f"{name}_NUM_THREADS": str(cpus) for name in ("OMP", "MKL", "OPENBLAS")}
    return subprocess.run(command, env=os.environ | threads | {"PYTHONPATH": path}).returncode
