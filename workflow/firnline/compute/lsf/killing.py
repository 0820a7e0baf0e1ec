"""`bkill` for submissions that this process did not make, and does not follow."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from firnline.compute.batch.submission import Submission
from firnline.compute.lsf.client import Client
from firnline.compute.lsf.replies import read_listing, without_index

_ID_LIFETIME = timedelta(minutes=10)
_ENDED = r"Job <([\d\[\]]+)>:? (?:is being terminated|Job has already finished|No matching job)"


def kill(client: Client, submissions: Sequence[Submission]) -> dict[str, str]:
    """By name, the reason for each that may go on.

    LSF reuses ids, so a job is ended only if `bjobs` shows its name, or if it is too new for that.
    """
    known = [each.lsf_id for each in submissions if each.lsf_id]
    asked = known if len(known) == len(submissions) else []
    reply = client.list_jobs(asked)
    if not (listing := read_listing(reply, asked)):
        return {each.name: f"bjobs said: {reply.gist}. Cancel it again." for each in submissions}
    taken = {without_index(row.lsf_id) for row in listing.rows.values()}
    ids: dict[str, str] = {}
    left = {}
    for each in submissions:
        is_new = datetime.now(UTC) - datetime.fromisoformat(each.submitted) < _ID_LIFETIME
        if row := listing.find(each.name):
            ids |= {} if row.is_over else {each.name: row.lsf_id}
        elif each.lsf_id and listing.is_silent_on(each.lsf_id):
            left[each.name] = f"bjobs does not answer for job {each.lsf_id}. Cancel it again."
        elif each.lsf_id and is_new and without_index(each.lsf_id) not in taken:
            ids[each.name] = each.lsf_id
    if not ids or (reply := client.kill(list(ids.values()))).status == 0:
        return left
    ended = set(re.findall(_ENDED, reply.out + reply.err))
    return left | {
        name: f"bkill {lsf_id} said: {reply.gist}. Cancel it again."
        for name, lsf_id in ids.items()
        if lsf_id not in ended
    }
