"""One call of `bsub`, recorded first, so that whatever comes of it can be found again."""

import re
import uuid
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from firnline.batch.job import BatchJob
from firnline.batch.lsf.client import Client
from firnline.batch.lsf.endings import Retry
from firnline.batch.lsf.replies import is_refusal, submitted_id
from firnline.batch.lsf.request import resource_arguments
from firnline.batch.lsf.script import job_script
from firnline.batch.lsf.site import Site
from firnline.batch.submission import Submission, SubmissionFiles
from firnline.records.models import now
from firnline.storage.checksums import digest
from firnline.storage.files import replace_file

_STRANGE_REPLIES = 3


def ask_of(job: BatchJob, site: Site) -> str:
    """Equal for two launches if a failure of one's job says that the other's would fail too."""
    return digest([job.command, resource_arguments(job.request, site), site.setup])[:16]


def unique_name(title: str) -> str:
    words = re.sub(r"[^A-Za-z0-9_.]+", "-", title.split("/", 1)[-1])[:36].strip("-")
    return f"fl-{words}-{uuid.uuid4().hex[:10]}"


def _wording(said: str, name: str) -> str:
    """Without what differs from one submission to the next."""
    return re.sub(r"\d+", "", said.replace(name, ""))


@dataclass
class Sender:
    client: Client
    campaign: Path
    _strange: Counter[str] = field(default_factory=Counter)

    def send(self, job: BatchJob, site: Site, files: SubmissionFiles, retry: Retry) -> Submission:
        """Without an id or an ending, the result is in doubt, and its `detail` says why."""
        name = unique_name(job.title)
        request = job.request.model_copy(update={"mem_mb": retry.mem_mb or job.request.mem_mb})
        # LSF expands %J in this path and hands it to a shell, so an odd one is kept from it.
        plain = re.fullmatch(r"[\w./+-]+", str(files.report), re.ASCII)
        arguments = ["-J", name, "-o", str(files.report) if plain else files.report.name]
        arguments += resource_arguments(request, site)
        submission = Submission(
            number=files.number,
            name=name,
            submitted=now(),
            arguments=arguments,
            wish=ask_of(job, site),
            mem_mb=retry.mem_mb,
            progress=job.progress(),
            stalls=retry.stalls,
        )
        replace_file(files.record, submission.to_bytes())
        script = job_script(job, site, self.campaign, files, name)
        reply = self.client.submit(arguments, script, self.campaign if plain else files.folder.path)
        if lsf_id := submitted_id(reply):
            self._strange.clear()
            return files.update(lsf_id=lsf_id, state="PEND")
        refused = is_refusal(reply)
        if refused is None:
            # Sites word things their own way. What bsub keeps saying while bjobs works is a no.
            refused = self._strange[_wording(reply.gist, name)] >= _STRANGE_REPLIES
        if refused and files.void():
            return files.update(ending="refused", detail="\n".join(reply.lines))
        return files.update(detail=reply.gist)

    def note_unsent(self, submission: Submission) -> None:
        self._strange[_wording(submission.detail, submission.name)] += 1
