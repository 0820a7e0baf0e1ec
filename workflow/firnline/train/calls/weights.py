"""Telling by their names which files hold weights, and which `checkpoint:` means."""

import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path

from firnline.code.watching.unheard import Unheard
from firnline.core.files import walk_files

METRICS = "metrics.json"

_SURELY = re.compile(r"\.(pt|pth|ckpt|safetensors|h5|hdf5|keras|msgpack|distcp)(\.|$)")
_PROBABLY = re.compile(r"\.(npz|npy|pkl|pickle|joblib|bin|jld2|rds)$|model|weight|ckpt|checkpoint")
_LOG = re.compile(
    r"\.(log|out|err|txt|csv|tsv|jsonl|png|pdf|ya?ml|py|pyc)$|tfevents|^logs?$|wandb/"
)


def is_surely_weights(name: str) -> bool:
    return bool(_SURELY.search(os.path.basename(name).lower()))


def is_like_weights(name: str) -> bool:
    is_named = _PROBABLY.search(os.path.basename(name).lower())
    return is_surely_weights(name) or bool(is_named and (not is_log(name) or name.endswith(".txt")))


def is_log(name: str) -> bool:
    return name == METRICS or bool(_LOG.search(name.lower()))


def matches(folder: Path, patterns: Iterable[str]) -> dict[str, list[str]]:
    """Each file or folder that matches, with the files that it stands for."""
    found = {}
    for pattern in patterns:
        with Unheard():  # Or the trainer would seem to have looked for these files.
            names = glob.glob(pattern, root_dir=folder, recursive=True)
        for match in names:
            name, path = os.path.normpath(match), folder / match
            if path.is_file():
                found[name] = [name]
            # A link to a folder may be an input, or the program's `latest`.
            elif path.is_dir() and name != "." and path.resolve().is_relative_to(folder):
                found[name] = [f"{name}/{each}" for each in walk_files(path, follow_links=True)]
    return found


def natural_order(name: str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]
