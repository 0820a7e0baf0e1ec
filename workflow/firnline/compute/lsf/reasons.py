"""What LSF's reasons, states and refusals mean."""

from firnline.compute.batch.submission import Ending

ENDINGS: dict[str, Ending] = {
    "TERM_RUNLIMIT": "walltime",
    "TERM_CPULIMIT": "walltime",
    "TERM_MEMLIMIT": "memory",
    "TERM_SWAP": "failed",
    "TERM_OWNER": "killed",
    "TERM_ADMIN": "killed",
    "TERM_FORCE_OWNER": "killed",
    "TERM_FORCE_ADMIN": "killed",
    "TERM_BUCKET_KILL": "killed",
    "TERM_CWD_NOTEXIST": "failed",
    "TERM_PROCESSLIMIT": "failed",
    "TERM_THREADLIMIT": "failed",
}

_SWAP = (
    "The queue's SWAPLIMIT counts virtual memory, which a mapped store, Ray and CUDA make huge, so "
    "more `mem` cannot help. Use a queue without that limit (`bqueues -l` shows it), or raise it "
    "with `-v` in `extra_args`"
)
_CPU = (
    "It used up its CPU time without progress. That limit counts every core, so a longer "
    "`walltime` cannot help. Use a queue with a higher CPULIMIT (`bqueues -l` shows it), raise it "
    "with `-c` in `extra_args`, or make a generation shorter"
)
OTHER_LIMITS = {"TERM_SWAP": _SWAP, "TERM_CPULIMIT": _CPU}

OUT_OF_TOUCH = {
    "UNKWN": "LSF has lost touch with its host. It may still be running, so it is not submitted "
    "again. If the host is down for good, run `bkill -r '{0}'` and launch again",
    "ZOMBI": "it was killed while its host was out of reach, and LSF waits for that host. If the "
    "host is down for good, run `bkill -r '{0}'` and launch again",
}

# By the words of a refusal. Only the site can say what the value is.
CURES = {
    r"project|\baccount|allocation|-P\b": "project: YOUR-PROJECT",
    r"queue": "queue: YOUR-QUEUE  # `bqueues` lists them",
    r"\bgroup|-G\b": "extra_args: [-G, YOUR-GROUP]  # `bugroup` lists them",
    r"\bgpu|ngpus": 'gpu_args: [-R, "rusage[ngpus_physical={gpus}]"]  # the older syntax',
    r"memlimit|\bunit": "mem_unit: MB  # or the unit that the site's guide gives",
}
