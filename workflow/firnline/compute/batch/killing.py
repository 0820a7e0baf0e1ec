"""Asking about, and ending, submissions that this process did not make and does not follow."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from firnline.compute.batch.answers import NoAnswer
from firnline.compute.batch.client import Client
from firnline.compute.batch.submission import Submission
from firnline.compute.batch.systems import system_named
from firnline.core.errors import FirnlineError

# A newer job may not show in the list yet, and its id is surely not reused.
_SETTLED = timedelta(minutes=10)
_COMMAND_SECONDS = 30


def ended(submissions: Sequence[Submission]) -> set[str]:
    """The names of those that are certain to be over, as after a kill with no launch following."""
    names = set()
    for profile, own in _by_system(submissions).items():
        # Only an id finds another user's job, and only the whole list finds one without an id.
        by_id, by_name = [s for s in own if s.job_id], [s for s in own if not s.job_id]
        for group, asked in ((by_id, by_id), (by_name, [])):
            if not group:
                continue
            try:
                listing = system_named(profile).client(_COMMAND_SECONDS).list_jobs(asked)
            except (FirnlineError, NoAnswer):
                continue
            for each in group:
                row = listing.find(each.name)
                is_over = row.is_over if row else not _is_new(each)
                if is_over and not listing.is_silent_on(each.job_id):
                    names.add(each.name)
    return names


def is_out_of_touch(submission: Submission) -> bool:
    """Whether the batch system says that it has lost touch with the job's host."""
    system = system_named(submission.system)
    if not (system.out_of_touch and submission.job_id):
        return False
    try:
        row = system.client(_COMMAND_SECONDS).list_jobs([submission]).find(submission.name)
    except (FirnlineError, NoAnswer):
        return False
    return row is not None and row.state in system.out_of_touch


def kill(submissions: Sequence[Submission]) -> dict[str, str]:
    """End these, and no other element of their arrays. By name, why any of them may go on."""
    left: dict[str, str] = {}
    for profile, own in _by_system(submissions).items():
        system = system_named(profile)
        try:
            left |= _kill(system.client(_COMMAND_SECONDS), own)
        except FirnlineError:
            left |= {s.name: f"{system.name}'s commands are not on the PATH here." for s in own}
        except NoAnswer as said:
            left |= {s.name: f"{system.commands.list} said: {said}. Cancel it again." for s in own}
    return left


def _kill(client: Client, submissions: Sequence[Submission]) -> dict[str, str]:
    """Ids are reused, so a job is ended only if the list shows its name, or it is too new."""
    commands = client.system.commands
    listing = client.list_jobs(submissions if all(each.job_id for each in submissions) else [])
    ids, left = dict[str, str](), {}
    for each in submissions:
        if row := listing.find(each.name):
            ids |= {} if row.is_over else {each.name: row.job_id}
        elif each.job_id and listing.is_silent_on(each.job_id):
            left[each.name] = (
                f"{commands.list} does not answer for job {each.job_id}. Cancel it again."
            )
        elif each.job_id and _is_new(each) and not listing.has_id(each.job_id):
            ids[each.name] = each.job_id
    said = client.kill(list(ids.values())) if ids else {}
    return left | {
        name: f"{commands.kill} {job_id} said: {said[job_id]}. Cancel it again."
        for name, job_id in ids.items()
        if job_id in said
    }


def _is_new(submission: Submission) -> bool:
    return datetime.now(UTC) - datetime.fromisoformat(submission.submitted) < _SETTLED


def _by_system(submissions: Sequence[Submission]) -> dict[str, list[Submission]]:
    groups: dict[str, list[Submission]] = {}
    for each in submissions:
        groups.setdefault(each.system, []).append(each)
    return groups
