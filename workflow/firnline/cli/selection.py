"""How a command finds the campaign, and a run in it."""

import argparse
import sys
from pathlib import Path

from firnline.errors import FirnlineError, suggest
from firnline.lineage.run import Run, finished_lineages, load_run
from firnline.planning.campaign import plan_campaign, stored_results
from firnline.planning.entries import DEFAULT_CONFIG
from firnline.records.layout import KeyFolder, key_folders
from firnline.text import label_text

SWEEP_HELP = "a sweep's name, NAME/KEY, a key, or the path of a run"


def add_campaign_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--configfile", type=Path, default=DEFAULT_CONFIG, metavar="FILE")
    parser.add_argument("--results", metavar="DIR", help="in place of the config's `results:`")


def results_of(args: argparse.Namespace) -> Path:
    return stored_results(args.configfile, Path.cwd(), args.results)


def find_run(args: argparse.Namespace) -> Run:
    """The run that `args.sweep` means. A name means the config's, or else the latest finished."""
    given = Path(args.sweep)
    if "/" in args.sweep and given.exists():
        return load_run(given)
    folders = key_folders(results_of(args), "sweeps")
    name, _, key = args.sweep.partition("/")
    named = [f for f in folders if f.path.parent.name == name and f.path.name.startswith(key)]
    matching = named or [f for f in folders if len(name) >= 6 and f.path.name.startswith(name)]
    current = [] if key else _in_config(args, name)
    if not (matching or current):
        guess = suggest(name, sorted({folder.path.parent.name for folder in folders}))
        raise FirnlineError(f"No run of '{args.sweep}' has been launched. {guess}")
    finished = [folder for folder in current if finished_lineages(folder.path)]
    if 0 < len(finished) < len(current):
        print(f"{len(finished)} of {name}'s {len(current)} runs have finished.", file=sys.stderr)
    if not finished:
        finished = _latest([folder for folder in matching if finished_lineages(folder.path)])
        if current and finished:
            print(
                f"The config's run is unfinished; this is an earlier {name}.",
                file=sys.stderr,
            )
    if not finished:
        raise FirnlineError(f"No run of '{args.sweep}' has finished. See `firnline status`.")
    if len(finished) > 1:
        listed = (
            f"  {f.path.parent.name}/{f.path.name}  {label_text(f.plan().label)}"
            for f in finished[:40]
        )
        raise FirnlineError("\n".join([f"'{args.sweep}' has several runs. Name one:", *listed]))
    return load_run(finished[0].path)


def _in_config(args: argparse.Namespace, name: str) -> list[KeyFolder]:
    try:
        campaign = plan_campaign(args.configfile, Path.cwd(), only=[name], results=args.results)
    except FirnlineError:
        return []
    return list(dict.fromkeys(result.folder for result in campaign.entries["sweeps", name]))


def _latest(folders: list[KeyFolder]) -> list[KeyFolder]:
    """The newest run at each point of the grid."""
    plans = sorted(((f.plan(), f) for f in folders), key=lambda pair: pair[0].created)
    return list({repr(plan.label): folder for plan, folder in plans}.values())
