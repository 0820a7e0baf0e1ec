"""What `firnline doctor` shows of a site."""

import json
import re
import shlex
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from firnline.compute.batch.asking import refusal_of
from firnline.compute.batch.checkup import run_probe
from firnline.compute.batch.job import BatchJob
from firnline.compute.batch.site import Profile, Site
from firnline.compute.batch.system import BatchSystem
from firnline.core.errors import FirnlineError
from firnline.core.records.layout import committed
from firnline.core.records.models import Request


@dataclass(frozen=True)
class Workload:
    """The jobs of a campaign, finished or not."""

    campaign: Path
    results: Path
    jobs: Sequence[BatchJob]


def examine(
    profile: Profile, workload: Callable[[], Workload], *, probe: bool, gpus: int | None
) -> bool:
    """True if all is well."""
    system, file, site = profile.system, profile.site_file, profile.site()
    lines, remarks = [], {}
    with suppress(FirnlineError):  # Without the commands, the requests can still be shown.
        client = system.client(site.command_timeout)
        client.learn_site()
        lines, remarks, site = client.advice(site), client.remarks(site), client.completed(site)
    print(f"Site settings ({file or 'defaults'})")
    _show_settings(site.model_dump() | {"jobs": profile.options.get("jobs")}, remarks)
    print(f"\n{system.name}'s commands")
    for name in system.commands:
        print(f"  {name:16} {shutil.which(name) or 'not on the PATH'}")
    work = workload()
    _show_requests(system, work, site)
    try:
        return _probe(system, work, site, gpus, lines) if probe else True
    finally:
        if lines:
            print(f"\nLines for {file or 'site.yaml'}", *(f"  {line}" for line in lines), sep="\n")


def _show_settings(settings: dict[str, Any], remarks: dict[str, str]) -> None:
    for key, value in settings.items():
        text = "(default)" if value is None else json.dumps(value, ensure_ascii=False)
        if key in remarks:
            text += f": {remarks[key]}"
        if key == "max_mem" and value is not None:
            text += " MB"
        print(f"  {key:16} {text}")


def _show_requests(system: BatchSystem, work: Workload, site: Site) -> None:
    print("\nRequests (each also gets a name and a file for its report)")
    for job in work.jobs:
        own = site.overridden(job.request.overrides(system.profile))
        line = shlex.join([system.commands.submit, *system.arguments(job.request, own)])
        finished = bool(job.manifest and committed(job.manifest).exists())
        print(f"  {job.title}{' (finished)' if finished else ''}\n    {line}")
        if own.setup != site.setup:
            print(f"    setup: {json.dumps(own.setup)}")


def _probe(
    system: BatchSystem, work: Workload, site: Site, gpus: int | None, lines: list[str]
) -> bool:
    """What the site turns out to need is added to `lines`."""
    requests = [job.request for job in work.jobs]
    model = next((request for request in requests if request.gpus), Request())
    gpus = min(model.gpus, 1) if gpus is None else gpus
    own = model.overrides(system.profile) if gpus else {}
    request = Request(gpus=gpus, mem_mb=2048, minutes=5).model_copy(update={system.profile: own})
    arguments, submit = system.arguments(request, site.overridden(own)), system.commands.submit
    print(f"\nProbe\n  {submit} {shlex.join(arguments)}")
    nodes = max((request.nodes for request in requests), default=1)
    try:
        is_well = run_probe(
            system.client(site.command_timeout), site, work.campaign, work.results, request, nodes
        )
    except FirnlineError as error:
        said = str(error).partition(f"refused by {submit}:")[2]
        lines += [
            line for words, line in system.cures.items() if re.search(words, said, re.IGNORECASE)
        ]
        raise
    client = system.client(site.command_timeout)
    if (site.max_array or 0) > 1 and (refusal := refusal_of(client, arguments, 2)):
        lines.append(f"max_array: 0  # to an array, {submit} said: {refusal}")
    return is_well
