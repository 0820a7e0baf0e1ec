"""The frame around every job: guard, attempt record, work, manifest."""

import argparse
import contextlib
import errno
import gc
import os
import sys
import traceback
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from firnline.compute.batch.system import current_job
from firnline.compute.batch.systems import batch_system
from firnline.compute.cluster.allocation import granted
from firnline.compute.cluster.meter import Meter
from firnline.compute.jobs.dependencies import Recorder
from firnline.compute.jobs.job import Job, Outcome
from firnline.compute.jobs.manifest import build_manifest
from firnline.compute.jobs.packages import check_loaded, packages_at_launch
from firnline.compute.jobs.spares import keep_spares
from firnline.core.config.variables import set_variables
from firnline.core.errors import FirnlineError
from firnline.core.files import create_once, replace_file, replace_link
from firnline.core.home import provide_writable_cache
from firnline.core.locking import guard
from firnline.core.processes import signals
from firnline.core.records.environment import changed_packages, describe_environment
from firnline.core.records.layout import MAIN, KeyFolder, committed, restore
from firnline.core.records.models import Attempt, Request, now

Work = Callable[[Job], Outcome]
First = Callable[[Job], None] | None


def job_from_arguments() -> Job:
    """Later launches call frozen copies with these arguments, so they never change."""
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--request", required=True, type=Request.model_validate_json)
    parser.add_argument("--part", default=MAIN)
    parser.add_argument("--threads", type=int)
    given = parser.parse_args()
    folder = KeyFolder(given.folder.resolve())
    allocation = granted(given.request, given.threads)
    log = Path(os.devnull)
    return Job(folder, folder.plan(), given.request, given.part, allocation, Path.cwd(), log)


def run_job(work: Work, first: First = None) -> None:
    """The body of every rule's script. `first` may wait for other jobs, so it holds no GPU."""
    enter(lambda job: _metered_attempt(job, work, first))


def _metered_attempt(job: Job, work: Work, first: First) -> int:
    def timed_work(job: Job) -> Outcome:
        meter.begin_work()
        return work(job)

    with Meter(job.folder.job(job.part), job.allocation) as meter:
        return attempt(job, timed_work, first)


def enter(act: Callable[[Job], int]) -> None:
    """Cut this process off from live code, act on the job that its arguments name, and exit."""
    signals.catch_termination()
    gc.freeze()  # What is imported by now stays, so no collection need look at it, nor the exit.
    gc.enable()
    try:
        job = job_from_arguments()
        set_variables(job.plan.settings.get("environment", {}))
        provide_writable_cache()
        job.code.isolate(job.campaign)
        # So that a `python` or a console script that the user's code starts is of this environment.
        os.environ["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
        os.chdir(job.folder.path)
        sys.exit(act(job))
    except FirnlineError as error:
        sys.exit(str(error))
    except signals.Terminated as ended:
        sys.exit(128 + ended.number)


def attempt(job: Job, work: Work, first: First = None) -> int:
    """Finish the job unless it is finished already. Returns the exit status."""
    manifest = job.folder.manifest(job.part, job.request.generations)
    waiting = f"waiting for {{}}, which is working on {job.folder.relative}"
    hold = partial(guard.hold, job.folder.job(job.part).guard, job=current_job(batch_system()))
    if job.allocation.has_peers:
        from firnline.compute.jobs.team import take_part  # Few jobs need it.

        return take_part(job, hold, lambda: _finish(job, work, first, manifest))
    with hold(lambda who: job.say(waiting.format(who))):
        return _finish(job, work, first, manifest)


def _finish(job: Job, work: Work, first: First, manifest: Path) -> int:
    """The caller holds the guard."""
    if not committed(manifest).exists() and job.folder.job(job.part).cancel_mark.exists():
        raise FirnlineError(f"{job.folder.relative} was cancelled. Launch again to continue it.")
    if not committed(manifest).exists() and (status := _work(job, work, first, manifest)):
        return status
    restore(manifest)
    job.folder.link_lineage(job.request.generations)
    return 0


def _work(job: Job, work: Work, first: First, manifest: Path) -> int:
    state = job.folder.job(job.part)
    record = state.path / f"attempt-{len(state.attempts()) + 1:04}.json"
    job = replace(job, log=record.with_suffix(".log"))
    started = _begin(job)
    replace_file(record, started.to_bytes())
    # The rule's `log:`, which Snakemake deletes before each job, so it is only a link.
    replace_link(manifest.with_suffix(".log"), started.log)
    try:
        job.code.check()
        job.checks.refuse_as(job.folder)
        check_loaded(job, loaded := set(sys.modules))
        Recorder(job).check()
        if first:
            first(job)
        with job.holding_gpus():
            outcome = work(job)
        Recorder(job).finish()
        signals.raise_if_terminated()
        check_loaded(job, set(sys.modules) - loaded)
        replace_file(record, started.model_copy(update={"end": now(), "exit": 0}).to_bytes())
        create_once(committed(manifest), build_manifest(job, outcome).to_bytes())
        if job.request.generations:  # Runs come in thousands, and this only serves to try again.
            state.progress.unlink(missing_ok=True)
    except (Exception, signals.Terminated) as error:
        status, cause = _explain(error)
        ended = started.model_copy(update={"end": now(), "exit": status, "cause": cause})
        with contextlib.suppress(OSError):  # The disk may be full.
            job.say(f"{cause}\nLog: {job.log}")
        with contextlib.suppress(OSError):
            replace_file(record, ended.to_bytes())
        return status
    finally:
        with contextlib.suppress(OSError):
            keep_spares(job.folder)
    return 0


def _begin(job: Job) -> Attempt:
    at_launch = packages_at_launch(job)
    changed = changed_packages(at_launch, describe_environment()) if at_launch else {}
    job.log.touch()
    system = batch_system()
    grant = system.grant()
    return Attempt(
        part=job.part,
        system=system.profile if system.job_id() else None,
        job_id=system.job_id(),
        job_name=grant.name if grant else None,
        hosts=list(job.allocation.hosts),
        start=now(),
        log=str(job.log.relative_to(job.folder.path)),
        changed_packages=changed,
    )


def _explain(error: BaseException) -> tuple[int, str]:
    try:
        signals.raise_if_terminated()  # What broke while the job was being ended is no cause.
    except signals.Terminated as ended:
        return 128 + ended.number, f"{ended}; finished work is kept"
    if isinstance(error, FirnlineError):
        return 1, str(error)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return 1, f"The disk is full: {error}. Free some space and launch again."
    return 1, "".join(traceback.format_exception(error)).rstrip()
