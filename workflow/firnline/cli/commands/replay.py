"""firnline replay"""

import argparse
import math
import os
import subprocess
import sys

from firnline.cli.selection import SWEEP_HELP, add_campaign_options, find_run
from firnline.code.freezing.frozen import FrozenCode
from firnline.core.errors import FirnlineError
from firnline.core.records.environment import changed_packages, describe_environment
from firnline.core.records.layout import KeyFolder
from firnline.core.records.releases import replay_module
from firnline.train.lineage.origin import parent_runs, refitted_runs
from firnline.train.lineage.run import Run

HELP = "retrain the winner's schedule from the frozen code, and say whether it matches"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sweep", metavar="RUN", help=SWEEP_HELP)
    add_campaign_options(parser)


def run(args: argparse.Namespace) -> int:
    found = find_run(args)
    # Each starts from its parent's stored winner, so one that differs does not spoil the next.
    line = [*parent_runs(found.folder), found]
    runs = {each.folder: each for run in line for each in (*refitted_runs(run), run)}
    statuses = [_replay(each) for each in runs.values()]
    if len(statuses) > 1 and any(statuses):
        print(f"{sum(map(bool, statuses))} of these {len(statuses)} runs did not match.")
    return next(filter(None, statuses), 0)


def _replay(found: Run) -> int:
    folder = KeyFolder(found.folder)
    code = FrozenCode.of(folder.results, folder.plan())
    if not code.path.is_dir():
        raise FirnlineError(f"The run's frozen code, {code.path}, is gone. Restore it.")
    request = folder.request()
    one_trial = {
        "generations": found.lineage.generations,
        "cpus": int(sum(bundle["CPU"] for bundle in request.bundles)),
        "gpus": math.ceil(sum(bundle.get("GPU", 0) for bundle in request.bundles)),
    }
    asked = request.model_copy(update=one_trial).model_dump_json()
    path = os.pathsep.join(filter(None, [str(code.path), os.environ.get("PYTHONPATH")]))
    module = ["-B", "-P", "-m", replay_module(code.path)]
    command = [sys.executable, *module, str(folder.path), "--request", asked]
    print(f"Replaying {folder.relative} from frozen/{code.path.name}", flush=True)
    # Frozen code that recorded its imports names the changed packages itself.
    if "imported" not in found.lineage.model_fields_set:
        changed = changed_packages(found.lineage.environment, describe_environment())
        moves = [f"{name} {old} -> {new}" for name, (old, new) in changed.items() if old and new]
        if moves:
            print(f"Installed packages have changed since the run: {', '.join(moves)}.", flush=True)
    return subprocess.run(command, env=os.environ | {"PYTHONPATH": path}).returncode
