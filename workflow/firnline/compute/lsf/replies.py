"""Reading what LSF's commands print, amid noise and whatever their exit status."""

import json
import re
from collections.abc import Sequence

from firnline.compute.batch.answers import Account, Listing, Reply, Row, array_id, without_index

# Phrases rather than words, since a refusal repeats the name of a queue or a project.
_PASSING = re.compile(
    r"not responding|LSF is down|cannot connect|please wait|still trying|try (again )?later"
    r"|library call|connection (reset|refused|closed|lost|fail)|timed out|\btime ?out\b(?!:)"
    r"|temporarily|temporary (fail|error)|threshold reached|retrying|too many pending"
    r"|pending jobs? limit|communication (error|fail)|master (host|LIM)|system call failed",
    re.IGNORECASE,
)
_STATES = {"POST_DONE": "DONE", "POST_ERR": "EXIT"}
_PERMANENT = re.compile(
    r"aborted by esub|no such queue|too many processors|error in \w+ section|cannot exceed"
    r"|illegal option|invalid option|^usage:",
    re.IGNORECASE,
)


def is_outage(reply: Reply) -> bool:
    return bool(_PASSING.search(reply.gist))


def _index(text: str) -> str:
    return match[0] if (match := re.search(r"\[\d+\]$", text)) else ""


def submitted_id(reply: Reply) -> str | None:
    match = re.search(r"Job <(\d+)> is submitted", f"{reply.out}\n{reply.err}")
    return match[1] if match else None


def is_refusal(reply: Reply) -> bool | None:
    """Whether `bsub` said no for good, which its last word tells. None if the words are new."""
    if reply.status is None or reply.status < 0:
        return False
    for line in reversed(re.sub(r"\s*\n\s*(?=Job not submitted)", " ", reply.err).splitlines()):
        if _PERMANENT.search(line):
            return True
        if _PASSING.search(line):
            return False
        if "Job not submitted" in line:
            return True
    return is_refusal(Reply(reply.status, "", reply.out)) if reply.out else None


def read_killed(reply: Reply) -> set[str]:
    """The ids that `bkill` has dealt with."""
    words = "is being terminated|Job has already finished|No matching job"
    return set(re.findall(rf"Job <([\d\[\]]+)>:? (?:{words})", reply.out + reply.err))


def read_listing(reply: Reply, ids: Sequence[str]) -> Listing | None:
    """None unless `bjobs` gave a whole answer."""
    for opening in re.finditer(r'\{\s*"(COMMAND|JOBS|RECORDS)"', reply.out):
        try:
            document, _ = json.JSONDecoder(strict=False).raw_decode(reply.out, opening.start())
        except ValueError:
            continue
        records = document.get("RECORDS") or []
        # An element's index is read from its name, since not every bjobs has `jobindex`.
        rows = {
            record["JOB_NAME"]: Row(
                array_id(str(record["JOBID"])) + _index(record["JOB_NAME"]),
                _STATES.get(record["STAT"], record["STAT"]),
            )
            for record in records
            if {"JOBID", "STAT", "JOB_NAME"} <= set(record)
        }
        errors = [
            record
            for record in (document, *records)
            if record.get("ERROR") and not re.search("not found|job found", record["ERROR"])
        ]
        if any("JOBID" not in record for record in errors):
            return None
        return Listing(rows, frozenset(str(record["JOBID"]) for record in errors))
    text = f"{reply.out}\n{reply.err}"
    if ids:
        unknown = set(re.findall(r"Job <(\d+)> is not found", text))
        return Listing() if unknown >= set(map(without_index, ids)) else None
    return Listing() if re.search(r"No (\w+ )?job found", text) else None


def read_pending_reason(reply: Reply) -> str:
    """`bjobs -p` indents the reasons under the job's line."""
    reasons = re.findall(
        r"(?m)^[ \t]+(\S.*?);?[ \t]*$", reply.out.partition("JOBID")[2].partition("\n")[2]
    )
    return "; ".join(reasons[:5])


def read_report(text: str) -> Account | None:
    """The report in a job's `-o` file. A job that LSF requeued has several: the last counts."""
    last = text.rpartition("Sender: LSF")[2]
    outcome = re.findall(r"(?m)^(Successfully completed|Exited(?: with exit code (\d+))?)", last)
    reason = [None, *re.findall(r"(?m)^(TERM_[A-Z_]+):", last)][-1]
    if not outcome:
        return Account(True, None, reason) if reason else None
    words, code = outcome[-1]
    return Account(True, int(code) if code else None if words == "Exited" else 0, reason)


def read_history(reply: Reply, job_id: str, name: str) -> Account | None:
    """What `bhist -l` has on the job with this id and name, if anything."""
    # Lines wrap in the middle of words, so spaces cannot be trusted.
    for entry in re.split(r"(?=Job<[\d\[\]]+>,)", re.sub(r"\s+", "", reply.out)):
        named = re.search(r"JobName<([^>]*)>", entry)
        if not entry.startswith(f"Job<{job_id}>") or (
            named and without_index(name) not in named[1]
        ):
            continue
        events = entry.rpartition("Submittedfrom")[2]  # Before it stands the job's own script.
        reason = [None, *re.findall(r"TERM_[A-Z_]+(?![a-z])", events)][-1]
        if not reason and "Signal<KILL>requested" in events:
            reason = "TERM_OWNER"
        if "Donesuccessfully" in events:
            return Account(True, 0)
        if code := re.search(r"Exited(withexitcode|bysignal)(\d+)", events):
            return Account(True, int(code[2]) + (128 if code[1] == "bysignal" else 0), reason)
        return Account("Exited" in events or "Completed<exit>" in events, None, reason)
    return None
