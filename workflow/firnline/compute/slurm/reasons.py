"""What Slurm's words for a job's state, its ending and its wait mean."""

import re

from firnline.compute.batch.answers import Account
from firnline.compute.batch.submission import Ending

ENDINGS: dict[str, Ending] = {
    "TIMEOUT": "walltime",
    "OUT_OF_MEMORY": "memory",
    "CANCELLED": "killed",
    "DEADLINE": "failed",
    "PREEMPTED": "interrupted",
    "NODE_FAIL": "interrupted",
    "BOOT_FAIL": "interrupted",
    "REQUEUED": "interrupted",
}

# The first that is found counts. A job that is ended for its memory is also called cancelled.
_REPORTED = {
    r"oom.kill event|Exceeded job memory limit": "OUT_OF_MEMORY",
    r"\*\*\* JOB .* DUE TO TIME LIMIT": "TIMEOUT",
    r"\*\*\* JOB .* DUE TO PREEMPTION": "PREEMPTED",
    r"\*\*\* JOB .* DUE TO NODE FAILURE": "NODE_FAIL",
    r"\*\*\* JOB .* DUE TO JOB REQUEUE": "REQUEUED",
    r"\*\*\* JOB .* CANCELLED AT": "CANCELLED",
}

WAITS = {
    r"held|hold": "`scontrol release {0}` lets it start",
    r"PartitionTimeLimit|MaxWall": "it cannot start with this `walltime`. Cancel it and lower that",
    r"PartitionNodeLimit|PartitionConfig": "its partition cannot give what it asks for",
}
"""Advice, by a pattern for the reasons that do not pass by themselves. {0} is the id."""

# Only the site can say what the value is.
CURES = {
    r"\baccount\b|project": "account: YOUR-ACCOUNT  # `sshare -U` lists them",
    r"partition": "partition: YOUR-PARTITION  # `sinfo -s` lists them",
    r"invalid qos": "qos: YOUR-QOS",
    r"constraint|feature": "constraint: YOUR-CONSTRAINT",
    r"\bgres\b|\bgpu": 'gpu_args: ["--gpus-per-node={gpus}"]  # or name a `gpu_type`',
    r"\bmem": "mem_per: cpu  # or none, where the site gives whole nodes",
}


def read_report(text: str) -> Account | None:
    """Slurm writes to a job's output file only if it ends the job itself."""
    reasons = (reason for words, reason in _REPORTED.items() if re.search(words, text))
    return Account(True, None, reason) if (reason := next(reasons, None)) else None
