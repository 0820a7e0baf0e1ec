"""A new campaign folder, which uses the installed workflow."""

import os
from collections.abc import Iterator
from pathlib import Path

from firnline.code.freezing.library import workflow_folder
from firnline.compute.batch.systems import PROFILES
from firnline.core.errors import FirnlineError
from firnline.core.files import walk_files

INCLUDE = """from firnline.planning.snakefile import SNAKEFILE

# Not `include:`, which would forget that the rule `all` is the default target.
workflow.include(SNAKEFILE, overwrite_default_target=True)
"""

_SNAKEFILE = f'''\
"""Edit config/config.yaml, then run `snakemake --cores all` or `snakemake --profile lsf`."""

{INCLUDE}

# Your own rules go below. Build one by its name, as in `snakemake --cores 1 winners`.
#
# rule winners:
#     input:
#         campaign.outputs("sweeps", "search"),  # the lineage of each run
#     output:
#         "winners.txt",
#     shell:
#         "grep -A1 '\\"best\\"' {{input:q}} > {{output:q}}"
'''
_GITIGNORE = ".snakemake/\n.venv/\n__pycache__/\nreport.html\nresults/\n"
_EMPTY_CONFIG = """\
# This file is the campaign. Every setting is in schema.json, and in docs/ of Firnline's repository.
# yaml-language-server: $schema=schema.json

sweeps:
  # To run your own script once for each value, uncomment these lines and name it there.
  # first:
  #   command: python fit.py --lr {lr}
  #   grid: {params.lr: [0.01, 0.1]}
"""


def write_campaign(folder: Path, *, demo: bool = True) -> list[str]:
    """Add what `folder` lacks. Returns the names of files that differ, and were left alone."""
    kept = []
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in _files(demo):
            if not _create(folder / name, content):
                kept.append(name)
        for name in PROFILES:  # Snakemake looks for `--profile NAME` in the working folder.
            link = folder / name
            if not os.path.lexists(link):
                link.symlink_to(f"profiles/{name}")
            elif link.resolve() != (folder / "profiles" / name).resolve():
                kept.append(name)
    except OSError as error:
        raise FirnlineError(
            f"Cannot write {error.filename or folder}: {error.strerror}. Name a new folder, or one "
            "that you can write."
        ) from None
    return kept


def _files(demo: bool) -> Iterator[tuple[str, bytes]]:
    yield "Snakefile", _SNAKEFILE.encode()
    yield ".gitignore", _GITIGNORE.encode()
    home = workflow_folder()
    names, folders = ["config/schema.json"], ["profiles"]
    if demo:
        names.insert(0, "config/config.yaml")
        folders.append("config/examples")
    else:
        yield "config/config.yaml", _EMPTY_CONFIG.encode()
    for folder in folders:
        names += [f"{folder}/{n}" for n in walk_files(home / folder) if "__pycache__" not in n]
    for name in names:
        yield name, (home / name).read_bytes()


def _create(file: Path, content: bytes) -> bool:
    """False if something else has that name."""
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        with file.open("xb") as new:
            new.write(content)
    except FileExistsError:
        return file.is_file() and file.read_bytes() == content
    return True
