"""What `firnline doctor` shows of an LSF site."""

import json
import shlex
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from firnline.batch.lsf.checkup import run_probe
from firnline.batch.lsf.parameters import configured_unit
from firnline.batch.lsf.request import resource_arguments
from firnline.batch.lsf.site import Site, load_site
from firnline.batch.system import Workload
from firnline.config.document import read_document
from firnline.errors import FirnlineError
from firnline.records.layout import committed
from firnline.records.models import Request


def examine(
    profile: Path, workload: Callable[[], Workload], *, probe: bool, gpus: int | None
) -> bool:
    site = _show_site(profile)
    _show_commands()
    work = workload()
    print("\nRequests (each also gets -J and -o)")
    for job in work.jobs:
        own = site.overridden(job.request.lsf)
        line = shlex.join(["bsub", *resource_arguments(job.request, own)])
        finished = bool(job.manifest and committed(job.manifest).exists())
        print(f"  {job.title}{' (finished)' * finished}\n    {line}")
        if own.setup != site.setup:
            print(f"    setup: {json.dumps(own.setup)}")
    if not probe:
        return True
    requests = [job.request for job in work.jobs]
    model = next((request for request in requests if request.gpus), Request())
    gpus = min(model.gpus, 1) if gpus is None else gpus
    request = Request(gpus=gpus, mem_mb=2048, minutes=5, lsf=model.lsf if gpus else {})
    print(
        f"\nProbe\n  bsub {shlex.join(resource_arguments(request, site.overridden(request.lsf)))}"
    )
    nodes = max((request.nodes for request in requests), default=1)
    return run_probe(site, work.campaign, work.results, request, nodes)


def _show_site(profile: Path) -> Site:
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
