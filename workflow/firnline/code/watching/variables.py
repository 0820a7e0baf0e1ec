"""Watching which of the launch's environment variables the user's code asks for."""

from __future__ import annotations

import binascii
import os
import re
from typing import Any, Callable, Iterator

from .places import calling_frame, is_users_code

_OF_LAUNCH = "FIRNLINE_LAUNCH_VARIABLES"
_OF_THE_MACHINE = re.compile(
    r"_\w*|PS1|CI|COLUMNS|DISPLAY|EDITOR|HOME|HOST|HOSTNAME|LANG|LANGUAGE|LINES|LOADEDMODULES|LOGNAME"
    r"|NO_COLOR|OLDPWD|PATH|PWD|SHELL|SHLVL|STY|TEMP|TERM|TMP|TMPDIR|TMUX|USER|USERNAME"
    r"|PYTHON(DONTWRITEBYTECODE|HOME|PATH|UNBUFFERED)|VIRTUAL_ENV|MODULE(PATH|SHOME)|TORCH_HOME"
    r"|(LOCAL_|NODE_)?(RANK|WORLD_SIZE)|MASTER_(ADDR|PORT)|JOB_ID|\w+_NUM_THREADS"
    r"|\w+_(proxy|PROXY|CACHE|CACHE_DIR)"
    # The login session, the batch system, the hardware, and accounts with services.
    r"|(BASH|CONDA|DBUS|LC|LD|LMOD|PYTEST|SSH|TERM|TMUX|VSCODE|XDG"
    r"|FIRNLINE|LS|LSB|LSF|OMPI|PBS|PMI|PMIX|RAY|SGE|SLURM|SNAKEMAKE|TORCHELASTIC"
    r"|CUDA|HIP|ROCR|GLOO|NCCL|NVIDIA|AWS|COMET|HF|MLFLOW|NEPTUNE|WANDB)_\w*"
)


def hand_to_jobs() -> None:
    """Let a launch's jobs tell its variables from those that a site or a script sets later.

    Only the former can be compared at the next launch. This is inherited, and never stored.
    """
    names = filter(_may_count, os.environ)
    os.environ[_OF_LAUNCH] = "-".join(["", *(_short_hash(name) for name in names)])


def _may_count(name: str) -> bool:
    return name.isidentifier() and not _OF_THE_MACHINE.fullmatch(name)


def _short_hash(name: str) -> str:
    """Of a variable's value. It is too short to tell which value that is."""
    return f"{name}.{binascii.crc32(os.fsencode(os.environ[name])) & 0xFFF:x}"


def _texts_in(constant: Any) -> Iterator[str]:
    """Those of inner functions too, and the fields of format strings."""
    if isinstance(constant, str):
        yield from (constant, *re.findall(r"\{(\w+)", constant))
    elif isinstance(parts := getattr(constant, "co_consts", constant), (tuple, frozenset)):
        for part in parts:
            yield from _texts_in(part)


class VariableWatch:
    def __init__(self, orders: dict[str, Any], report: Callable[..., None]) -> None:
        self._orders = orders
        self._report = report
        self._mentioned = set(orders["mentioned"])
        self._done: set[str] = set()
        pairs = os.environ.get(_OF_LAUNCH, "").split("-")
        self._at_launch = {pair.partition(".")[0]: pair for pair in pairs}
        self._is_launched = _OF_LAUNCH in os.environ

    def is_news(self, name: str, asker: Any) -> bool:
        """A library asks for the user if the user's files name the variable, as Hydra's do."""
        if name in self._done:
            return False
        return name in self._mentioned or is_users_code(self._orders, asker)

    def copied(self) -> None:
        """Lookups in a copy cannot be seen, so the names in the code that made it count."""
        if not is_users_code(self._orders):
            return
        for text in _texts_in(calling_frame().f_code):
            if text.isupper() and len(text) > 1:
                is_prefix = text.endswith("_")
                for name in [n for n in os.environ if n.startswith(text)] if is_prefix else [text]:
                    self.note(name)

    def changed(self, name: str) -> None:
        """From now on its value is this process's own."""
        self._done.add(name)

    def note(self, name: str) -> None:
        if name in self._done:
            return
        self._done.add(name)
        now = _short_hash(name) if name in os.environ else None
        if self._is_launched and _may_count(name) and now == self._at_launch.get(name):
            self._report("variable", name=name)
