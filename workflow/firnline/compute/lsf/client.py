"""Running LSF's commands, each with a time-out: left alone, they retry for ever."""

import os
import shutil
import signal
import subprocess
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from firnline.compute.lsf.replies import Reply, without_index
from firnline.core.errors import FirnlineError
from firnline.core.processes.lifeline import process_group

COMMANDS = ("bsub", "bjobs", "bkill", "bhist", "bparams")
_LAST_SECONDS = 3  # For a command under way when the launch ends.


class Client:
    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self._group: int | None = None
        self._environment = {k: v for k, v in os.environ.items() if k != "BSUB_QUIET"}
        found = {name: shutil.which(name) for name in COMMANDS}
        self._paths = {name: os.path.abspath(path) for name, path in found.items() if path}
        if missing := [name for name in ("bsub", "bjobs") if name not in self._paths]:
            raise FirnlineError(
                f"LSF's {missing[0]} is not on the PATH. Launch from a login node with LSF set "
                "up, or run here with `snakemake --cores all`."
            )

    def submit(self, arguments: Sequence[str], script: str, folder: Path) -> Reply:
        return self._ask("bsub", arguments, script, folder)

    def list_jobs(self, ids: Sequence[str]) -> Reply:
        """Without ids, all of this user's. An array's id stands for all its elements."""
        ids = list(dict.fromkeys(map(without_index, ids)))
        return self._ask("bjobs", ["-a", "-json", "-o", "jobid stat job_name", *ids])

    def pending(self, lsf_id: str) -> Reply:
        return self._ask("bjobs", ["-p", lsf_id])

    def parameters(self, option: str) -> Reply:
        return self._ask("bparams", [option])

    def history(self, lsf_id: str) -> Reply:
        return self._ask("bhist", ["-n", "0", "-l", lsf_id])

    def kill(self, ids: Sequence[str]) -> Reply:
        return self._ask("bkill", ids)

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

    def _ask(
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
        # with this process, so that a waiting bsub cannot submit a job after the launch is over.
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
