"""Freezing a whole launch for a controller that starts later, and planning from that."""

import shutil
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

from firnline.code.freezing.library import SOURCE_ROOT, Library, workflow_folder
from firnline.code.freezing.snapshot import Snapshot
from firnline.compute.batch.submitted import SubmittedFolder, SubmittedLaunch, Wanted
from firnline.core.files import replace_file, walk_files
from firnline.core.records.layout import KeyFolder
from firnline.core.records.models import Request, now
from firnline.planning.campaign import Campaign
from firnline.planning.planned import PlannedResult
from firnline.planning.stored import stored_result


def freeze_launch(
    campaign: Campaign,
    system: str,
    profile: Mapping[str, bytes],
    request: Request,
    arguments: Sequence[str],
) -> SubmittedFolder:
    """`campaign` has been launched, and is still claimed."""
    for earlier in SubmittedFolder.every(campaign.results):
        if earlier.outcome() and not earlier.is_running():
            shutil.rmtree(earlier.path / "frozen", ignore_errors=True)
    start = now()
    name = f"{start.replace(':', '').partition('+')[0]}-{uuid.uuid4().hex[:4]}"
    folder = SubmittedFolder(SubmittedFolder.home(campaign.results) / name)
    snapshot = Snapshot(
        "controller", {**_workflow(campaign.folder), **profile}, library="workflow/"
    )
    snapshot.write(folder.path)
    wanted = [
        Wanted(folder=each.folder.relative, request=each.request, is_only_input=each.is_only_input)
        for each in campaign.planned
    ]
    due = next(each for each in campaign.planned if not each.finished)
    request = request.model_copy(update={"kept": due.request.kept})
    launch = SubmittedLaunch(
        start=start,
        system=system,
        wanted=wanted,
        code=snapshot.name,
        request=request,
        arguments=list(arguments),
    )
    replace_file(folder.record, launch.to_bytes())
    return folder


def _workflow(campaign: Path) -> dict[str, bytes]:
    """Laid out like a checkout."""
    home, default = workflow_folder(), "profiles/default"
    folders = {name: home / name for name in ("rules", "scripts")}
    folders[default] = (campaign if (campaign / default).is_dir() else home) / default
    for executor in SOURCE_ROOT.glob("snakemake_executor_plugin_firnline*"):
        folders[f"workflow/{executor.name}"] = executor
    files = {
        f"{place}/{name}": (folder / name).read_bytes()
        for place, folder in folders.items()
        for name in walk_files(folder, follow_links=True)
        if "__pycache__" not in name
    }
    files |= {f"workflow/{name}": content for name, content in Library().files.items()}
    return files | {"Snakefile": (home / "Snakefile").read_bytes()}


def plan_submitted(path: Path, campaign: Path) -> Campaign:
    """Neither the config nor any live code is read."""
    folder, planned = SubmittedFolder(path), []
    for wanted in folder.read().wanted:
        stored = stored_result(KeyFolder(folder.results / wanted.folder))
        planned.append(
            PlannedResult(
                stored.folder, stored.plan, wanted.request, is_only_input=wanted.is_only_input
            )
        )
    return Campaign(campaign.resolve(), folder.results, planned, is_submitted=True)
