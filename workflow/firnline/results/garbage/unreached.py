"""What no config reaches, and which of that may go."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from firnline.core.errors import FirnlineError, suggest
from firnline.core.records import sources
from firnline.core.records.layout import RUNS, KeyFolder, key_folders
from firnline.planning.campaign import Campaign
from firnline.planning.claims import live_claims
from firnline.planning.planned import PlannedResult
from firnline.planning.stages.registry import sections
from firnline.planning.stored import SHORTEST_KEY
from firnline.results.garbage.environments import unneeded_copies
from firnline.results.garbage.liveness import live_jobs
from firnline.results.garbage.mentions import mentioned
from firnline.results.garbage.removal import TRASH
from firnline.train.lineage.run import finished_lineages, taken_over

_FROZEN = re.compile(r"\.?\w+-[0-9a-f]{12}(\.\w+\.tmp)?")


@dataclass(frozen=True)
class Unreached:
    path: Path
    kept_because: str | None = None
    remark: str = ""
    is_environment: bool = False


def find_unreached(campaigns: Sequence[Campaign], named: Sequence[str] = ()) -> list[Unreached]:
    """In an order in which they can go: downstream first. Writes nothing."""
    results = campaigns[0].results
    _require_plans(results)
    planned = {result.folder: result for campaign in campaigns for result in campaign.planned}
    stored = [folder for section in sections()[::-1] for folder in key_folders(results, section)]
    unreached = [folder for folder in stored if folder not in planned]
    chosen = {word: _matching(word, stored) for word in named}
    released = {folder for folders in chosen.values() for folder in folders}

    kept = live_jobs(unreached)
    claims = live_claims(results)
    for claim, who in claims:
        for key in claim.keys:
            kept.setdefault(KeyFolder(results / key), f"a live launch wants it: {who}")
    busy = list(kept)
    for folder in unreached:
        if folder not in released and _is_finished_run(folder):
            kept.setdefault(folder, "a finished run; name it to delete it")
    for folder in (*busy, *live_jobs(filter(_may_take_over, planned))):
        for name in folder.request().alike if _may_take_over(folder) else ():
            kept.setdefault(KeyFolder(results / name), f"{folder.relative} may take over its work")
    kept |= dict.fromkeys(planned, "the config asks for it")
    by_key: dict[str, list[KeyFolder]] = {}
    for folder in stored:
        by_key.setdefault(folder.path.name, []).append(folder)
    waiting = list(kept)
    while waiting:
        user = waiting.pop()
        for needed in _needs(user, planned.get(user), campaigns[0].folder, by_key):
            if needed not in kept:
                kept[needed] = f"{user.relative} needs it"
                waiting.append(needed)

    for word, folders in chosen.items():
        # A sweep's name means its earlier runs, so only a name that frees nothing is a mistake.
        if all(folder in kept for folder in folders):
            why = [f"  {folder.relative}: {kept[folder]}" for folder in folders[:20]]
            raise FirnlineError("\n".join([f"'{word}' cannot go, so nothing was deleted.", *why]))
    found = [Unreached(f.path, kept.get(f), _remark(f, campaigns[0].folder)) for f in unreached]
    found += _frozen(results, kept, planned.values()) + _leftovers(results)
    for copy, is_shared in ({} if claims else unneeded_copies(results, kept)).items():
        because = "another campaign uses it" if is_shared else None
        found.append(Unreached(copy, because, "a kept environment", is_environment=True))
    return found


def _may_take_over(folder: KeyFolder) -> bool:
    is_waiting = folder.request_file.exists() and not (folder.path / "ledger").exists()
    return is_waiting and bool(folder.request().alike)


def _require_plans(results: Path) -> None:
    """Without its plan, nothing tells what a result needs."""
    for section in sections():
        for record in results.glob(f"{section}/*/*/committed.*.json"):
            if not (plan := KeyFolder(record.parent).plan_file).exists():
                raise FirnlineError(
                    f"{plan} is gone, so nothing was deleted. Restore it, or delete its folder."
                )


def _remark(folder: KeyFolder, campaign: Path) -> str:
    if folder.section != RUNS:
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
        if len(key) >= SHORTEST_KEY
        and folder.path.name.startswith(key)
        and above in ("", folder.path.parent.name, folder.relative.rpartition("/")[0])
    ]
    if len(found) > 1:
        listed = ", ".join(folder.relative for folder in found[:20])
        raise FirnlineError(f"'{word}' means several keys: {listed}. Name one in full.")
    if not found:
        names = sorted({f.path.parent.name for f in stored if f.section == RUNS})
        raise FirnlineError(f"No stored sweep or key is called '{word}'. {suggest(word, names)}")
    return found


def _needs(
    folder: KeyFolder,
    result: PlannedResult | None,
    campaign: Path,
    by_key: dict[str, list[KeyFolder]],
) -> Iterator[KeyFolder]:
    if result or folder.plan_file.exists():
        plan = result.plan if result else folder.plan()
        yield from map(folder.input, plan.inputs.values())
        listing = (result and result.sources) or sources.read_listing(folder)
        yield from mentioned(plan, listing, campaign, folder.results, by_key)
    if taken := taken_over(folder.path):
        yield from (KeyFolder(folder.results / name) for name in taken.windows)


def _frozen(
    results: Path, kept: Iterable[KeyFolder], planned: Iterable[PlannedResult]
) -> list[Unreached]:
    needed = {folder.plan().code.frozen for folder in kept if folder.plan_file.exists()}
    needed |= {result.plan.code.frozen for result in planned}
    return [
        Unreached(path)
        for path in sorted(results.glob("frozen/*"))
        if path.is_dir() and _FROZEN.fullmatch(path.name) and path.name not in needed
    ]


def _leftovers(results: Path) -> list[Unreached]:
    """Of a `gc` that was interrupted."""
    places = (*(f"{section}/*" for section in sections()), "frozen")
    return [Unreached(path) for place in places for path in results.glob(f"{place}/{TRASH}/*")]
