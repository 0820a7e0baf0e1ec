"""Putting a checkpoint's folder back as its record describes it, before anything reads it.

It may differ in two harmless ways. A copy of the campaign may have lost its links and its files'
times, by which programs find their last save. And it may have been thinned: while nothing needs
it, it does without the many files that its ancestors hold too.
"""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from firnline.core.checksums import file_sha256
from firnline.train.lineage.ledger import Ledger, inherited, pruned_mark
from firnline.train.lineage.models import CallRecord


def thinned_mark(checkpoint_folder: Path) -> Path:
    return checkpoint_folder.with_suffix(".thinned")


def links_in(folder: Path) -> dict[str, str]:
    links = (path for path in sorted(folder.rglob("*")) if path.is_symlink())
    return {str(link.relative_to(folder)): os.readlink(link) for link in links}


def held_files(run: Path, record: CallRecord, by_id: Mapping[str, CallRecord]) -> dict[str, str]:
    """The checksums of the files that its own folder must hold at present."""
    parent = by_id.get(record.parent_id or "")
    if not (parent and record.path and thinned_mark(run / record.path).exists()):
        return record.files
    same = inherited(record, parent)
    return {name: sha256 for name, sha256 in record.files.items() if name not in same}


def thin(run: Path, record: CallRecord, by_id: Mapping[str, CallRecord]) -> None:
    """It stays whole unless its ancestors still hold all that it has inherited."""
    folder = run / (record.path or "")
    parent = by_id[record.parent_id or ""]
    if pruned_mark(run / (parent.path or "")).exists():
        return
    names = inherited(record, parent)
    if _with_ancestors(run, record, by_id, names).keys() != names:
        return
    thinned_mark(folder).touch()
    for name in names:
        (folder / name).unlink(missing_ok=True)
    for inner in sorted({above for n in names for above in Path(n).parents[:-1]}, reverse=True):
        with suppress(OSError):  # It holds a file of this call.
            (folder / inner).rmdir()


def restore_checkpoint(run: Path, record: CallRecord) -> None:
    """Files that are lost or changed are left for the caller to find."""
    folder = run / (record.path or "")
    if not (record.path and folder.is_dir()):
        return
    if was_thinned := thinned_mark(folder).exists():
        _link_from_ancestors(run, record)
    for name, target in record.links.items():
        if not os.path.lexists(folder / name):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).symlink_to(target)
    redated = [name for name in record.stamps if _restore_time(folder / name, name, record)]
    if redated or was_thinned:
        # A program may also take the newest folder for its last save.
        for name, (_, written) in sorted(record.stamps.items(), key=lambda item: item[1][1]):
            for inner in Path(name).parents[:-1]:
                with suppress(FileNotFoundError):
                    os.utime(folder / inner, ns=(written, written))
    if was_thinned:
        thinned_mark(folder).unlink(missing_ok=True)


def _link_from_ancestors(run: Path, record: CallRecord) -> None:
    by_id, folder = Ledger(run).by_id, run / (record.path or "")
    missing = {name for name in record.files if not (folder / name).exists()}
    for name, file in _with_ancestors(run, record, by_id, missing).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):  # Another reader was quicker.
            os.link(file, folder / name)


def _with_ancestors(
    run: Path, record: CallRecord, by_id: Mapping[str, CallRecord], names: set[str]
) -> dict[str, Path]:
    """Where each of these inherited files lies at its full size, if it does."""
    found: dict[str, Path] = {}
    while names and (parent := by_id.get(record.parent_id or "")):
        names = (names & inherited(record, parent)) - found.keys()
        home, record = run / (parent.path or ""), parent
        if pruned_mark(home).exists():
            continue
        for name in names & held_files(run, parent, by_id).keys():
            with suppress(FileNotFoundError):
                if (home / name).stat().st_size == parent.stamps[name][0]:
                    found[name] = home / name
    return found


def _restore_time(file: Path, name: str, record: CallRecord) -> bool:
    """True if it had another time. Only a file with the recorded content gets the recorded time."""
    size, written = record.stamps[name]
    if not file.is_file():
        return False
    status = file.stat()
    if status.st_size != size or status.st_mtime_ns == written:
        return False
    if file_sha256(file) != record.files[name]:
        return False
    os.utime(file, ns=(status.st_atime_ns, written))
    return True
