"""firnline watch"""

import argparse
import io
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from rich.console import Console
from rich.live import Live
from rich.text import Text

from firnline.cli.selection import SWEEP_HELP, add_campaign_options, config_and_folder
from firnline.core.errors import FirnlineError
from firnline.core.records.layout import RUNS, KeyFolder
from firnline.planning.campaign import Campaign, stored_results
from firnline.planning.entries import load_config
from firnline.planning.naming import named
from firnline.results.watch.screen import Screen
from firnline.results.watch.sweeps import Look, Watcher

HELP = "show the running sweeps live: curves, leader, what pends and why, and the time left"

_SHORTEST_PAUSE = 2.0
_PAUSE_PER_WORK = 10  # A login node is shared.
_WIDTH_OF_A_PIPE = 160


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sweep", nargs="?", metavar="SWEEP", help=SWEEP_HELP)
    parser.add_argument("--metric", metavar="NAME", help="the curve to draw")
    add_campaign_options(parser)


def run(args: argparse.Namespace) -> int:
    config, folder = config_and_folder(args)
    results, chosen = stored_results(config, folder, args.results), None
    if args.sweep:
        results, chosen = _chosen(args.sweep, config, Campaign(folder, results))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    console = Console(highlight=False)
    watcher, screen = Watcher(results, chosen), Screen(console, args.metric)
    look = watcher.look()
    if sys.stdout.isatty() and not console.is_dumb_terminal:
        with suppress(KeyboardInterrupt):
            look = _follow(watcher, screen, console, look)
            console.print(*screen.lines(look, console.width, console.height - 1), sep="\n")
        return 0
    print(*(line.plain for line in screen.lines(look, _WIDTH_OF_A_PIPE, None)), sep="\n")
    return 0


def _chosen(word: str, config: Path, stored: Campaign) -> tuple[Path, Callable[[KeyFolder], bool]]:
    """A sweep's name takes in the runs that are launched later."""
    is_sweep = word in {each.name for each in (stored.results / RUNS).glob("*")}
    with suppress(FirnlineError):
        is_sweep = is_sweep or word in load_config(config, stored.folder).names[RUNS]
    if is_sweep:
        return stored.results, lambda folder: folder.path.parent.name == word
    folders = [each.folder for each in named(word, lambda: stored)]
    return folders[0].results, set(folders).__contains__


def _follow(watcher: Watcher, screen: Screen, console: Console, look: Look) -> Look:
    """Until what was running has ended. One look might fall between two jobs, so two must agree."""
    has_run, idle_looks, start = False, 0, time.monotonic()
    with Live(console=console, screen=True, auto_refresh=False) as live:
        while idle_looks < 2 or not has_run:
            lines = screen.lines(look, console.width, console.height)
            live.update(Text("\n", no_wrap=True).join(lines), refresh=True)
            time.sleep(max(_SHORTEST_PAUSE, _PAUSE_PER_WORK * (time.monotonic() - start)))
            has_run, start = has_run or look.is_running, time.monotonic()
            look = watcher.look()
            idle_looks = 0 if look.is_running else idle_looks + 1
    return look
