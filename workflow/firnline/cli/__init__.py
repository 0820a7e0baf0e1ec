"""What the user types: the `firnline` command, and the campaign as `snakemake` sees it."""

import argparse
import importlib
import os
import signal
import sys
from collections.abc import Sequence

from firnline.core.errors import FirnlineError

COMMANDS = (
    "init",
    "check",
    "submit",
    "status",
    "watch",
    "results",
    "best",
    "diff",
    "logs",
    "cancel",
    "lineage",
    "export",
    "verify",
    "replay",
    "resume",
    "gc",
    "doctor",
)


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="firnline", description="Look after a campaign.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name in words[:1] if words and words[0] in COMMANDS else COMMANDS:
        module = importlib.import_module(f"{__name__}.commands.{name}")
        command = commands.add_parser(
            name, help=module.HELP, description=module.HELP, allow_abbrev=False
        )
        command.set_defaults(run=module.run)
        module.configure(command)
    args, rest = parser.parse_known_args(words)
    if "passed_on" in args:
        args.passed_on = rest
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    try:
        status = int(args.run(args))
        sys.stdout.flush()  # Here a closed pipe can still be passed over in silence.
        return status
    except FirnlineError as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
