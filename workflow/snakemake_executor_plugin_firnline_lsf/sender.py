"""One call of `bsub`, recorded first, so that whatever comes of it can be found again."""

import re
import uuid
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from firnline.records.files import digest, replace_file
from firnline.records.models import now
from firnline.records.submission import Submission, SubmissionFiles

from .client import Client
from .endings import Retry
from .order import Order
from .replies import is_refusal, submitted_id
from .request import resource_arguments
from .script import job_script
from .site import Site

_STRANGE_REPLIES = 3


def wish_of(order: Order, site: Site) -> str:
    """Equal for two launches if a failure of one's job says that the other's would fail too."""
    return digest([order.command, resource_arguments(order.request, site), site.setup])[:16]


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

    def send(self, order: Order, site: Site, files: SubmissionFiles, retry: Retry) -> Submission:
        """Without an id or an ending, the result is in doubt, and its `detail` says why."""
        name = unique_name(order.title)
        request = order.request.model_copy(update={"mem_mb": retry.mem_mb or order.request.mem_mb})
        # LSF expands %J in this path and hands it to a shell, so an odd one is kept from it.
        plain = re.fullmatch(r"[\w./+-]+", str(files.report), re.ASCII)
        arguments = ["-J", name, "-o", str(files.report) if plain else files.report.name]
        arguments += resource_arguments(request, site)
        submission = Submission(
            number=files.number,
            name=name,
            submitted=now(),
            arguments=arguments,
            wish=wish_of(order, site),
            mem_mb=retry.mem_mb,
            progress=order.progress(),
            stalls=retry.stalls,
        )
        replace_file(files.record, submission.to_bytes())
        script = job_script(order, site, self.campaign, files, name)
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
