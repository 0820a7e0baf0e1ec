"""What a batch system says, in the driver's terms."""

import re
from dataclasses import dataclass, field
from functools import cached_property


@dataclass(frozen=True)
class Reply:
    """Of one command."""

    status: int | None
    """None if the command was cut off."""
    out: str
    err: str

    @property
    def lines(self) -> list[str]:
        """Without blanks and repeats."""
        lines = (line.strip() for line in f"{self.out}\n{self.err}".splitlines())
        return list(dict.fromkeys(filter(None, lines)))

    @property
    def gist(self) -> str:
        said = self.lines[-1] if self.lines else "no answer"
        return f"{said} (timed out)" if self.status is None else said


class NoAnswer(Exception):
    """The list of jobs cannot be had now. It holds what was said instead."""


def index_of(name: str) -> int | None:
    """An element of an array is named NAME[INDEX], counting from 1."""
    match = re.search(r"\[(\d+)\]$", name)
    return int(match[1]) if match else None


def without_index(name: str) -> str:
    return re.sub(r"\[\d+\]$", "", name)


def array_id(job_id: str) -> str:
    """The number that an element's id begins with."""
    return re.split(r"\D", job_id)[0]


@dataclass(frozen=True)
class Sent:
    """The answer to a submission."""

    reply: Reply
    job_id: str | None = None
    is_refused: bool | None = False
    """Whether it said no for good. None if its words are new."""
    is_too_many: bool = False
    """Whether a smaller array might get in."""


@dataclass(frozen=True)
class Account:
    """How a job ended, by the batch system's list, report or history."""

    is_over: bool = False
    status: int | None = None
    reason: str | None = None
    """The system's own word, which `BatchSystem.ending_of` knows."""


@dataclass(frozen=True)
class History:
    account: Account | None = None
    """None if the job is not in it."""
    is_final: bool = True
    """Whether asking again would tell no more, as where no history is kept."""
    is_outage: bool = False


@dataclass(frozen=True)
class Row:
    job_id: str
    state: str
    """PEND, RUN, DONE or EXIT, or else the system's own word."""
    account: Account | None = None

    @property
    def is_over(self) -> bool:
        """Every other state, known or not, may still lead to work."""
        return self.state in ("DONE", "EXIT")


@dataclass(frozen=True)
class Listing:
    rows: dict[str, Row] = field(default_factory=dict)
    """By job name."""
    unanswered: frozenset[str] = frozenset()
    """Ids for which the answer was an error other than "not found"."""

    def find(self, name: str) -> Row | None:
        """The site may have added to the name."""
        if name in self.rows:
            return self.rows[name]
        stem, alike = without_index(name), self._by_index.get(index_of(name), [])
        return next((self.rows[shown] for shown in alike if stem in shown), None)

    def is_silent_on(self, job_id: str | None) -> bool:
        return array_id(job_id or "") in self.unanswered

    def has_id(self, job_id: str) -> bool:
        """Under any name, since ids are reused."""
        return array_id(job_id) in self._ids

    @cached_property
    def _ids(self) -> set[str]:
        return {array_id(row.job_id) for row in self.rows.values()}

    @cached_property
    def _by_index(self) -> dict[int | None, list[str]]:
        names: dict[int | None, list[str]] = {}
        for shown in self.rows:
            names.setdefault(index_of(shown), []).append(shown)
        return names
