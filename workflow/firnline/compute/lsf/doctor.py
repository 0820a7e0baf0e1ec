"""What `firnline doctor` shows of an LSF site."""

import json
import re
import shlex
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from firnline.compute.batch.system import Workload
from firnline.compute.lsf.asking import refusal_of
from firnline.compute.lsf.checkup import run_probe
from firnline.compute.lsf.client import COMMANDS, Client
from firnline.compute.lsf.parameters import Parameters, configured_unit, read_parameters
from firnline.compute.lsf.request import resource_arguments
from firnline.compute.lsf.site import Site, load_site, profile_options, site_file
from firnline.core.errors import FirnlineError
from firnline.core.records.layout import committed
from firnline.core.records.models import Request

# By the words of a refusal. Only the site can say what the value is.
_CURES = {
    r"project|\baccount|allocation|-P\b": "project: YOUR-PROJECT",
    r"queue": "queue: YOUR-QUEUE  # `bqueues` lists them",
    r"\bgroup|-G\b": "extra_args: [-G, YOUR-GROUP]  # `bugroup` lists them",
    r"\bgpu|ngpus": 'gpu_args: [-R, "rusage[ngpus_physical={gpus}]"]  # the older syntax',
    r"memlimit|\bunit": "mem_unit: MB  # or the unit that the site's guide gives",
}


def examine(
    profile: Path, workload: Callable[[], Workload], *, probe: bool, gpus: int | None
) -> bool:
    file = site_file(profile)
    given, parameters = load_site(file), None
    with suppress(FirnlineError):  # Without LSF, the requests can still be shown.
        parameters = read_parameters(Client(given.command_timeout))
    site = given.completed(parameters or Parameters())
    print(f"Site settings ({file or 'defaults'})")
    _show_settings(site.model_dump() | {"jobs": profile_options(profile).get("jobs")})
    print("\nLSF's commands")
    for name in (*COMMANDS, "blaunch"):
        print(f"  {name:16} {shutil.which(name) or 'not on the PATH'}")
    work = workload()
    _show_requests(work, site)
    lines = _lines_by_parameters(given, parameters) if parameters else []
    try:
        return _probe(work, site, gpus, lines) if probe else True
    finally:
        if lines:
            print(f"\nLines for {file or 'site.yaml'}", *(f"  {line}" for line in lines), sep="\n")


def _show_settings(settings: dict[str, Any]) -> None:
    for key, value in settings.items():
        text = "(default)" if value is None else json.dumps(value, ensure_ascii=False)
        if key == "mem_unit" and value == "auto":
            unit = configured_unit()
            text += f": {unit}" if unit else ": no LSF_UNIT_FOR_LIMITS, so -M is KB and rusage MB"
        if key == "max_mem" and value is not None:
            text += " MB"
        print(f"  {key:16} {text}")


def _show_requests(work: Workload, site: Site) -> None:
    print("\nRequests (each also gets -J and -o)")
    for job in work.jobs:
        own = site.overridden(job.request.lsf)
        line = shlex.join(["bsub", *resource_arguments(job.request, own)])
        finished = bool(job.manifest and committed(job.manifest).exists())
        print(f"  {job.title}{' (finished)' if finished else ''}\n    {line}")
        if own.setup != site.setup:
            print(f"    setup: {json.dumps(own.setup)}")


def _lines_by_parameters(given: Site, parameters: Parameters) -> list[str]:
    lines = []
    if parameters.per_task and given.mem_per != "task":
        why = "the settings say host" if given.mem_per else "this spares asking it"
        lines.append(f"mem_per: task  # bparams has RESOURCE_RESERVE_PER_TASK, and {why}")
    if (given.max_array or 0) > parameters.max_array:
        lines.append(f"max_array: {parameters.max_array}  # LSF's MAX_JOB_ARRAY_SIZE")
    return lines


def _probe(work: Workload, site: Site, gpus: int | None, lines: list[str]) -> bool:
    """What the site turns out to need is added to `lines`."""
    requests = [job.request for job in work.jobs]
    model = next((request for request in requests if request.gpus), Request())
    gpus = min(model.gpus, 1) if gpus is None else gpus
    request = Request(gpus=gpus, mem_mb=2048, minutes=5, lsf=model.lsf if gpus else {})
    arguments = resource_arguments(request, site.overridden(request.lsf))
    print(f"\nProbe\n  bsub {shlex.join(arguments)}")
    nodes = max((request.nodes for request in requests), default=1)
    try:
        is_well = run_probe(site, work.campaign, work.results, request, nodes)
    except FirnlineError as error:
        said = str(error).partition("refused by bsub:")[2]
        lines += [line for words, line in _CURES.items() if re.search(words, said, re.IGNORECASE)]
        raise
    client = Client(site.command_timeout)
    if (site.max_array or 0) > 1 and (refusal := refusal_of(client, arguments, "[1-2]")):
        lines.append(f"max_array: 0  # to an array, bsub said: {refusal}")
    return is_well
