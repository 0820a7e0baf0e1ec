"""Calling Slurm's commands."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from firnline.compute.batch.answers import (
    History,
    Listing,
    NoAnswer,
    Reply,
    Sent,
    array_id,
    without_index,
)
from firnline.compute.batch.client import Client
from firnline.compute.batch.submission import Submission
from firnline.compute.batch.system import BatchSystem
from firnline.compute.slurm import reasons, replies
from firnline.compute.slurm.site import SlurmSite

_DEFAULT_LARGEST_ARRAY = 1000

# These would filter the list of jobs, keep a job from being followed, or give it the numbers of
# this host's GPUs. Others, such as SBATCH_ACCOUNT, are the user's defaults.
_NEVER_PASSED = re.compile(
    r"(SQUEUE|SCANCEL|SACCT)_.*|SBATCH_(ARRAY_INX|WAIT|ERROR|INPUT)"
    r"|(CUDA|ROCR|HIP)_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL|ZE_AFFINITY_MASK"
)
# Inside a job these describe that job. A new job would inherit them, and its srun obey them.
_OF_THIS_JOB = re.compile(
    r"SLURM_(?!CONF$|CONF_SERVER$|CLUSTERS$|JWT$|SACK_).*|(SLURMD|SRUN|PMIX?)_.*|TMPDIR"
)


class SlurmClient(Client):
    _largest_array: int | None = None
    _has_history = True

    def __init__(self, system: BatchSystem, timeout: float) -> None:
        super().__init__(system, timeout)
        if clusters := os.environ.get("SBATCH_CLUSTERS"):  # squeue and scancel must look there too.
            self._environment["SLURM_CLUSTERS"] = clusters

    def passes_on(self, variable: str) -> bool:
        if "SLURM_JOB_ID" in os.environ and _OF_THIS_JOB.fullmatch(variable):
            return False
        return not _NEVER_PASSED.fullmatch(variable)

    def submit(self, arguments: Sequence[str], script: str, folder: Path) -> Sent:
        if "\\" in str(folder) and any(word.startswith("--array=") for word in arguments):
            why = "Slurm cannot number the reports of an array in a path that has a backslash"
            return Sent(Reply(1, "", why), is_refused=True)
        arguments = _with_escaped_report(arguments, folder)
        # Some sites export nothing by default. A requeued job's report must be of its last run.
        usual = ["--export=ALL", "--open-mode=truncate"]
        sent = replies.read_submission(self.ask("sbatch", [*usual, *arguments], script, folder))
        if not sent.job_id and re.search(r"AssocMaxSubmit|SubmitJobPerUser", sent.reply.err):
            # With no job in the queue there is nothing to wait for: sites close an account so.
            with suppress(NoAnswer):
                if not self._list("--me").rows:
                    return replace(sent, is_refused=None)
        return sent

    def list_jobs(self, submissions: Sequence[Submission]) -> Listing:
        ids = dict.fromkeys(array_id(each.job_id) for each in submissions if each.job_id)
        return self._list(f"--jobs={','.join(ids)}" if ids else "--me")

    def _list(self, which: str) -> Listing:
        # --all shows hidden partitions, and --array gives each element a line.
        options = ["--all", "--array", "--states=all", f"--format={replies.QUEUE_FORMAT}"]
        return replies.read_queue(self.ask("squeue", [*options, which]))

    def pending_reason(self, job_id: str) -> str:
        reply = self.ask("squeue", ["--all", "--array", "--format=reason=%r", f"--jobs={job_id}"])
        found = re.findall(r"(?m)^reason=(?!REASON$|None$)(.+)$", reply.out)
        if not found:
            return f"Slurm gives no reason. Try `scontrol show job {job_id}`"
        for words, advice in reasons.WAITS.items():
            if re.search(words, found[0], re.IGNORECASE):
                return f"{found[0]}, so {advice.format(job_id)}"
        return str(found[0])

    def history(self, job_id: str, name: str) -> History:
        if not self._has_history:
            return History()
        options = ["--allocations", "--noheader", "--parsable2", f"--jobs={job_id}"]
        reply = self.ask("sacct", [*options, f"--format={replies.HISTORY_FORMAT}"])
        if account := replies.read_history(reply, job_id, without_index(name)):
            return History(account, account.is_over)
        if reply.status == 127 or "accounting storage is disabled" in reply.err:
            self._has_history = False
        is_final = reply.status == 0 or not self._has_history
        return History(None, is_final, is_outage=not is_final)

    def kill(self, ids: Sequence[str]) -> dict[str, str]:
        reply = self.ask("scancel", ids)
        errors = dict(re.findall(r"Kill job error on job id (\S+): (.*)", reply.err))
        if reply.status != 0 and not errors:
            return dict.fromkeys(ids, reply.gist)
        is_over = re.compile(r"Invalid job id|already completing or completed").search
        # An error names several elements of an array at once, as in 812_[3,4].
        failed = {array_id(shown): said for shown, said in errors.items() if not is_over(said)}
        return {each: failed[array_id(each)] for each in ids if array_id(each) in failed}

    def learn_site(self) -> bool:
        if self._largest_array is None:
            reply = self.ask("scontrol", ["show", "config"])
            self._largest_array = replies.read_largest_array(reply)
            if self._largest_array is None and not replies.is_outage(reply):
                self._largest_array = _DEFAULT_LARGEST_ARRAY
        return self._largest_array is not None

    def completed(self, site: SlurmSite) -> SlurmSite:
        if site.max_array is not None:
            return site
        largest = _DEFAULT_LARGEST_ARRAY if self._largest_array is None else self._largest_array
        return site.model_copy(update={"max_array": largest})

    def advice(self, site: SlurmSite) -> list[str]:
        if self._largest_array is not None and (site.max_array or 0) > self._largest_array:
            return [f"max_array: {self._largest_array}  # by Slurm's MaxArraySize"]
        return []


def _with_escaped_report(arguments: Sequence[str], folder: Path) -> list[str]:
    """sbatch would put the folder before a relative path, and then read it as a pattern too."""
    text = str(folder)
    # A backslash anywhere in the path switches the patterns off.
    escaped = text.replace("\\", "\\\\") if "\\" in text else text.replace("%", "%%")
    return [
        os.path.join(escaped, word) if previous == "-o" else word
        for previous, word in pairwise(["", *arguments])
    ]
