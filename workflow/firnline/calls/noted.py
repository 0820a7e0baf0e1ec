"""What a trainer reads of its params and its source, for a rehearsal to tell."""

import copy
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from firnline.calls.call import Call
from firnline.calls.weights import METRICS
from firnline.watching import watch


def unread_files(call: Call, laid_out: Iterable[str]) -> dict[Path, int]:
    """The inodes of the source's files whose access time is zero, as a rehearsal sets it."""
    source, record = call.trial.source, call.source_record
    if not (source and record):
        return {}
    files = [source.checkpoint_dir / name for name in record.files if name != METRICS]
    files += [call.trial.work_dir / name for name in laid_out]
    return {file: status.st_ino for file in files if not (status := file.stat()).st_atime}


def was_read(unread: dict[Path, int]) -> bool:
    """By a program of any kind, unless the file system keeps no access times."""
    now = ((file.stat(), inode) for file, inode in unread.items() if file.exists())
    return any(status.st_atime and status.st_ino == inode for status, inode in now)


def _note(name: Any) -> None:
    if watch.current:
        watch.current.report("param", name=str(name))


class NotedParams(dict[str, Any]):
    """`*` stands for all of them, as when the trainer passes them on whole."""

    def __getitem__(self, name: str) -> Any:
        _note(name)
        return super().__getitem__(name)

    def get(self, name: str, default: Any = None) -> Any:
        _note(name)
        return super().get(name, default)

    def pop(self, name: str, *default: Any) -> Any:
        _note(name)
        return super().pop(name, *default)

    def __iter__(self) -> Iterator[str]:
        _note("*")
        return super().__iter__()

    def items(self) -> Any:
        _note("*")
        return super().items()

    def values(self) -> Any:
        _note("*")
        return super().values()

    def __deepcopy__(self, memo: dict[int, Any]) -> "NotedParams":
        return NotedParams(copy.deepcopy(list(super().items()), memo))

    def __reduce__(self) -> tuple[Any, ...]:
        """What a trainer saves must be the plain dict that it would get in a real call."""
        return dict if watch.current else NotedParams, (list(self.items()),)
