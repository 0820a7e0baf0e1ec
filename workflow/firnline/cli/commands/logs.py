"""firnline logs"""

import argparse
import sys
import time
from contextlib import suppress
from pathlib import Path

from firnline.cli.selection import SWEEP_HELP, add_campaign_options, find_keys
from firnline.core.errors import FirnlineError
from firnline.core.records.layout import RUNS
from firnline.core.text import printable, short_path
from firnline.planning.naming import Named, several
from firnline.planning.stages.registry import sections
from firnline.results.status.activity import is_due
from firnline.results.status.finding import earlier_keys, latest
from firnline.results.status.logs import logs_of

HELP = "print what a run's trainer and its job wrote"

_PAUSE_SECONDS = 0.5


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_name", metavar="RUN", help=f"{SWEEP_HELP}; or another entry's name")
    parser.add_argument("-f", "--follow", action="store_true", help="go on until the run ends")
    add_campaign_options(parser)


def run(args: argparse.Namespace) -> int:
    found = _launched(args)
    folder, printer = found.folder, _Printer()
    while True:
        goes_on = args.follow and is_due(folder)  # Asked first, so that its last words are read.
        for log in logs_of(folder):
            with suppress(FileNotFoundError):
                printer.catch_up(log)
        if not goes_on:
            break
        time.sleep(_PAUSE_SECONDS)
    if not printer.has_printed:
        raise FirnlineError(printable(f"{found.name} has written no log. See `firnline status`."))
    return 0


def _launched(args: argparse.Namespace) -> Named:
    """After an edit, the config's key has no log yet, and the one before it is of interest."""
    word = args.run_name
    found = find_keys(args, word, [RUNS, *(section for section in sections() if section != RUNS)])
    is_new = not any(each.folder.plan_file.exists() for each in found)
    earlier = latest(earlier_keys(word, found, lambda _: True)) if is_new else []
    first, *others = earlier or found
    if others:
        raise several(word, [first, *others])
    if earlier:
        note = f"The config's key has not been launched. This is the log of {first.name}."
        print(note, file=sys.stderr, flush=True)
    return first


class _Printer:
    """As `tail` does, it names a file whenever the output turns to another."""

    def __init__(self) -> None:
        self._read: dict[Path, int] = {}
        self._last: Path | None = None

    @property
    def has_printed(self) -> bool:
        return self._last is not None

    def catch_up(self, log: Path) -> None:
        if log.stat().st_size <= self._read.get(log, 0):
            return
        out = sys.stdout.buffer
        if log != self._last:
            if self.has_printed:
                out.write(b"\n")
            out.write(f"==> {printable(short_path(log))} <==\n".encode())
        with log.open("rb") as file:
            file.seek(self._read.get(log, 0))
            while piece := file.read(1 << 20):
                out.write(piece)
            self._read[log], self._last = file.tell(), log
        out.flush()
