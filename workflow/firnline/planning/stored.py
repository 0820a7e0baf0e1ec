"""Tasks from stored plans alone: pins, and launches that the config has moved past."""

from pathlib import Path
from typing import Any

from firnline.config.campaign import Entry, Pin
from firnline.config.prepared import PreparedConfig
from firnline.config.windows import WindowsConfig
from firnline.errors import FirnlineError
from firnline.planning.requests import data_request, run_request
from firnline.planning.task import Task
from firnline.records.layout import KeyFolder, key_folders
from firnline.records.models import STAGES, Plan
from firnline.training.settings import RunSettings


def stored_task(folder: KeyFolder) -> Task:
    if not folder.plan_file.exists():
        raise FirnlineError(
            f"{folder.path} is needed by a stored plan and is gone. Restore it, or delete the "
            "results that were made from it."
        )
    return Task(folder, folder.plan(), folder.request())


def unfinished(results: Path) -> list[Task]:
    tasks = (stored_task(folder) for stage in STAGES for folder in key_folders(results, stage))
    return [task for task in tasks if not task.finished]


def variants_of(plan: Plan) -> list[dict[str, Any]]:
    model = PreparedConfig if "prepare" in plan.settings else WindowsConfig
    return model.model_validate(plan.settings).variants()


def pinned(entry: Entry, pin: Pin, results: Path) -> list[Task]:
    folders = key_folders(results, entry.stage)
    return [_requested(stored_task(_find(key, entry, folders)), pin) for key in pin.pin]


def _find(key: str, entry: Entry, folders: list[KeyFolder]) -> KeyFolder:
    """Under the entry's own name or, after a rename, under any."""
    own = [folder for folder in folders if folder.path.parent.name == entry.name]
    for candidates in (own, folders):
        found = [f for f in candidates if len(key) >= 6 and f.path.name.startswith(key.lower())]
        if len({folder.path.name for folder in found}) == 1:
            return found[0]
    keys = ", ".join(folder.path.name for folder in own[:20]) or "none"
    raise FirnlineError(
        f"no single stored key starts with '{key}' (give at least 6 characters). "
        f"Stored for {entry.name}: {keys}. `firnline status` tells them apart."
    )


def _requested(task: Task, pin: Pin) -> Task:
    """What the entry leaves out stays as the last launch asked."""
    request = task.request
    if pin.resources and task.plan.stage == "sweeps":
        sweep = RunSettings.of(task.plan).model_copy(update={"resources": pin.resources})
        kept = {key: getattr(request, key) for key in ("generations", "keep", "stage")}
        request = run_request(sweep).model_copy(update=kept)
    elif pin.resources:
        request = data_request(pin.resources)
    if (pin.generations or 1) > 1 and "scheduler" not in task.plan.settings:
        raise FirnlineError(f"{task.plan.key} has no scheduler, so it has only one generation.")
    given = pin.model_dump(include={"generations", "keep", "stage"}, exclude_none=True)
    return Task(task.folder, task.plan, request.model_copy(update=given))
