"""What no config reaches, which of that may go, and its removal."""

import json
import os
import re
import shutil
import stat
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from firnline.errors import FirnlineError, suggest
from firnline.lineage.run import finished_lineages
from firnline.planning.campaign import Campaign
from firnline.planning.claims import live_claims
from firnline.planning.task import Task
from firnline.records import sources
from firnline.records.layout import KeyFolder, key_folders
from firnline.records.models import STAGES
from firnline.upkeep.liveness import live_jobs

_TRASH = ".trash"
_FROZEN = re.compile(r"\.?\w+-[0-9a-f]{12}(\.\w+\.tmp)?")
_KEY_IN_PATH = re.compile(r"(?<=/)[0-9a-f]{12}\b")
_SHORTEST_KEY = 6


@dataclass(frozen=True)
class Unreached:
    path: Path
    kept_because: str | None = None
    remark: str = ""


def find_unreached(campaigns: Sequence[Campaign], named: Sequence[str] = ()) -> list[Unreached]:
    """In an order in which they can go: downstream first. Writes nothing."""
    results = campaigns[0].results
    _require_plans(results)
    tasks = {task.folder: task for campaign in campaigns for task in campaign.tasks}
    stored = [folder for stage in STAGES[::-1] for folder in key_folders(results, stage)]
    unreached = [folder for folder in stored if folder not in tasks]
    chosen = {word: _matching(word, stored) for word in named}
    released = {folder for folders in chosen.values() for folder in folders}

    kept = live_jobs(unreached)
    for claim, who in live_claims(results):
        for key in claim.keys:
            kept.setdefault(KeyFolder(results / key), f"a live launch wants it: {who}")
    for folder in unreached:
        if folder not in released and _is_finished_run(folder):
            kept.setdefault(folder, "a finished run; name it to delete it")
    kept |= dict.fromkeys(tasks, "the config asks for it")
    by_key: dict[str, list[KeyFolder]] = {}
    for folder in stored:
        by_key.setdefault(folder.path.name, []).append(folder)
    waiting = list(kept)
    while waiting:
        user = waiting.pop()
        for needed in _needs(user, tasks.get(user), campaigns[0].folder, by_key):
            if needed not in kept:
                kept[needed] = f"{user.relative} needs it"
                waiting.append(needed)

    for word, folders in chosen.items():
        # A sweep's name means its earlier runs, so only a name that frees nothing is a mistake.
        if all(folder in kept for folder in folders):
            why = [f"  {folder.relative}: {kept[folder]}" for folder in folders[:20]]
            raise FirnlineError("\n".join([f"'{word}' cannot go, so nothing was deleted.", *why]))
    found = [Unreached(f.path, kept.get(f), _remark(f, campaigns[0].folder)) for f in unreached]
    return found + _frozen(results, kept, tasks.values()) + _leftovers(results)


def _require_plans(results: Path) -> None:
    """Without its plan, nothing tells what a result needs."""
    for stage in STAGES:
        for record in results.glob(f"{stage}/*/*/committed.*.json"):
            if not (plan := KeyFolder(record.parent).plan_file).exists():
                raise FirnlineError(
                    f"{plan} is gone, so nothing was deleted. Restore it, or delete its folder."
                )


def _remark(folder: KeyFolder, campaign: Path) -> str:
    if not folder.relative.startswith("sweeps/"):
        # After a purge of scratch, the store may be the last copy.
        names = (source.name for source in sources.read_listing(folder))
        own = (name for name in names if not name.startswith(sources.PACKAGE))
        gone = next((name for name in own if not os.path.exists(campaign / name)), None)
        return f"cannot be made again: {gone} is gone" if gone else ""
    if _is_finished_run(folder):
        return ""
    return f"unfinished, with {len(list(folder.path.glob('ledger/*.json'))):,} checkpoint(s)"


def _is_finished_run(folder: KeyFolder) -> bool:
    return bool(finished_lineages(folder.path) or any(folder.path.glob("lineage-g*.json")))


