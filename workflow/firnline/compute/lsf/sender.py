"""One call of `bsub`, recorded first, so that whatever comes of it can be found again."""

import re
import uuid
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from firnline.compute.batch.job import BatchJob
from firnline.compute.batch.submission import Submission, SubmissionFiles
from firnline.compute.lsf.arrays import new_array_folder
from firnline.compute.lsf.client import Client
from firnline.compute.lsf.endings import Retry
from firnline.compute.lsf.parameters import Parameters, read_parameters
from firnline.compute.lsf.replies import is_refusal, submitted_id, without_index
from firnline.compute.lsf.request import resource_arguments
from firnline.compute.lsf.script import array_script, job_script
from firnline.compute.lsf.site import Site
from firnline.core.checksums import digest
from firnline.core.files import create_once
from firnline.core.records.models import Request, now

_STRANGE_REPLIES = 3
_PARAMETER_TRIES = 5
_LONGEST_NAME = 40  # The strictest site known.
_TOO_MANY = re.compile(r"index|too large|threshold|pending", re.IGNORECASE)


def ask_of(job: BatchJob, site: Site) -> str:
    """Equal for two launches if a failure of one's job says that the other's would fail too."""
    return digest([job.command, resource_arguments(job.request, site), site.setup])[:16]


def unique_name(title: str, indices: str = "") -> str:
    """With `indices` after it, it is still short enough."""
    longest = _LONGEST_NAME - len("fl--0123456789") - len(indices)
    words = re.sub(r"[^A-Za-z0-9_.]+", "-", title.split("/", 1)[-1])[:longest].strip("-")
    return f"fl-{words}-{uuid.uuid4().hex[:10]}"


def _wording(said: str, name: str) -> str:
    """Without what differs from one submission to the next."""
    return re.sub(r"\d+", "", said.replace(without_index(name), ""))


@dataclass(frozen=True)
class Order:
    """The next submission of a job."""

    job: BatchJob
    site: Site
    files: SubmissionFiles
    retry: Retry = field(default_factory=Retry)

    @property
    def request(self) -> Request:
        memory = self.retry.mem_mb or self.job.request.mem_mb
        return self.job.request.model_copy(update={"mem_mb": memory})

    @cached_property
    def kind(self) -> tuple[str, ...]:
        """Equal for jobs that can share an array, once their submissions' numbers are too."""
        return (self.job.family, *resource_arguments(self.request, self.site))


@dataclass(frozen=True)
class Answer:
    """With neither an id nor an ending, the result is in doubt, and `detail` says why."""

    lsf_id: str | None = None
    ending: str | None = None
    detail: str = ""

    def changes(self, submission: Submission, files: SubmissionFiles) -> dict[str, Any]:
        """To the record of one of the jobs that were sent."""
        if self.lsf_id:
            index = submission.name.removeprefix(without_index(submission.name))
            return {"lsf_id": self.lsf_id + index, "state": "PEND"}
        return {"detail": self.detail} | (
            {"ending": self.ending} if self.ending and files.void() else {}
        )


class Parcel:
    """What one call of `bsub` takes: a job, or an array of like jobs."""

    def __init__(self, first: Order, site: Site, campaign: Path, size: int) -> None:
        self.first, self.campaign, self.count = first, campaign, 0
        self.array: Path | None = None
        if size == 1:
            self.name, self.folder = unique_name(first.job.title), first.files.folder.path
            report = first.files.report.name
        else:
            self.name = unique_name(first.job.family, f"[1-{size}]")
            arrays = first.job.arrays or campaign / ".snakemake" / "lsf-arrays"
            self.array = self.folder = new_array_folder(arrays, self.name)
            report = f"%I/{first.files.report.name}"
        # LSF expands %J in this path and hands it to a shell, so an odd one is kept from it.
        if re.fullmatch(r"[\w./+-]+", str(self.folder), re.ASCII):
            report, self.folder = f"{self.folder}/{report}", campaign
        self._options = ["-o", report, *resource_arguments(first.request, site)]
        self.script = array_script(self.array, first.files) if self.array else ""

    @property
    def arguments(self) -> list[str]:
        return ["-J", f"{self.name}[1-{self.count}]" if self.array else self.name, *self._options]

    def add(self, order: Order) -> Submission | None:
        """Record it. None if another launch was first, which even a host without locks finds."""
        job, files, index = order.job, order.files, self.count + 1 if self.array else None
        name = f"{self.name}[{index}]" if index else self.name
        submission = Submission(
            number=files.number,
            name=name,
            submitted=now(),
            arguments=["-J", name, *self._options],
            wish=ask_of(job, order.site),
            mem_mb=order.retry.mem_mb,
            progress=job.progress(),
            stalls=order.retry.stalls,
        )
        if not create_once(files.record, submission.to_bytes()):
            return None
        script = job_script(job, order.site, self.campaign, files, name, index)
        if self.array:
            files.script.write_text(script, errors="surrogateescape")
            (self.array / str(index)).symlink_to(job.folder.path)
        else:
            self.script = script
        self.count += 1
        return submission


class Sender:
    def __init__(self, client: Client, campaign: Path, say: Callable[[str], None] = print) -> None:
        self.client, self._campaign, self._say = client, campaign, say
        self._strange: Counter[str] = Counter()
        self._parameters: Parameters | None = None
        self._tries = 0
        self._largest: dict[tuple[str, ...], int] = {}

    def learn_site(self) -> bool:
        """Before sending. False if that must wait, since a guess could reserve far too much."""
        if self._parameters is None:
            self._parameters = read_parameters(self.client)
            self._tries += 1
            if self._parameters is None and self._tries == _PARAMETER_TRIES:
                self._say("bparams does not answer. Until it does, LSF's defaults are assumed.")
        return self._parameters is not None or self._tries >= _PARAMETER_TRIES

    def array_capacity(self, order: Order) -> int:
        """How many jobs like this one go in one call."""
        most = self._completed(order).max_array or 1
        return min(most, self._largest.get(order.kind, most))

    def parcel(self, orders: Sequence[Order]) -> Parcel:
        return Parcel(orders[0], self._completed(orders[0]), self._campaign, len(orders))

    def send(self, parcel: Parcel, more: Sequence[str] = ()) -> Answer:
        reply = self.client.submit([*parcel.arguments, *more], parcel.script, parcel.folder)
        if lsf_id := submitted_id(reply):
            self._strange.clear()
            return Answer(lsf_id)
        refused, said = is_refusal(reply), "\n".join(reply.lines)
        if refused is None:
            # An unknown reply counts as a refusal once bsub has repeated it while bjobs works.
            refused = self._strange[_wording(reply.gist, parcel.name)] >= _STRANGE_REPLIES
        if parcel.array and (refused or _TOO_MANY.search(reply.gist)):
            # An array above the limit of pending jobs would never get in.
            largest = max(parcel.count // 2, 1) if _TOO_MANY.search(said) else 1
            self._largest[parcel.first.kind] = largest
            then = "one by one" if largest == 1 else f"in arrays of {largest}"
            self._say(
                f"bsub did not take an array of {parcel.count}, so these jobs go {then}. See "
                f"`max_array` in the site's settings. It said: {reply.gist}"
            )
        if refused:
            return Answer(None, "unsent" if parcel.array else "refused", said)
        return Answer(detail=reply.gist)

    def note_unsent(self, submission: Submission) -> None:
        if submission.name in (name := without_index(submission.name), f"{name}[1]"):
            self._strange[_wording(submission.detail, submission.name)] += 1

    def _completed(self, order: Order) -> Site:
        return order.site.completed(self._parameters or Parameters())
