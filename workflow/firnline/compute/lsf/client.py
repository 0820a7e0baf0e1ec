"""Calling LSF's commands."""

import re
from collections.abc import Sequence
from pathlib import Path

from firnline.compute.batch.answers import History, Listing, NoAnswer, Sent, array_id
from firnline.compute.batch.client import Client
from firnline.compute.batch.submission import Submission
from firnline.compute.lsf import replies
from firnline.compute.lsf.parameters import Parameters, configured_unit, read_parameters
from firnline.compute.lsf.site import LsfSite


class LsfClient(Client):
    _parameters: Parameters | None = None

    def passes_on(self, variable: str) -> bool:
        return variable != "BSUB_QUIET"

    def submit(self, arguments: Sequence[str], script: str, folder: Path) -> Sent:
        reply = self.ask("bsub", arguments, script, folder)
        if job_id := replies.submitted_id(reply):
            return Sent(reply, job_id)
        is_refused = replies.is_refusal(reply)
        words = "\n".join(reply.lines) if is_refused else reply.gist
        is_too_many = re.search(r"index|too large|threshold|pending", words, re.IGNORECASE)
        return Sent(reply, None, is_refused, bool(is_too_many))

    def list_jobs(self, submissions: Sequence[Submission]) -> Listing:
        ids = list(dict.fromkeys(array_id(each.job_id) for each in submissions if each.job_id))
        reply = self.ask("bjobs", ["-a", "-json", "-o", "jobid stat job_name", *ids])
        if not (listing := replies.read_listing(reply, ids)):
            raise NoAnswer(reply.gist)
        return listing

    def pending_reason(self, job_id: str) -> str:
        reason = replies.read_pending_reason(self.ask("bjobs", ["-p", job_id]))
        return reason or f"LSF gives no reason. Try `bjobs -l '{job_id}'`"

    def history(self, job_id: str, name: str) -> History:
        reply = self.ask("bhist", ["-n", "0", "-l", job_id])
        if account := replies.read_history(reply, job_id, name):
            return History(account, account.is_over)
        is_final = reply.status == 127 or "No matching job" in reply.err + reply.out
        return History(None, is_final, replies.is_outage(reply))

    def kill(self, ids: Sequence[str]) -> dict[str, str]:
        reply = self.ask("bkill", ids)
        ended = set(ids) if reply.status == 0 else replies.read_killed(reply)
        return {job_id: reply.gist for job_id in ids if job_id not in ended}

    def learn_site(self) -> bool:
        self._parameters = self._parameters or read_parameters(self)
        return self._parameters is not None

    def completed(self, site: LsfSite) -> LsfSite:
        parameters = self._parameters or Parameters()
        found = {
            "mem_per": site.mem_per or ("task" if parameters.per_task else "host"),
            "max_array": parameters.max_array if site.max_array is None else site.max_array,
        }
        return site.model_copy(update=found)

    def remarks(self, site: LsfSite) -> dict[str, str]:
        unit = configured_unit() or "no LSF_UNIT_FOR_LIMITS, so -M is KB and rusage MB"
        return {"mem_unit": unit} if site.mem_unit == "auto" else {}

    def advice(self, site: LsfSite) -> list[str]:
        lines, parameters = [], self._parameters
        if parameters and parameters.per_task and site.mem_per != "task":
            why = "the settings say host" if site.mem_per else "this spares asking it"
            lines.append(f"mem_per: task  # bparams has RESOURCE_RESERVE_PER_TASK, and {why}")
        if parameters and (site.max_array or 0) > parameters.max_array:
            lines.append(f"max_array: {parameters.max_array}  # LSF's MAX_JOB_ARRAY_SIZE")
        return lines
