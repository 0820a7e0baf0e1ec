"""One submission, recorded first, so that whatever comes of it can be found again."""

import re
import uuid
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from firnline.compute.batch.answers import index_of, without_index
from firnline.compute.batch.arrays import new_array_folder
from firnline.compute.batch.client import Client
from firnline.compute.batch.endings import Retry
from firnline.compute.batch.job import BatchJob
from firnline.compute.batch.script import array_script, job_script
from firnline.compute.batch.site import Site
from firnline.compute.batch.submission import Submission, SubmissionFiles
from firnline.compute.batch.system import BatchSystem
from firnline.compute.batch.systems import system_named
from firnline.core.checksums import digest
from firnline.core.files import create_once
from firnline.core.records.models import Request, now

_STRANGE_REPLIES = 3
_PARAMETER_TRIES = 5
_LONGEST_NAME = 40  # The strictest site known.


def ask_of(system: BatchSystem, job: BatchJob, site: Site) -> str:
    """Equal for two launches if a failure of one's job says that the other's would fail too."""
    return digest([job.command, system.arguments(job.request, site), site.setup])[:16]


def unique_name(title: str, size: int | None = None) -> str:
    """With the indices of an array of that size after it, it is still short enough."""
    indices = f"[1-{size}]" if size else ""
    longest = _LONGEST_NAME - len("fl--0123456789") - len(indices)
    words = re.sub(r"[^A-Za-z0-9_.]+", "-", title.split("/", 1)[-1])[:longest].strip("-")
    return f"fl-{words}-{uuid.uuid4().hex[:10]}"


def _wording(said: str, name: str) -> str:
    """Without what differs from one submission to the next."""
    return re.sub(r"\d+", "", said.replace(without_index(name), ""))


@dataclass(frozen=True)
class Order:
    """The next submission of a job."""

    system: BatchSystem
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
        return (self.job.family, *self.system.arguments(self.request, self.site))


@dataclass(frozen=True)
class Answer:
    """With neither an id nor an ending, the result is in doubt, and `detail` says why."""

    job_id: str | None = None
    ending: str | None = None
    detail: str = ""

    def changes(self, submission: Submission, files: SubmissionFiles) -> dict[str, Any]:
        """To the record of one of the jobs that were sent."""
        if self.job_id:
            job_id = self.job_id
            if index := index_of(submission.name):
                job_id = system_named(submission.system).element_id(job_id, index)
            return {"job_id": job_id, "state": "PEND"}
        return {"detail": self.detail} | (
            {"ending": self.ending} if self.ending and files.void() else {}
        )


class Parcel:
    """What one call submits: a job, or an array of like jobs."""

    def __init__(self, first: Order, site: Site, campaign: Path, size: int) -> None:
        self.first, self.campaign, self.count = first, campaign, 0
        self.array: Path | None = None
        system = self.system = first.system
        report = first.files.report_of(system.profile).name
        if size == 1:
            self.name, self.folder = unique_name(first.job.title), first.files.folder.path
        else:
            self.name = unique_name(first.job.family, size)
            arrays = first.job.arrays or campaign / ".snakemake" / "arrays"
            self.array = self.folder = new_array_folder(arrays, self.name)
            report = f"{system.index_pattern}/{report}"
        # A batch system expands % in this path and may hand it to a shell, so it gets no odd one.
        if re.fullmatch(r"[\w./+-]+", str(self.folder), re.ASCII):
            report, self.folder = f"{self.folder}/{report}", campaign
        self._report, self._request = report, system.arguments(first.request, site)
        self.script = array_script(system, self.array, first.files) if self.array else ""

    @property
    def arguments(self) -> list[str]:
        size = self.count if self.array else None
        return [*self.system.naming(self.name, self._report, size), *self._request]

    def add(self, order: Order) -> Submission | None:
        """Record it. None if another launch was first, which even a host without locks finds."""
        job, files, index = order.job, order.files, self.count + 1 if self.array else None
        name = f"{self.name}[{index}]" if index else self.name
        submission = Submission(
            number=files.number,
            name=name,
            submitted=now(),
            system=self.system.profile,
            arguments=[*self.system.naming(name, self._report), *self._request],
            wish=ask_of(self.system, job, order.site),
            mem_mb=order.retry.mem_mb,
            progress=job.progress(),
            stalls=order.retry.stalls,
        )
        if not create_once(files.record, submission.to_bytes()):
            return None
        script = job_script(self.system, job, order.site, self.campaign, files, name, index)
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
        self._has_learnt = False
        self._tries = 0
        self._largest: dict[tuple[str, ...], int] = {}

    def learn_site(self) -> bool:
        """Before sending. False if that must wait, since a guess could reserve far too much."""
        if not self._has_learnt:
            self._has_learnt = self.client.learn_site()
            self._tries += 1
            if not self._has_learnt and self._tries == _PARAMETER_TRIES:
                system = self.client.system
                self._say(
                    f"{system.commands.parameters} does not answer. Until it does, "
                    f"{system.name}'s defaults are assumed."
                )
        return self._has_learnt or self._tries >= _PARAMETER_TRIES

    def array_capacity(self, order: Order) -> int:
        """How many jobs like this one go in one call."""
        most = self.client.completed(order.site).max_array or 1
        return min(most, self._largest.get(order.kind, most))

    def parcel(self, orders: Sequence[Order]) -> Parcel:
        return Parcel(orders[0], self.client.completed(orders[0].site), self._campaign, len(orders))

    def send(self, parcel: Parcel, more: Sequence[str] = ()) -> Answer:
        sent = self.client.submit([*parcel.arguments, *more], parcel.script, parcel.folder)
        if sent.job_id:
            self._strange.clear()
            return Answer(sent.job_id)
        reply = sent.reply
        refused, said = sent.is_refused, "\n".join(reply.lines)
        if refused is None:
            # An unknown reply counts as a refusal once it is repeated while the list of jobs works.
            refused = self._strange[_wording(reply.gist, parcel.name)] >= _STRANGE_REPLIES
        if parcel.array and (refused or sent.is_too_many):
            # An array above the limit of pending jobs would never get in.
            largest = max(parcel.count // 2, 1) if sent.is_too_many else 1
            self._largest[parcel.first.kind] = largest
            then = "one by one" if largest == 1 else f"in arrays of {largest}"
            self._say(
                f"{parcel.system.commands.submit} did not take an array of {parcel.count}, so "
                f"these jobs go {then}. See "
                f"`max_array` in the site's settings. It said: {reply.gist}"
            )
        if refused:
            return Answer(None, "unsent" if parcel.array else "refused", said)
        return Answer(detail=reply.gist)

    def note_unsent(self, submission: Submission) -> None:
        if submission.name in (name := without_index(submission.name), f"{name}[1]"):
            self._strange[_wording(submission.detail, submission.name)] += 1
