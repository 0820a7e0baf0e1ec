"""The job script. It is sent on standard input, so the batch system keeps a copy of its own."""

import shlex
from pathlib import Path

from firnline.compute.batch.job import BatchJob
from firnline.compute.batch.site import Site
from firnline.compute.batch.submission import SubmissionFiles
from firnline.compute.batch.system import BatchSystem

# As Snakemake sets them for a local job. Otherwise each library takes all of the host's cores.
_THREADS = "OMP_NUM_THREADS GOTO_NUM_THREADS OPENBLAS_NUM_THREADS MKL_NUM_THREADS"
_THREADS += " VECLIB_MAXIMUM_THREADS NUMEXPR_NUM_THREADS"

# Set-up runs in a subshell, so that nothing it does can cost us the exit record.
_SCRIPT = """#!/bin/bash
nl='
'
cd {campaign} || exit
id={id}
if ! (set -C; echo "$id" > {start}) && [ "$(cat {start})" != "$id" ]; then
    echo "This job was withdrawn before it started, or cannot write to its folder." >&2
    exit 1
fi
if grep -q '"ending": *"' {record}; then
    echo "This job was given up before it was requeued." >&2
    exit 1
fi
rm -f {exit}
trap : INT TERM USR2
(
    {first_lines}
    exec {command}
) >> {log} 2>&1 < /dev/null
status=$?
echo $status > {exit}
exit $status
"""
_ARRAY_SCRIPT = """#!/bin/bash
nl='
'
exec /bin/bash {array}/{index}/{script}
"""
_SETUP = """eval {0} || {{ printf 'This set-up line failed: %s\\n' {0}; exit 1; }}\n"""


def _quote(text: object) -> str:
    """On one line, so that no value can pass for a directive."""
    return shlex.quote(str(text)).replace("\n", "'\"$nl\"'")


def _after_setup(command: tuple[str, ...], site: Site, campaign: Path) -> tuple[str, ...]:
    """In a bash of its own, since a site may hand the script to sh whatever its first line."""
    if not site.setup:
        return command
    lines = "".join(_SETUP.format(shlex.quote(line)) for line in site.setup)
    start = f"cd {shlex.quote(str(campaign))} && exec {shlex.join(command)}"
    return ("/bin/bash", "-c", lines + start)


def array_script(system: BatchSystem, array: Path, files: SubmissionFiles) -> str:
    """Short, since it may be copied into every element's report."""
    return _ARRAY_SCRIPT.format(
        index=system.index_code, array=_quote(array), script=files.script.name
    )


def job_script(
    system: BatchSystem,
    job: BatchJob,
    site: Site,
    campaign: Path,
    files: SubmissionFiles,
    name: str,
    index: int | None = None,
) -> str:
    variables = dict.fromkeys(_THREADS.split(), str(job.request.cpus))
    variables[system.name_variable] = name
    exports = " ".join(f"{key}={_quote(value)}" for key, value in variables.items())
    return _SCRIPT.format(
        campaign=_quote(campaign),
        id=system.id_code + (_quote(system.element_id("", index)) if index else ""),
        record=_quote(files.record),
        start=_quote(files.start),
        exit=_quote(files.exit),
        log=_quote(files.log),
        first_lines="\n    ".join([f"export {exports}", *system.first_lines(job.request)]),
        command=" ".join(map(_quote, _after_setup(job.command, site, campaign))),
    )
