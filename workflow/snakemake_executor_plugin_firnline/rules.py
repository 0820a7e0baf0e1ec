"""From Snakemake's jobs to batch jobs. All that is used beyond the plugin interface is here."""

import os
import shlex
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from snakemake.io import is_flagged
from snakemake.shell import shell

from firnline.compute.batch.job import BatchJob
from firnline.compute.batch.submission import last_known
from firnline.compute.batch.team import TeamFolder
from firnline.core.checksums import digest
from firnline.core.errors import FirnlineError
from firnline.core.records.layout import JobFolder
from firnline.core.records.models import Request

_DIRECTIVES = {
    "script": "script",
    "notebook": "notebook",
    "wrapper": "wrapper",
    "cwl": "cwl",
    "group": "group",
    "benchmark": "benchmark",
    "shadow_depth": "shadow",
    "conda_env": "conda",
    "container_img": "container",
    "env_modules": "envmodules",
}


def _unsupported(job: Any) -> list[str]:
    used = [f"`{word}:`" for name, word in _DIRECTIVES.items() if getattr(job.rule, name)]
    if job.is_run:
        used.append("`run:`")
    flags = ("pipe", "service", "update")
    used += [f"`{flag}()`" for flag in flags if any(is_flagged(f, flag) for f in job.output)]
    return used


def refuse_unsupported(jobs: Iterable[Any]) -> None:
    one_per_rule = {job.rule.name: job for job in jobs}
    problems = [
        f"  rule {name} uses {' and '.join(used)}"
        for name, job in sorted(one_per_rule.items())
        if (used := _unsupported(job))
    ]
    if problems:
        advice = "Use a plain `shell:`, or add `localrule: True` to run the rule on this machine."
        title = "These rules need Snakemake on the compute node, where it never starts:"
        raise FirnlineError("\n".join([title, *problems, advice]))


def put_adoptions_first(dag: Any) -> None:
    """Jobs that are submitted already must be the first to count against the job limit."""
    for job in dag.needrun_jobs():
        ours = job.params.get("job")
        with suppress(FirnlineError, OSError):  # That job will report it, when its turn comes.
            folders = TeamFolder(ours.folder).jobs() if isinstance(ours, BatchJob) else []
            if any(known and not known.ending for known in map(last_known, folders)):
                dag._priority[job] = job.HIGHEST_PRIORITY


def batch_job_of(job: Any) -> BatchJob:
    refuse_unsupported(job.jobs if job.is_group() else [job])  # A checkpoint can add rules late.
    ours = job.params.get("job")
    if not isinstance(ours, BatchJob):
        return _plain_job(job)
    *shell_words, line = _shell_command(job)
    # The rule names this process's Python. The job gets that of its kept environment.
    line = line.replace(shlex.quote(sys.executable), shlex.quote(ours.request.python), 1)
    return replace(ours, command=(*shell_words, line))


def _shell_command(job: Any) -> tuple[str, ...]:
    """The rule's `shell:` line. Every process gets the job's signals, and the shell must last."""
    executable = shell.get_executable() or "bash"
    line = f"{shell._get_process_prefix(executable)} {job.shellcmd} {shell._process_suffix}"
    return executable, "-c", f"trap : INT TERM USR2; {line.strip()}"


def _plain_job(job: Any) -> BatchJob:
    def amount(name: str) -> int | None:
        value = job.resources.get(name)
        if value is not None and not isinstance(value, int | float):
            raise FirnlineError(f"rule {job.rule.name}: the resource {name} must be a number.")
        return int(value) if value else None

    request = Request(
        cpus=max(job.threads, 1),
        gpus=amount("gpus") or amount("gpu") or 0,
        mem_mb=amount("mem_mb"),
        minutes=amount("runtime"),
    )
    wildcards = dict(job.wildcards_dict)
    # One folder for every batch system, so that a launch under any profile finds the job.
    folder = Path(".snakemake", "lsf", job.rule.name, digest(wildcards)[:12]).absolute()
    title = " ".join([job.rule.name, *(f"{name}={value}" for name, value in wildcards.items())])
    return BatchJob(title, JobFolder(folder), ("/bin/sh", "-c", _plain_script(job)), request)


def _plain_script(job: Any) -> str:
    """What Snakemake does around a `shell:` line, on the node because no launch may be watching."""
    remove = [
        f"rm -{'rf' if is_flagged(output, 'directory') else 'f'} -- {shlex.quote(str(output))}"
        for output in job.output
    ]
    folders = {os.path.dirname(path) or "." for path in (*job.output, *job.log)}
    return "\n".join(
        [
            "trap : INT TERM USR2",
            *remove,
            shlex.join(["mkdir", "-p", "--", ".", *sorted(folders)]),
            f"{shlex.join(_shell_command(job))} && exit",
            "status=$?",
            *remove,
            "exit $status",
        ]
    )
