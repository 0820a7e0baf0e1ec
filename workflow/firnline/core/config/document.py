"""A parsed config file, with the line of every value and the problems found in it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from firnline.core.errors import FirnlineError

MAX_PROBLEMS = 1000

Location = tuple[str | int, ...]
Problem = tuple[Location, str]
"""A setting, and what is wrong with it."""


class WrittenInt(int):
    """An integer that remembers its spelling, for settings that are text."""

    text: str


class WrittenFloat(float):
    """A number that remembers its spelling: member `1.10` is not member `1.1`."""

    text: str


@dataclass
class Document:
    path: Path
    data: Any = None
    lines: dict[Location, int] = field(default_factory=dict)
    problems: list[tuple[int, str]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    campaign: Path = Path()
    """Where its relative paths start."""

    def complain(self, location: Sequence[str | int], message: str) -> None:
        problem = self._placed(location, message)
        if len(self.problems) < MAX_PROBLEMS and problem not in self.problems:
            self.problems.append(problem)

    def warn(self, location: Sequence[str | int], message: str) -> None:
        """Only for what leaves the result right."""
        line, text = self._placed(location, message)
        if (warning := f"{self.path}:{line}: {text}") not in self.warnings:
            self.warnings.append(warning)

    def _placed(self, location: Sequence[str | int], message: str) -> tuple[int, str]:
        known = tuple(location)
        while known and known not in self.lines:
            known = known[:-1]
        key = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in location).lstrip(".")
        return self.lines.get(known, 1), f"{key}: {message}" if key else message

    def raise_problems(self) -> None:
        if self.problems:
            count = len(self.problems)
            lines = [f"  {self.path}:{line}: {text}" for line, text in sorted(self.problems)]
            title = (
                f"The config has {count} problem{'s' if count > 1 else ''}; nothing was started."
            )
            raise FirnlineError("\n".join([title, *lines]))
