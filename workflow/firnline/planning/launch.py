"""What a real launch writes before any job starts: frozen code, plans and requests."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from firnline.errors import FirnlineError
from firnline.planning.campaign import Campaign
from firnline.planning.changes import differences
from firnline.planning.task import Task
from firnline.records import sources
from firnline.records.environment import describe_environment
from firnline.records.files import create_once, digest, json_bytes, replace_file, replace_link
from firnline.records.layout import key_folders, restore

_EXPLAINED = 5


def launch(campaign: Campaign, say: Callable[[str], None]) -> Campaign:
    """Returns the campaign with each task as it now stands on disk."""
    try:
        for line in _new_keys(campaign):
            say(line)
        waiting = any(not task.finished for task in campaign.tasks)
        environment = _store_environment(campaign.results) if waiting else ""
        tasks = [_store(task, environment) for task in campaign.tasks]
        if campaign.keys:
            campaign.keys.save()
    except OSError as error:
        raise FirnlineError(
            f"Cannot write to {campaign.results}: {error}. Free some space, or set `results:` to "
            "a folder that you can write."
        ) from None
    return replace(campaign, tasks=tasks)


def _store_environment(results: Path) -> str:
    environment = describe_environment()
    name = f"environment-{digest(environment)[:12]}.json"
    if not (file := results / "frozen" / name).exists() and create_once(
        file, json_bytes(environment)
    ):
        file.chmod(0o444)
    return name


def _store(task: Task, environment: str) -> Task:
    folder = task.folder
    if restore(task.tracked):
        if task.request.generations is not None:
            replace_link(folder.path / "lineage.json", task.tracked.name)
            asked = folder.request() if folder.request_file.exists() else None
            if not asked or asked.generations != task.request.generations:
                replace_file(folder.request_file, task.request.to_bytes())
        return task
    request = task.request
    # A resumed launch is still compared with the packages of its own day.
    request = request.model_copy(update={"environment": request.environment or environment})
    if task.snapshot and task.snapshot.name == task.plan.code.frozen:
        task.snapshot.write(folder.results)
    replace_file(folder.request_file, request.to_bytes())
    if task.sources and not folder.plan_file.exists():
        sources.write_listing(folder, task.sources)
    plan = task.plan
    if not create_once(folder.plan_file, plan.to_bytes()):
        # An earlier launch's plan wins, unless its code is gone.
        plan = folder.plan().model_copy(update={"label": plan.label})
        if not (folder.results / "frozen" / plan.code.frozen).exists():
            if not task.snapshot:
                raise FirnlineError(
                    f"The frozen code of {folder.relative}, frozen/{plan.code.frozen}, is gone. "
                    "Restore it, or launch the entry from the config without `pin:`."
                )
            plan = task.plan
            replace_file(folder.plan_file, plan.to_bytes())
    return replace(task, plan=plan, request=request)


def _new_keys(campaign: Campaign) -> list[str]:
    """Why each entry that has run before gets a new key."""
    lines = []
    for (stage, name), tasks in campaign.entries.items():
        new = [task for task in tasks if not task.folder.plan_file.exists()]
        folders = key_folders(campaign.results, stage, name) if new else []
        earlier = sorted(((f.plan(), f) for f in folders), key=lambda pair: pair[0].created)
        for task in new[:_EXPLAINED] if earlier else []:
            alike = [pair for pair in earlier if pair[0].label == task.plan.label]
            plan, folder = (alike or earlier)[-1]
            causes = differences(plan, task.plan, sources.read_listing(folder), task.sources)
            lines.append(f"{stage}/{name} gets the new key {task.plan.key}. Since {plan.key}:")
            lines += [f"  {cause}" for cause in causes]
        if earlier and len(new) > _EXPLAINED:
            lines.append(f"{stage}/{name} gets {len(new) - _EXPLAINED} more new keys.")
    return lines
