"""Putting a folder that Ray code reported as its checkpoint in place, without writing it again."""

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from firnline.core.files import walk_files
from firnline.train.calls.call import CallFailed
from firnline.train.calls.trial import Trial

# File times come from a coarser clock than time.time().
_CLOCK_SLACK = 0.05


class Placer:
    """Keeps the latest reported folder in the trial's `checkpoint_dir`."""

    def __init__(self, trial: Trial) -> None:
        self._target = trial.checkpoint_dir.resolve()
        self._work = trial.work_dir.resolve()
        self._source = trial.source.checkpoint_dir.resolve() if trial.source else None
        self._start = time.time() - _CLOCK_SLACK
        self._placed: dict[Path, tuple[int, int]] = {}
        self._scratch: list[Path] = []

    def place(self, folder: Path) -> None:
        """The files stay where they are too, since the function may go on to use them."""
        if not folder.is_dir():
            raise CallFailed(
                f"the reported checkpoint, {folder}, is no folder on this host. Save into a "
                "folder, and report Checkpoint.from_directory(folder)"
            )
        if folder.resolve() == self._target:
            self._placed.clear()
            return
        files = {name: (folder / name).resolve() for name in walk_files(folder, follow_links=True)}
        if folder.resolve() == self._work:  # Its links to inputs and environments are ours.
            files = {name: file for name, file in files.items() if self._is_made_by_a_call(file)}
        if not files:
            raise CallFailed(f"the reported checkpoint, {folder}, is empty. Save before you report")
        for earlier in self._placed.keys() - files.values():
            self._remove(earlier)
        self._placed, self._scratch = {}, []
        for name, file in files.items():
            self._put(file, self._target / name)

    def has(self, file: Path) -> bool:
        return file.resolve() in self._placed

    def require_unchanged(self) -> None:
        for placed, stamp in self._placed.items():
            if _stamp(placed) != stamp:
                raise CallFailed(
                    f"{placed.name} was written again after it was reported, so the score is not "
                    "that of the file. Report it again, or save under another name"
                )

    def settle(self) -> None:
        """Turn the links into moves, so that no later write can reach the checkpoint."""
        for file in self._scratch:
            file.unlink(missing_ok=True)
        self._scratch = []

    def _is_made_by_a_call(self, file: Path) -> bool:
        return any(file.is_relative_to(f) for f in (self._work, self._target, self._source) if f)

    def _remove(self, placed: Path) -> None:
        """With its folders, or a loader that lists them would find an empty one."""
        placed.unlink(missing_ok=True)
        with suppress(OSError):  # It holds something else.
            for above in placed.relative_to(self._target).parents[:-1]:
                (self._target / above).rmdir()

    def _put(self, file: Path, placed: Path) -> None:
        if placed.resolve() != file:
            placed.parent.mkdir(parents=True, exist_ok=True)
            placed.unlink(missing_ok=True)
            is_kept = any(file.is_relative_to(f) for f in (self._target, self._source) if f)
            is_scratch = not is_kept and self._is_scratch(file)
            if is_scratch or is_kept:
                with suppress(OSError):  # Another file system.
                    placed.hardlink_to(file)
                    if is_scratch:
                        self._scratch.append(file)
            if not placed.exists():
                shutil.copyfile(file, placed)
        self._placed[placed] = _stamp(placed)

    def _is_scratch(self, file: Path) -> bool:
        """Any other file is the user's own, to be neither taken away nor shared."""
        temporary = Path(tempfile.gettempdir()).resolve() / tempfile.gettempprefix()
        return file.is_relative_to(self._work) or (
            str(file).startswith(str(temporary)) and file.stat().st_mtime >= self._start
        )


def _stamp(file: Path) -> tuple[int, int]:
    status = file.stat()
    return status.st_size, status.st_mtime_ns


@contextmanager
def temporary_folders_in(work_dir: Path, code: Path) -> Iterator[None]:
    """Make the temporary folders that `code` asks for beside the checkpoint, where links reach.

    Libraries keep the system's: they put sockets there, and caches that outlive the call.
    """
    usual = tempfile.mkdtemp
    is_open = True

    def mkdtemp(suffix: Any = None, prefix: Any = None, dir: Any = None) -> Any:
        frame: Any = sys._getframe(1)
        while frame.f_code.co_filename == tempfile.__file__:
            frame = frame.f_back
        if dir is None and is_open and Path(frame.f_code.co_filename).is_relative_to(code):
            dir = os.fspath(work_dir)
        return usual(suffix, prefix, dir)

    tempfile.mkdtemp = mkdtemp
    try:
        yield
    finally:
        tempfile.mkdtemp, is_open = usual, False
