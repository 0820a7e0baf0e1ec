"""Problems, doubts and warnings, gathered so that each is told once, with its files.

A problem can only be wrong. A doubt is a failed check, which the entry may accept. A warning
leaves the result right.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from firnline.core.checks.acceptance import Checks
from firnline.core.checks.check import Check, Refusal
from firnline.core.errors import FirnlineError

T = TypeVar("T", bound=Hashable)

_NAMED_FILES = 3
_MOST_TOLD = 20


class Numbered(dict[T, int], Generic[T]):
    """Gives each distinct value the next number."""

    def __missing__(self, value: T) -> int:
        self[value] = len(self)
        return self[value]


@dataclass
class Files:
    """The first few of any number of files."""

    names: list[str] = field(default_factory=list)
    count: int = 0
    _last: str | None = None

    def add(self, name: str) -> None:
        if name != self._last and name not in self.names:
            self.count, self._last = self.count + 1, name
            self.names = [*self.names, name][:_NAMED_FILES]

    def __str__(self) -> str:
        more = self.count - len(self.names)
        return ", ".join(self.names) + (f" and {more} more" if more else "")


class Tally(dict[Hashable, Files]):
    """Which files have which value of something that all should share."""

    def add(self, value: Hashable, name: str) -> None:
        if value not in self:
            self[value] = Files()
        self[value].add(name)

    def __str__(self) -> str:
        lines = [f"\n    {value}: {files}" for value, files in self.items()]
        return "".join(lines[:_MOST_TOLD]) + ("\n    ..." if len(lines) > _MOST_TOLD else "")


class Findings(Tally):
    """Messages, each with its files."""

    def note(self, message: str) -> None:
        """Add a message that names its own files, or is about none."""
        self.setdefault(message, Files())

    def messages(self) -> list[str]:
        told = [f"{files}: {text}" if files.count else str(text) for text, files in self.items()]
        rest = len(told) - _MOST_TOLD
        return told[:_MOST_TOLD] + ([f"And {rest} more."] if rest > 0 else [])

    def refuse(self) -> None:
        if self:
            count = f"{len(self)} problem{'s' if len(self) > 1 else ''}"
            listed = "".join(f"\n- {message}" for message in self.messages())
            raise FirnlineError(f"The sources have {count}, so nothing was ingested:{listed}")


class Doubts(dict[Check, Findings]):
    """The findings of each check that has failed."""

    def __missing__(self, check: Check) -> Findings:
        self[check] = Findings()
        return self[check]

    def refuse(self, checks: Checks) -> None:
        """Raise one `Refusal` for all that the entry does not accept."""
        refusals = []
        for check, findings in self.items():
            try:
                checks.refuse(check, "\n".join(findings.messages()))
            except Refusal as refusal:
                refusals.append(str(refusal))
        if refusals:
            raise Refusal("\n\n".join(refusals))
