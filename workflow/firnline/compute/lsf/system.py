"""LSF as a batch system."""

import os
import re
import shutil
from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from firnline.compute.batch.answers import Account
from firnline.compute.batch.submission import Ending
from firnline.compute.batch.system import BatchSystem, Commands
from firnline.compute.lsf import reasons
from firnline.compute.lsf.gpus import gpu_lines
from firnline.core.errors import FirnlineError
from firnline.core.records.models import Request

if TYPE_CHECKING:
    from firnline.compute.batch.directives import Directives
    from firnline.compute.lsf.client import LsfClient
    from firnline.compute.lsf.site import LsfSite


class Lsf(BatchSystem):
    name = "LSF"
    profile = "lsf"
    commands = Commands("bsub", "bjobs", "bkill", "bhist", "bparams", "blaunch")
    queue_setting = "queue"
    index_pattern = "%I"
    id_code = '"$LSB_JOBID"'
    index_code = '"$LSB_JOBINDEX"'
    held = ("-H",)
    pending_lasts = 600
    waiting_states = ("PEND", "PSUSP")
    out_of_touch = reasons.OUT_OF_TOUCH
    cures = reasons.CURES
    submission_folder = ("LS_SUBCWD",)

    def site_model(self) -> "type[LsfSite]":
        from firnline.compute.lsf.site import LsfSite

        return LsfSite

    def client(self, timeout: float) -> "LsfClient":
        from firnline.compute.lsf.client import LsfClient

        return LsfClient(self, timeout)

    def naming(self, name: str, report: str, size: int | None = None) -> list[str]:
        return ["-J", f"{name}[1-{size}]" if size else name, "-o", report]

    def arguments(self, request: Request, site: "LsfSite") -> list[str]:
        from firnline.compute.lsf.request import resource_arguments

        return resource_arguments(request, site)

    def after(self, job_id: str) -> list[str]:
        return ["-w", f"ended({job_id})"]

    def not_before(self, time: datetime) -> list[str]:
        return ["-b", time.strftime("%H:%M")]

    def element_id(self, job_id: str, index: int) -> str:
        return f"{job_id}[{index}]"

    def read_directives(self, script: str, site: "LsfSite") -> "Directives":
        from firnline.compute.lsf.directives import read_directives

        return read_directives(script, site)

    def read_report(self, text: str) -> Account | None:
        from firnline.compute.lsf.replies import read_report

        return read_report(text)

    def ending_of(self, reason: str) -> Ending | None:
        return None if reason == "TERM_UNKNOWN" else reasons.ENDINGS.get(reason, "interrupted")

    def other_limit(self, detail: str) -> str | None:
        return next((text for word, text in reasons.OTHER_LIMITS.items() if word in detail), None)

    def counts_mapped_files(self) -> bool:
        from firnline.compute.lsf.parameters import counts_mapped_files

        return counts_mapped_files()

    def job_id(self) -> str | None:
        job_id, index = os.environ.get("LSB_JOBID"), os.environ.get("LSB_JOBINDEX", "0")
        return f"{job_id}[{index}]" if job_id and index not in ("", "0") else job_id

    def hosts(self) -> dict[str, int]:
        words = os.environ.get("LSB_MCPU_HOSTS", "").split()
        hosts: dict[str, int] = {}
        for host, count in zip(words[::2], words[1::2], strict=True):
            hosts[host] = hosts.get(host, 0) + int(count)
        return hosts

    def on_host(self, host: str, command: Sequence[str]) -> list[str]:
        if not shutil.which("blaunch"):
            raise FirnlineError("A job on several hosts needs LSF's blaunch. Use `nodes: 1`.")
        return ["blaunch", "-z", host, *command]

    def gpu_lines(self, host: str) -> str:
        return gpu_lines(host, os.environ)

    def sets_per_host(self, variable: str) -> bool:
        return bool(re.match(r"LS[BF]?_", variable))


SYSTEM = Lsf()
