"""What a stage's code is given, and what it gives back."""

import os
import sys
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from firnline.code.freezing.frozen import FrozenCode
from firnline.compute.batch.systems import batch_system
from firnline.compute.cluster.allocation import Allocation
from firnline.compute.cluster.gpus import own_gpus
from firnline.compute.jobs.messages import Message, post
from firnline.core.checks.acceptance import Checks
from firnline.core.records.layout import KeyFolder
from firnline.core.records.models import Plan, Request, now


@dataclass(frozen=True)
class Outcome:
    """A stage's share of the manifest."""

    outputs: dict[str, str] = field(default_factory=dict)
    """The SHA-256 of each file made, by its path relative to the key's folder."""
    details: dict[str, Any] = field(default_factory=dict)
    """More top-level fields."""


@dataclass(frozen=True)
class Job:
    folder: KeyFolder
    plan: Plan
    request: Request
    part: str
    allocation: Allocation
    campaign: Path
    """Where relative names of source files start. No code is read from there."""
    log: Path
    variables: dict[str, str] = field(default_factory=os.environ.copy, repr=False)
    """As they were at its start. A user's function that runs in this process may change them."""

    @property
    def code(self) -> FrozenCode:
        return FrozenCode.of(self.folder.results, self.plan)

    @property
    def checks(self) -> Checks:
        return Checks(self.folder, self.request.accept)

    def input(self, name: str) -> KeyFolder:
        return self.folder.input(self.plan.inputs[name])

    def holding_gpus(self) -> AbstractContextManager[None]:
        """Where no batch system has chosen its GPUs, it waits its turn for them."""
        return own_gpus(0 if batch_system().grant() else self.request.gpus, self.say)

    def say(self, message: str) -> None:
        """Tell the user, on the terminal and in this attempt's log."""
        self._tell(Message(self.folder.relative, message))

    def note(self, message: str) -> None:
        """Say that all goes as it should. A launch of many such jobs leaves it to their logs."""
        self._tell(Message(self.folder.relative, message, is_routine=True))

    def _tell(self, message: Message) -> None:
        if not post(message):
            with suppress(OSError):  # A job goes on after its terminal has closed.
                line = f"[{self.plan.name} {self.plan.key[:6]}] {message.text}"
                print(line, file=sys.stderr, flush=True)
        with self.log.open("a", errors="backslashreplace") as log:
            print(now(), message.text, file=log)

    def advance(self) -> None:
        """Note lasting progress, which earns a job that runs out of time another attempt."""
        with self.folder.job(self.part).progress.open("ab") as file:
            file.write(b".")
