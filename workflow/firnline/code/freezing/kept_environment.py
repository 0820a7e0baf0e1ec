"""A copy of a Python environment made of hard links, which outlasts an upgrade of the original.

pip, uv and conda replace a file and never write into it, so the copy keeps the old one. Links
cannot cross file systems, so the copies lie beside the environment, where campaigns share them:

.NAME-kept/HASH/           a copy
.NAME-kept/HASH.users/     a link to each reference that a campaign has for it
results/launches/environments/HASH    a campaign's reference, which holds the copy's path
"""

import os
import re
import shlex
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from firnline.core.checksums import digest
from firnline.core.files import replace_file, scratch_name
from firnline.core.locking import guard

_HOME = re.compile(r"\..*-kept")
# A virtual environment may share its folder with a project, and conda's first one holds the others.
_OF_VENV = ("bin", "etc", "include", "lib", "lib64", "share", "pyvenv.cfg")
_NOT_OF_CONDA = ("envs", "pkgs")
_INTERPRETER = re.compile(rb"(/[^\n\"']*?)/bin/python")
_LONGEST_SHEBANG = 127


def is_kept(environment: Path) -> bool:
    return bool(_HOME.fullmatch(environment.parent.name))


def keep(environment: Path, results: Path) -> Path:
    """The copy of its present state, made if there is none. Raises OSError if it cannot be."""
    environment = environment.resolve()
    if is_kept(environment):
        with suppress(PermissionError):  # A colleague's copy can still be read.
            use(environment, results)
        return environment
    state = _state(environment)
    home = environment.with_name(f".{environment.name.lstrip('.')}-kept")
    copy = home / state
    with holding(copy):
        if not copy.exists():
            (home / ".gitignore").write_text("*\n")
            _make(environment, copy)
        _register(copy, results)
    return copy


def use(copy: Path, results: Path) -> None:
    """Protect an existing copy from another campaign's `gc`. Raises OSError if it is gone."""
    copy.stat()
    with holding(copy):
        copy.stat()  # It may have gone while this waited.
        _register(copy, results)


def _register(copy: Path, results: Path) -> None:
    reference = references_folder(results) / copy.name
    if not reference.exists() or reference.read_bytes() != os.fsencode(copy):
        replace_file(reference, os.fsencode(copy))
    if not (user := _users_folder(copy) / digest(str(reference))[:12]).is_symlink():
        user.parent.mkdir(exist_ok=True)
        user.symlink_to(reference)


def references_folder(results: Path) -> Path:
    return results / "launches" / "environments"


def holding(copy: Path) -> AbstractContextManager[None]:
    """While this is held, no other campaign begins to use the copy."""
    return guard.hold(copy.parent / "guard", signed=False)


def users(copy: Path) -> list[Path]:
    """The references of the campaigns that use it. One that was deleted or moved has none."""
    return [link.readlink() for link in _users_folder(copy).glob("*") if _may_exist(link)]


def _may_exist(path: Path) -> bool:
    try:
        path.stat()
    except OSError as error:  # A colleague's campaign may be closed to this user.
        return not isinstance(error, FileNotFoundError)
    return True


def forget_users(copy: Path) -> None:
    shutil.rmtree(_users_folder(copy), ignore_errors=True)


def _users_folder(copy: Path) -> Path:
    return copy.with_suffix(".users")


def _state(environment: Path) -> str:
    """A replaced file has a new inode, and a copy keeps the old one from being used again."""
    entries = _entries(environment, with_bytecode=False)
    files = [(entry.path, entry.inode()) for entry in entries if not entry.is_dir()]
    return digest(sorted(files))[:12]


def _entries(environment: Path, *, with_bytecode: bool) -> Iterator[os.DirEntry[str]]:
    """Each folder before its contents."""
    if (environment / "conda-meta").is_dir():
        waiting = [entry for entry in os.scandir(environment) if entry.name not in _NOT_OF_CONDA]
    elif (environment / "pyvenv.cfg").is_file():
        waiting = [entry for entry in os.scandir(environment) if entry.name in _OF_VENV]
    else:
        raise OSError("it is neither a virtual environment nor one of conda")
    while waiting:
        entry = waiting.pop()
        if with_bytecode or entry.name != "__pycache__":
            yield entry
            if entry.is_dir(follow_symlinks=False):
                waiting += os.scandir(entry.path)


def _make(environment: Path, copy: Path) -> None:
    for leftover in copy.parent.glob(".*.tmp"):  # Of a launch that was killed.
        shutil.rmtree(leftover, ignore_errors=True)
    (scratch := scratch_name(copy)).mkdir()
    original, scripts = str(environment), f"{environment}/bin"
    try:
        for entry in _entries(environment, with_bytecode=True):
            twin = f"{scratch}{entry.path.removeprefix(original)}"
            if entry.is_symlink():
                os.symlink(_link_target(Path(entry.path), environment), twin)
            elif entry.is_dir():
                os.mkdir(twin)
            elif os.path.dirname(entry.path) == scripts:
                _keep_script(Path(entry.path), Path(twin), environment, copy)
            else:
                _link(entry.path, twin)
        if _state(environment) != copy.name:
            raise OSError("it is being changed")
        scratch.rename(copy)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _link(file: str, twin: str) -> None:
    try:
        os.link(file, twin)
    except (FileNotFoundError, PermissionError):
        # Python may be writing bytecode just now, or a colleague's Python may have.
        if "/__pycache__/" not in file:
            raise


def _link_target(link: Path, environment: Path) -> str:
    """One that stays in the environment stays in the copy. Any other leads where it did."""
    target = Path(os.path.normpath(link.parent / link.readlink()))
    return os.path.relpath(target, link.parent) if environment in target.parents else str(target)


def _keep_script(file: Path, twin: Path, environment: Path, copy: Path) -> None:
    """Console scripts and `activate` name the environment, and must name the copy instead."""
    with file.open("rb") as opened:
        start = opened.read(1024)
    found = _INTERPRETER.search(b"\n".join(start.split(b"\n")[:2]))
    if start.startswith(b"#!") and found and Path(os.fsdecode(found[1])).resolve() == environment:
        content = _runnable(file.read_bytes().replace(found[1], os.fsencode(copy), 1))
    elif file.name == "activate":
        content = _activating(file.read_bytes(), environment, copy)
    else:
        os.link(file, twin)
        return
    twin.write_bytes(content)
    shutil.copymode(file, twin)


def _runnable(script: bytes) -> bytes:
    """Linux cuts a long first line short. This is how pip gets round that."""
    first, _, rest = script.partition(b"\n")
    if len(first) <= _LONGEST_SHEBANG:
        return script
    command = shlex.join(os.fsdecode(first[2:]).split())
    return os.fsencode(f"#!/bin/sh\n'''exec' {command} \"$0\" \"$@\"\n' '''\n") + rest


def _activating(script: bytes, environment: Path, copy: Path) -> bytes:
    """The script may spell the environment by way of a link."""

    def moved(path: re.Match[bytes]) -> bytes:
        is_own = Path(os.fsdecode(path[0])).resolve() == environment
        return os.fsencode(copy) if is_own else path[0]

    return re.sub(rb"(?<=[=\"' ])/[^\n\"']+", moved, script)