def _matching(word: str, stored: list[KeyFolder]) -> list[KeyFolder]:
    """By sweep name, NAME/KEY, STAGE/NAME/KEY, key or path. A key may be cut short."""
    if by_path := [f for f in stored if "/" in word and f.path == Path(word).resolve()]:
        return by_path
    name = word.removeprefix("sweeps/").rstrip("/")
    if by_name := [f for f in stored if f.relative.startswith(f"sweeps/{name}/")]:
        return by_name
    above, _, key = word.rstrip("/").rpartition("/")
    found = [
        folder
        for folder in stored
        if len(key) >= _SHORTEST_KEY
        and folder.path.name.startswith(key)
        and above in ("", folder.path.parent.name, folder.relative.rpartition("/")[0])
    ]
    if len(found) > 1:
        listed = ", ".join(folder.relative for folder in found[:20])
        raise FirnlineError(f"'{word}' means several keys: {listed}. Name one in full.")
    if not found:
        names = sorted({f.path.parent.name for f in stored if f.relative.startswith("sweeps/")})
        raise FirnlineError(f"No stored sweep or key is called '{word}'. {suggest(word, names)}")
    return found


def _needs(
    folder: KeyFolder, task: Task | None, campaign: Path, by_key: dict[str, list[KeyFolder]]
) -> Iterator[KeyFolder]:
    """Its upstream, and each result whose files it has as sources or names in a setting."""
    if not task and not folder.plan_file.exists():
        return
    results = folder.results
    plan = task.plan if task else folder.plan()
    if plan.upstream:
        yield KeyFolder(results / plan.upstream)
    for key in _KEY_IN_PATH.findall(json.dumps(plan.settings)):  # As in `--pretrained PATH`.
        yield from by_key.get(key, [])
    for source in (task and task.sources) or sources.read_listing(folder):
        path = campaign / source.name
        for spelling in (Path(os.path.normpath(path)), Path(os.path.realpath(path))):
            if spelling.is_relative_to(results):
                yield KeyFolder(results.joinpath(*spelling.relative_to(results).parts[:3]))


def _frozen(results: Path, kept: Iterable[KeyFolder], tasks: Iterable[Task]) -> list[Unreached]:
    needed = {folder.plan().code.frozen for folder in kept if folder.plan_file.exists()}
    needed |= {task.plan.code.frozen for task in tasks}
    return [
        Unreached(path)
        for path in sorted(results.glob("frozen/*"))
        if path.is_dir() and _FROZEN.fullmatch(path.name) and path.name not in needed
    ]


def _leftovers(results: Path) -> list[Unreached]:
    """Of a `gc` that was interrupted."""
    places = (*(f"{stage}/*" for stage in STAGES), "frozen")
    return [Unreached(path) for place in places for path in results.glob(f"{place}/{_TRASH}/*")]


def size_of(path: Path) -> int:
    """The bytes that deleting `path` frees. Links are not followed."""
    total = 0
    for folder, _, names in () if path.is_symlink() else os.walk(path):
        for name in names:
            with suppress(OSError):  # A live job may be replacing it.
                total += os.lstat(os.path.join(folder, name)).st_size
    return total


def set_aside(path: Path) -> Path:
    """Make `path` vanish in one step, so that no launch ever finds half a result."""
    if path.parent.name == _TRASH:
        return path
    aside = path.parent / _TRASH / f"{path.name}-{uuid.uuid4().hex[:8]}"
    aside.parent.mkdir(exist_ok=True)
    return path.rename(aside)


def erase(aside: Path) -> None:
    if aside.is_symlink():
        aside.unlink(missing_ok=True)
        return
    shutil.rmtree(aside, ignore_errors=True)
    if aside.exists():  # A trainer may have left folders that are read-only.
        aside.chmod(stat.S_IRWXU)
        for folder, inner, _ in os.walk(aside):
            for path in (Path(folder, name) for name in inner):
                if not path.is_symlink():
                    path.chmod(stat.S_IRWXU)
        shutil.rmtree(aside)


def remove_empty_parents(asides: Iterable[Path]) -> None:
    """The caller holds the results, since a launch may be about to write there."""
    for trash in {aside.parent for aside in asides}:
        with suppress(OSError):
            trash.rmdir()
            trash.parent.rmdir()
