"""firnline init"""

import argparse
import shlex
import textwrap
from pathlib import Path

from firnline.cli.scaffold import INCLUDE, write_campaign

HELP = "write a campaign folder that runs the demo; existing files are never changed"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR")


def run(args: argparse.Namespace) -> int:
    kept = write_campaign(args.folder)
    for name in kept:
        print(f"Kept your {args.folder / name}")
    snakefile = args.folder / "Snakefile"
    if "Snakefile" in kept and not (snakefile.is_file() and b"firnline" in snakefile.read_bytes()):
        print("That Snakefile does not load Firnline. Add these lines at its top:\n")
        print(textwrap.indent(INCLUDE, "  "))
        return 1
    print(f"{args.folder} is a campaign folder. Edit config/config.yaml in it, and launch:\n")
    print(f"  cd {shlex.quote(str(args.folder))}\n  snakemake --cores all    # or --profile lsf")
    return 0
