"""firnline init"""

import argparse
import shlex
import textwrap
from pathlib import Path

from firnline.cli.scaffold import INCLUDE, write_campaign

HELP = "write a campaign folder with the demo, or an empty one; existing files are never changed"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("--empty", action="store_true", help="leave out the demo and the examples")


def run(args: argparse.Namespace) -> int:
    kept = write_campaign(args.folder, demo=not args.empty)
    for name in kept:
        print(f"Kept your {args.folder / name}")
    snakefile = args.folder / "Snakefile"
    if "Snakefile" in kept and not (snakefile.is_file() and b"firnline" in snakefile.read_bytes()):
        print("That Snakefile does not load Firnline. Add these lines at its top:\n")
        print(textwrap.indent(INCLUDE, "  "))
        return 1
    edit = "Add a sweep to" if args.empty and "config/config.yaml" not in kept else "Edit"
    print(f"{args.folder} is a campaign folder. {edit} config/config.yaml in it, and launch:\n")
    print(f"  cd {shlex.quote(str(args.folder))}")
    print("  snakemake --cores all    # or --profile lsf, or --profile slurm")
    return 0
