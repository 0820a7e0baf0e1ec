"""Results from stored plans alone: pins, inputs, and launches that the config has moved past."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from firnline.core.errors import FirnlineError
from firnline.core.records.layout import KeyFolder, key_folders
from firnline.core.records.models import Edge
from firnline.planning.entries import Entry, Pin
from firnline.planning.planned import PlannedResult
from firnline.planning.stages.registry import sections

SHORTEST_KEY = 6


def stored_result(folder: KeyFolder) -> PlannedResult:
    if not folder.plan_file.exists():
        raise FirnlineError(
            f"{folder.path} is needed by a stored plan and is gone. Restore it, or delete the "
            "results that were made from it."
        )
    return PlannedResult(folder, folder.plan(), folder.request())


def all_keys(results: Path) -> list[KeyFolder]:
    return [folder for section in sections() for folder in key_folders(results, section)]


def unfinished(results: Path) -> list[PlannedResult]:
    """Without the draws that a later launch has dropped, and what was to be made from them."""
    stored = [stored_result(folder) for folder in all_keys(results)]
    dropped = _dropped_draws(stored)
    due = [each for each in stored if not each.finished]
    left_out = {each.folder.relative for each in due if _was_dropped(each, dropped)}
    while left_out:
        due = [each for each in due if each.folder.relative not in left_out]
        left_out = {
            each.folder.relative
            for each in due
            if any(edge.folder in left_out for edge in each.plan.inputs.values())
        }
    return due


def _dropped_draws(stored: list[PlannedResult]) -> dict[tuple[str, int], int]:
    """By sweep and number, when a launch last asked for a run without that draw."""
    dropping = (each for each in stored if each.request.rivalry.drop_samples)
    return {
        (each.plan.name, number): _last_asked(each)
        for each in sorted(dropping, key=_last_asked)
        for number in each.request.rivalry.drop_samples or ()
    }


def _was_dropped(result: PlannedResult, dropped: dict[tuple[str, int], int]) -> bool:
    when = dropped.get((result.plan.name, result.plan.label.get("sample", -1)))
    return when is not None and when > _last_asked(result)


def _last_asked(result: PlannedResult) -> int:
    return result.folder.request_file.stat().st_mtime_ns


def with_inputs(
    wanted: Iterable[PlannedResult], others: Iterable[PlannedResult] = ()
) -> list[PlannedResult]:
    """These and all that they are made from: each once, inputs first.

    An input is looked for among these, then among `others`, and then on disk.
    """
    asked = {each.manifest: each for each in wanted}
    known = {each.manifest: each for each in others} | asked
    done: dict[Path, PlannedResult] = {}

    def visit(result: PlannedResult) -> None:
        for edge in result.plan.inputs.values():
            if (manifest := result.folder.input_manifest(edge)) not in done:
                visit(known.get(manifest) or _stored_input(result.folder, edge))
        done[result.manifest] = result

    for each in asked.values():
        visit(each)
    return list(done.values())


def _stored_input(user: KeyFolder, edge: Edge) -> PlannedResult:
    result = stored_result(user.input(edge))
    request = result.request.model_copy(update={"generations": edge.generations})
    return replace(result, request=request, is_only_input=True)


def pinned(entry: Entry, pin: Pin, results: Path) -> list[PlannedResult]:
    folders = key_folders(results, entry.stage.section)
    found = (stored_result(find(key, entry.name, folders)) for key in pin.pin)
    return [
        replace(
            each,
            request=each.stage.changed_request(each.plan, each.request, pin.given),
            resources=pin.given.get("resources"),
        )
        for each in found
    ]


def find(key: str, name: str, folders: list[KeyFolder]) -> KeyFolder:
    """Under the entry's own name or, after a rename, under any."""
    own = [folder for folder in folders if folder.path.parent.name == name]
    for candidates in (own, folders):
        found = [
            f
            for f in candidates
            if len(key) >= SHORTEST_KEY and f.path.name.startswith(key.lower())
        ]
        if len({folder.path.name for folder in found}) == 1:
            return found[0]
    keys = ", ".join(folder.path.name for folder in own[:20]) or "none"
    raise FirnlineError(
        f"no single stored key starts with '{key}' (give at least {SHORTEST_KEY} characters). "
        f"Stored for {name}: {keys}. `firnline status` tells them apart."
    )
