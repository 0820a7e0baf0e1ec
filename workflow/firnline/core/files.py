"""Writes that a kill cannot leave half done."""

import json
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def json_bytes(value: Any) -> bytes:
    return (json.dumps(value, indent=1, allow_nan=False) + "\n").encode()


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def is_whole_json(path: Path) -> bool:
    """False if it is missing or was cut short. Of what `json_bytes` wrote, only the end is read."""
    end = b"\n}\n"
    try:
        with path.open("rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - len(end), 0))
            if file.read() != end:
                read_json(path)
    except (FileNotFoundError, ValueError):
        return False
    return True


def scratch_name(path: Path) -> Path:
    """A unique hidden name beside `path`, to be renamed onto it."""
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:12]}.tmp")


def _written_aside(path: Path, content: bytes, durable: bool) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = scratch_name(path)
    try:
        with scratch.open("wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
    except BaseException:
        scratch.unlink(missing_ok=True)
        raise
    return scratch


def replace_file(path: Path, content: bytes, *, durable: bool = True) -> None:
    """Readers see the old content or the new. `durable` also outlasts a power cut."""
    os.replace(_written_aside(path, content, durable), path)


def create_once(path: Path, content: bytes, *, durable: bool = True) -> bool:
    """Write `path` unless it exists, even against another host. True if this call wrote it."""
    scratch = _written_aside(path, content, durable)
    try:
        os.link(scratch, path)
    except FileExistsError:
        return False
    finally:
        scratch.unlink()
    return True


def replace_link(path: Path, target: str) -> None:
    if not path.is_symlink() or os.readlink(path) != target:
        scratch = scratch_name(path)
        scratch.symlink_to(target)
        os.replace(scratch, path)


def walk_files(folder: Path | str, *, follow_links: bool = False) -> Iterator[str]:
    """The relative names of the files below `folder`. Links are passed over unless followed."""

    def below(path: str, prefix: str, ancestors: frozenset[str]) -> Iterator[str]:
        real = os.path.realpath(path) if follow_links else path
        if real in ancestors:
            return
        with os.scandir(path) as entries:
            listed = sorted(entries, key=lambda entry: entry.name)
        for entry in listed:
            if entry.is_dir(follow_symlinks=follow_links):
                yield from below(entry.path, f"{prefix}{entry.name}/", ancestors | {real})
            elif entry.is_file(follow_symlinks=follow_links):
                yield prefix + entry.name

    return below(os.fspath(folder), "", frozenset())
