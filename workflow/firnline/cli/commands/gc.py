"""firnline gc"""

import argparse
import os
import sys
from functools import partial
from pathlib import Path

from firnline.core.config.values import size_text
from firnline.core.errors import FirnlineError
from firnline.core.records.layout import RUNS
from firnline.core.text import aligned, short_path
from firnline.planning.campaign import Campaign, plan_campaign, stored_results
from firnline.planning.claims import hold_results
from firnline.planning.entries import DEFAULT_CONFIG
from firnline.planning.naming import key_around, named
from firnline.results.garbage import removal
from firnline.results.garbage.environments import release
from firnline.results.garbage.rates import remove_rates_of_deleted_runs
from firnline.results.garbage.unreached import Unreached, find_unreached
from firnline.results.ranking.choice import checked

HELP = "list what the config no longer reaches, with sizes, and delete it with --yes"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs",
        nargs="*",
        metavar="RUN",
        help="finished runs that may go too: by label, key or path, or NAME for its earlier runs",
    )
    parser.add_argument("--yes", action="store_true", help="delete")
    parser.add_argument(
        "--configfile",
        type=Path,
        action="append",
        metavar="FILE",
        help="repeat it for each config that shares the results folder",
    )
    parser.add_argument("--results", metavar="DIR", help="in place of the config's `results:`")


def run(args: argparse.Namespace) -> int:
    files = args.configfile or [DEFAULT_CONFIG]
    results = stored_results(files[0], Path.cwd(), args.results)
    if not args.yes or not results.is_dir():
        unreached = _find(files, args)
        if size := _show(unreached, [each.path for each in unreached], "would go"):
            print(f"Nothing was deleted. Add --yes to free {size}.")
        return 0
    hold = partial(hold_results, results, partial(print, file=sys.stderr))
    try:
        with hold():
            unreached = _find(files, args)
            moved = {each.path: _set_aside(each, results) for each in unreached}
        size = _show(unreached, [aside or path for path, aside in moved.items()], "deleted")
        asides = list(filter(None, moved.values()))
        for aside in asides:
            removal.erase(aside)
        with hold():
            removal.remove_empty_parents(asides)
            remove_rates_of_deleted_runs(results)
    except OSError as error:
        raise FirnlineError(f"Cannot delete: {error}. Put that right and run gc again.") from None
    print(f"Freed {size}." if size else "Nothing was deleted.")
    return 0


def _set_aside(unreached: Unreached, results: Path) -> Path | None:
    if unreached.is_environment:
        return release(results, unreached.path)
    return None if unreached.kept_because else removal.set_aside(unreached.path)


def _find(files: list[Path], args: argparse.Namespace) -> list[Unreached]:
    campaigns = _plan(files, args.results)
    return find_unreached(
        campaigns, [key for word in args.runs for key in _keys(checked(word), campaigns[0])]
    )


def _keys(word: str, campaign: Campaign) -> list[str]:
    """A sweep's name is left as it is, since here it means the earlier runs."""
    runs, path = campaign.results / RUNS, Path(word)
    name = word.rstrip("/").removeprefix(f"{RUNS}/")
    if "/" not in name and name not in ("", ".", "..") and os.path.isdir(runs / name):
        return [name]
    if "/" in word and os.path.isdir(path) and path.resolve().parent == runs.resolve():
        return [path.resolve().name]
    if "/" in word and (around := key_around(path)) and around.path != path.resolve():
        raise FirnlineError(
            f"{word} is only a part of {around.relative}, and gc deletes a result whole. "
            "Name that if all of it is to go."
        )
    try:
        return [str(each.folder.path) for each in named(word, lambda: campaign)]
    except FirnlineError:
        if "=" in word:
            raise
        return [word]  # It may be a key of another section.


def _plan(files: list[Path], results: str | None) -> list[Campaign]:
    try:
        campaigns = [plan_campaign(file, Path.cwd(), results=results) for file in files]
    except FirnlineError as error:
        raise FirnlineError(
            f"{error}\nNothing was deleted: gc needs a sound config to tell what is still wanted."
        ) from None
    for file, campaign in zip(files, campaigns, strict=True):
        if campaign.results != campaigns[0].results:
            raise FirnlineError(f"{file} and {files[0]} differ in `results:`. Run gc for each.")
    return campaigns


def _show(unreached: list[Unreached], places: list[Path], verb: str) -> str | None:
    """Returns the size of all that goes, if anything does."""
    rows, going = [], []
    for each, place in zip(unreached, places, strict=True):
        size = removal.size_of(place)
        fate = f"kept: {each.kept_because}" if each.kept_because else verb
        if each.remark:
            fate += f" ({each.remark})"
        rows.append((short_path(each.path), size_text(size), fate))
        going += [] if each.kept_because else [size]
    print("\n".join(aligned(rows)) or "The config reaches everything that is stored.", flush=True)
    return size_text(sum(going)) if going else None
