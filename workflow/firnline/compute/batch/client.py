"""Running a batch system's commands, each with a time-out: left alone, they may retry for ever."""

import os
import shutil
import signal
import subprocess
import tempfile
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from firnline.compute.batch.answers import History, Listing, Reply, Sent
from firnline.compute.batch.site import Site
from firnline.compute.batch.submission import Submission
from firnline.compute.batch.system import BatchSystem
from firnline.compute.batch.systems import every_system
from firnline.core.errors import FirnlineError
from firnline.core.processes.lifeline import process_group

_LAST_SECONDS = 3  # For a command under way when the launch ends.


class Client(ABC):
    def __init__(self, system: BatchSystem, timeout: float) -> None:
        self.system, self.timeout = system, timeout
        self._group: int | None = None
        self._environment = {k: v for k, v in os.environ.items() if self.passes_on(k)}
        found = {name: shutil.which(name) for name in system.commands}
        self._paths = {name: os.path.abspath(path) for name, path in found.items() if path}
        needed = (system.commands.submit, system.commands.list)
        if missing := [name for name in needed if name not in self._paths]:
            hints = "".join(
                f" This machine has {other.name}: use `--profile {other.profile}`."
                for other in every_system()
                if other is not system and shutil.which(other.commands.submit)
            )
            raise FirnlineError(
                f"{system.name}'s {missing[0]} is not on the PATH. Launch from a login node with "
                f"{system.name} set up, or run here with `snakemake --cores all`.{hints}"
            )

    @abstractmethod
    def passes_on(self, variable: str) -> bool:
        """Whether the commands may see this environment variable."""

    @abstractmethod
    def submit(self, arguments: Sequence[str], script: str, folder: Path) -> Sent: ...

    @abstractmethod
    def list_jobs(self, submissions: Sequence[Submission]) -> Listing:
        """At least these, which have ids. Given none, all of this user's. Raises NoAnswer."""

    @abstractmethod
    def pending_reason(self, job_id: str) -> str: ...

    @abstractmethod
    def history(self, job_id: str, name: str) -> History: ...

    @abstractmethod
    def kill(self, ids: Sequence[str]) -> dict[str, str]:
        """By id, what was said of each job that may go on."""

    @abstractmethod
    def learn_site(self) -> bool:
        """Ask for the cluster's limits, unless they are known. False during an outage."""

    @abstractmethod
    def completed(self, site: Any) -> Site:
        """With what was learnt, or the system's defaults, for what the settings leave open."""

    def remarks(self, site: Any) -> dict[str, str]:
        """For `firnline doctor`: by setting, what its value comes to here."""
        return {}

    def advice(self, site: Any) -> list[str]:
        """For `firnline doctor`: lines for site.yaml, from what was learnt."""
        return []

    def hurry(self) -> None:
        """From another thread: cut off the command under way unless it ends soon."""
        self.timeout = min(self.timeout, 15)
        self._cut_off_after(_LAST_SECONDS, self._group)

    def _cut_off_after(self, seconds: float, group: int | None) -> threading.Timer:
        def cut_off() -> None:
            if group is not None and group == self._group:
                with suppress(ProcessLookupError):
                    os.killpg(group, signal.SIGKILL)

        timer = threading.Timer(seconds, cut_off)
        timer.daemon = True
        timer.start()
        return timer

    def ask(
        self, name: str, arguments: Sequence[str], text: str = "", folder: Path | None = None
    ) -> Reply:
        """A login node that is out of processes or of space in /tmp is one more outage."""
        try:
            return self._run(name, arguments, text, folder)
        except OSError as error:
            return Reply(126, "", f"{name} cannot be run: {error}")

    def _run(self, name: str, arguments: Sequence[str], text: str, folder: Path | None) -> Reply:
        if name not in self._paths:
            return Reply(127, "", f"{name} is not on the PATH")
        # Sites wrap these commands in scripts, so each runs in a process group. The group ends
        # with this process, so that a waiting one cannot submit a job after the launch is over.
        # Output goes to files, because any child of the command could keep a pipe open.
        with (
            tempfile.TemporaryFile() as given,
            tempfile.TemporaryFile() as out,
            tempfile.TemporaryFile() as err,
            process_group(spare=True) as group,
        ):
            given.write(os.fsencode(text))
            given.seek(0)
            self._group = group
            timer = self._cut_off_after(self.timeout, group)
            try:
                status = subprocess.call(
                    [self._paths[name], *arguments],
                    stdin=given,
                    stdout=out,
                    stderr=err,
                    cwd=folder,
                    env=self._environment | ({"PWD": str(folder)} if folder else {}),
                    process_group=group,
                )
            finally:
                self._group = None
                timer.cancel()
            out.seek(0)
            err.seek(0)
            said = (file.read().decode(errors="replace") for file in (out, err))
            return Reply(None if status == -signal.SIGKILL else status, *said)
