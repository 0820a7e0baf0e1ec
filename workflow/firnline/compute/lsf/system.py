"""LSF as a batch system."""

import os
import re
import shutil
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from firnline.compute.batch.submission import Submission
from firnline.compute.batch.submitted import SubmittedFolder
from firnline.compute.batch.system import Grant, Workload
from firnline.compute.lsf import NAME_VARIABLE
from firnline.compute.lsf.gpus import gpu_lines
from firnline.core.errors import FirnlineError

# A job this old that bjobs does not know has ended. A newer one may not show yet.
_SETTLED = timedelta(minutes=10)
_BJOBS_SECONDS = 30


class Lsf:
    name = "LSF"
    profile = "lsf"

    def job_id(self) -> str | None:
        lsf_id, index = os.environ.get("LSB_JOBID"), os.environ.get("LSB_JOBINDEX", "0")
        return f"{lsf_id}[{index}]" if lsf_id and index not in ("", "0") else lsf_id

    def grant(self) -> Grant | None:
        if NAME_VARIABLE not in os.environ:
            return None
        words = os.environ.get("LSB_MCPU_HOSTS", "").split()
        hosts: dict[str, int] = {}
        for host, count in zip(words[::2], words[1::2], strict=True):
            hosts[host] = hosts.get(host, 0) + int(count)
        return Grant(os.environ[NAME_VARIABLE], hosts)

    def on_host(self, host: str, command: Sequence[str]) -> list[str]:
        if not shutil.which("blaunch"):
            raise FirnlineError("A job on several hosts needs LSF's blaunch. Use `nodes: 1`.")
        return ["blaunch", "-z", host, *command]

    def gpu_lines(self, host: str) -> str:
        return gpu_lines(host, os.environ)

    def sets_per_host(self, variable: str) -> bool:
        return bool(re.match(r"LS[BF]?_", variable))

    def ended(self, submissions: Sequence[Submission]) -> set[str]:
        """As after `bkill` with no launch following."""
        from firnline.compute.lsf.client import Client
        from firnline.compute.lsf.replies import read_listing

        # Only an id finds another user's job, and only the whole list finds one without an id.
        by_id = [submission for submission in submissions if submission.lsf_id]
        by_name = [submission for submission in submissions if not submission.lsf_id]
        try:
            client = Client(_BJOBS_SECONDS)
        except FirnlineError:
            return set()
        ended = set()
        for group in filter(None, (by_id, by_name)):
            ids = [submission.lsf_id for submission in group if submission.lsf_id]
            listing = read_listing(client.list_jobs(ids), ids)
            for submission in group:
                if listing and not listing.is_silent_on(submission.lsf_id):
                    row = listing.find(submission.name)
                    age = datetime.now(UTC) - datetime.fromisoformat(submission.submitted)
                    if row.is_over if row else age > _SETTLED:
                        ended.add(submission.name)
        return ended

    def kill(self, submissions: Sequence[Submission]) -> dict[str, str]:
        from firnline.compute.lsf.client import Client
        from firnline.compute.lsf.killing import kill

        try:
            return kill(Client(_BJOBS_SECONDS), submissions)
        except FirnlineError:
            return {each.name: "LSF's commands are not on the PATH here." for each in submissions}

    def profile_files(self, profile: Path) -> dict[str, bytes]:
        from firnline.compute.lsf.delegate import profile_files

        return profile_files(profile)

    def submit_launch(self, folder: SubmittedFolder) -> None:
        from firnline.compute.lsf.delegate import submit_launch

        submit_launch(folder)

    def examine(
        self, profile: Path, workload: Callable[[], Workload], *, probe: bool, gpus: int | None
    ) -> bool:
        from firnline.compute.lsf.doctor import examine

        return examine(profile, workload, probe=probe, gpus=gpus)
