"""What a trainer reads of its params, for a rehearsal to tell."""

import copy
from collections.abc import Iterator
from typing import Any

from firnline.code.watching import watch


def _report_read(name: Any) -> None:
    if watch.current:
        watch.current.report("param", name=str(name))


class TrackedParams(dict[str, Any]):
    """`*` stands for all of them, as when the trainer passes them on whole."""

    def __getitem__(self, name: str) -> Any:
        _report_read(name)
        return super().__getitem__(name)

    def get(self, name: str, default: Any = None) -> Any:
        _report_read(name)
        return super().get(name, default)

    def pop(self, name: str, *default: Any) -> Any:
        _report_read(name)
        return super().pop(name, *default)

    def __iter__(self) -> Iterator[str]:
        _report_read("*")
        return super().__iter__()

    def items(self) -> Any:
        _report_read("*")
        return super().items()

    def values(self) -> Any:
        _report_read("*")
        return super().values()

    def __deepcopy__(self, memo: dict[int, Any]) -> "TrackedParams":
        return TrackedParams(copy.deepcopy(list(super().items()), memo))

    def __reduce__(self) -> tuple[Any, ...]:
        """What a trainer saves must be the plain dict that it would get in a real call."""
        return dict if watch.current else TrackedParams, (list(self.items()),)
