"""Reading what Slurm's commands print, amid whatever a site adds to it."""

import re

from firnline.compute.batch.answers import Account, Listing, NoAnswer, Reply, Row, Sent, array_id
from firnline.compute.slurm.reasons import ENDINGS

QUEUE_FORMAT = "%i|%T|%j"
HISTORY_FORMAT = "JobID,State,ExitCode,JobName"

_PASSING = re.compile(
    r"timed out|unable to contact|zero bytes|temporarily|try again|retry|standby mode"
    r"|communication|connection (refused|reset)|unexpected message|authentication"
    r"|submissions disabled|nodes are busy|I/O error",
    re.IGNORECASE,
)
_FULL = re.compile(r"(Max|Grp)SubmitJob|job queue full|unable to create job record", re.IGNORECASE)
_BAD_OPTION = re.compile(
    r"unrecognized option|invalid option|is ambiguous|requires an argument|Invalid --"
    r"|Invalid numeric value|mutually exclusive"
)
_STATES = {
    "PENDING": "PEND",
    "CONFIGURING": "PEND",
    "REQUEUED": "PEND",
    "RUNNING": "RUN",
    "COMPLETING": "RUN",  # Its processes may still be there, and it may yet be requeued.
    "COMPLETED": "DONE",
    "FAILED": "EXIT",
}


def read_submission(reply: Reply) -> Sent:
    said = "\n".join(reply.lines)
    if submitted := re.search(r"Submitted batch job (\d+)", said):
        return Sent(reply, submitted[1])
    if _FULL.search(said):
        return Sent(reply, is_too_many=True)
    if reply.status is None or reply.status < 0:
        return Sent(reply)
    if causes := re.findall(r"Batch job submission failed: (.*)", said):
        is_refused = not _PASSING.search(causes[-1])
        return Sent(reply, None, is_refused, "Invalid job array" in causes[-1])
    if _BAD_OPTION.search(said):
        return Sent(reply, is_refused=True)
    return Sent(reply, is_refused=False if is_outage(reply) else None)


def is_outage(reply: Reply) -> bool:
    return bool(_PASSING.search(reply.gist))


def read_queue(reply: Reply) -> Listing:
    """Raises NoAnswer unless `squeue` gave a whole answer."""
    if "Invalid job id specified" in reply.err:  # It was asked for one job, and has forgotten it.
        return Listing()
    if reply.status != 0 or "JOBID|STATE|NAME" not in reply.out:
        raise NoAnswer(reply.gist)
    rows = {}
    for job_id, index, state, name in re.findall(r"(?m)^(\d+(?:_(\d+))?)\|(\w+)\|(.*)$", reply.out):
        rows[f"{name}[{index}]" if index else name] = _row(job_id, state)
    return Listing(rows)


def _row(job_id: str, state: str) -> Row:
    if state in ENDINGS and state not in _STATES:
        return Row(job_id, "EXIT", Account(True, None, state))
    return Row(job_id, _STATES.get(state, state))


def read_history(reply: Reply, job_id: str, name: str) -> Account | None:
    """What `sacct` has on the job with this id and name, if anything."""
    lines = re.findall(r"(?m)^(\d[^|]*)\|(\w+)[^|]*\|(\d+):(\d+)\|(.*)$", reply.out)
    # Elements that never started share one line, such as 812_[3-9].
    own = [line for line in lines if line[0] == job_id]
    shared = [line for line in lines if line[0].startswith(f"{array_id(job_id)}_[")]
    for _, state, status, signal, shown in own or shared:
        if name in shown:
            row = _row(job_id, state)
            if not row.is_over:
                return Account()
            exit_status = 128 + int(signal) if int(signal) else int(status)
            return row.account or Account(True, exit_status)
    return None


def read_largest_array(reply: Reply) -> int | None:
    """From `scontrol show config`."""
    if not (size := re.search(r"(?m)^MaxArraySize\s*=\s*(\d+)", reply.out)):
        return None
    largest = max(int(size[1]) - 1, 0)  # That limit is above the last index, and ours begin at 1.
    tasks = re.search(r"\bmax_array_tasks=(\d+)", reply.out)
    return min(largest, int(tasks[1])) if tasks else largest
