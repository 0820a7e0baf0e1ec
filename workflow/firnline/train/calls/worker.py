"""Carrying out one call, in whichever process: run it, judge it, and seal what it wrote."""

import contextlib
import errno
import gc
import math
import os
import re
import socket
import sys
import threading
import time
import traceback
from collections.abc import Iterator, Mapping
from dataclasses import replace
from multiprocessing import active_children
from typing import Any

from firnline.code.freezing.workspace import furnish, unfurnish
from firnline.compute.batch.systems import batch_system
from firnline.core.files import scratch_name
from firnline.core.records.layout import ASKED_FOR_PHYSICAL, PHYSICAL_VARIABLE
from firnline.core.records.models import now
from firnline.train.calls.call import Call, CallFailed, CallOutcome, Context, JobFault, log_tail
from firnline.train.calls.callers import caller_for
from firnline.train.calls.collecting import collect
from firnline.train.calls.findings import files_to_watch, with_findings
from firnline.train.calls.first_use import first_use
from firnline.train.calls.interruption import interruptible
from firnline.train.calls.own_folder import lay_out
from firnline.train.calls.param_tracking import with_tracking
from firnline.train.calls.resuming import HOW_TO_TRAIN
from firnline.train.calls.source import guarded_source
from firnline.train.calls.stragglers import (
    Straggler,
    left_processes,
    left_threads,
    release_open_files,
    uptime,
    wait_for_saves,
)
from firnline.train.calls.watched import Observed, has_spawned, missing_files, warn, watched
from firnline.train.lineage.models import Metrics
from firnline.train.settings.commands import MetricFile
from firnline.train.settings.runs import RunSettings
from firnline.train.settings.sweeps import BUILT_IN

_NO_SPACE = (errno.ENOSPC, errno.EDQUOT)
_NO_RESULT = ("the metric '", "the trainer saved nothing")


def perform(context: Context, call: Call) -> CallOutcome:
    start, clock = now(), time.monotonic()
    try:
        _require_memory()  # The process that was killed may have been this call's last worker.
        outcome = _perform(context, replace(call, trial=replace(call.trial, device=context.device)))
        if outcome.error:
            _require_memory()
    except JobFault as fault:
        outcome = CallOutcome(error=str(fault), fatal=True)
    except OSError as error:  # The trainer's own errors never get here.
        full = "the disk is full: " if error.errno in _NO_SPACE else ""
        outcome = CallOutcome(error=f"{full}{error}", fatal=True)
    _free_gpu_memory()
    if not outcome.killed:  # Otherwise it tells the next attempt what this one has used.
        call.watch_file.unlink(missing_ok=True)
    seconds = round(time.monotonic() - clock, 3)
    return replace(outcome, host=socket.gethostname(), start=start, seconds=seconds)


def _free_gpu_memory() -> None:
    """The next call needs it, and so may a trial that shares the GPU.

    Python does not know how large a tensor is, so a model in a cycle of references may stay long.
    """
    cuda = sys.modules.get("torch.cuda")
    if cuda and cuda.is_initialized():
        gc.collect()
        with contextlib.suppress(RuntimeError):  # After a CUDA error, which has failed the call.
            cuda.empty_cache()


def _require_memory() -> None:
    """Which process the kernel picks is chance, so it must not decide that a trial has failed."""
    if batch_system().is_out_of_memory():
        raise JobFault("it needs more memory than its `mem`")


def _perform(context: Context, call: Call) -> CallOutcome:
    """Anything that the trainer raises is its own failure; what happens around it is the job's."""
    observed = Observed()
    with guarded_source(call):
        furnish(call.trial.work_dir, context.code, context.links)
        laid_out = lay_out(context, call)
        outcome = CallOutcome()
        files = files_to_watch(context, call, laid_out)
        tracked = with_tracking(context, call)
        with first_use(files) as use, watched(context, call, observed):
            outcome = _run(context, tracked)
    if fault := observed.fault(context, has_failed=bool(outcome.error)):
        raise JobFault(fault)
    changes = observed.of("changed package")
    outcome = replace(outcome, imported=observed.imported, changed_packages=changes)
    if changes and context.packages["stops"]:
        return replace(outcome, error="a package that it imports has changed")
    if outcome.error:
        places = call.log, call.trial.work_dir, context.campaign
        observed.events += missing_files(observed.usage, *places)
    outcome = replace(
        outcome, usage=observed.usage, optimizers=observed.optimizers, warnings=observed.warnings
    )
    if not outcome.error:
        outcome = with_findings(context, call, outcome, observed, use)
        try:
            outcome = collect(context, call, outcome, laid_out)
        except CallFailed as error:
            failure = _failure(error, call, outcome.metrics)
            outcome = replace(outcome, error=failure.error, fatal=failure.fatal)
    if outcome.error and outcome.error.startswith(_NO_RESULT) and _has_stood_still(call, outcome):
        outcome = replace(outcome, error=f"{outcome.error}. It took no step. {HOW_TO_TRAIN}")
    if outcome.error:
        with call.log.open("a", errors="backslashreplace") as log:
            log.writelines(f"warning: {warning}\n" for warning in outcome.warnings)
    unfurnish(call.trial.work_dir, context.code, context.links)
    return outcome


def _has_stood_still(call: Call, outcome: CallOutcome) -> bool:
    return bool(call.source_record and call.source_record.optimizers) and not outcome.optimizers


def _run(context: Context, call: Call) -> CallOutcome:
    settings = context.settings
    caller = caller_for(settings, call.evaluating)
    metrics: Metrics = {}
    try:
        with (
            interruptible(call, context.call_seconds),
            _saves_awaited(context, call),
            _noting_physical_scores(context, call),
        ):
            returned = caller(context, call)
        metrics = _metrics(returned)
        if settings.metric and not call.evaluating:
            _require_score(settings, metrics, returned, caller.metrics_hint)
    except JobFault:
        raise
    except Exception as error:
        return _failure(error, call, metrics)
    return CallOutcome(metrics)


@contextlib.contextmanager
def _noting_physical_scores(context: Context, call: Call) -> Iterator[None]:
    if context.windows and context.settings.trainer not in BUILT_IN and not call.evaluating:
        os.environ[PHYSICAL_VARIABLE] = str(call.run / ASKED_FOR_PHYSICAL)
    try:
        yield
    finally:
        os.environ.pop(PHYSICAL_VARIABLE, None)


@contextlib.contextmanager
def _saves_awaited(context: Context, call: Call) -> Iterator[None]:
    """For a trainer that runs in this process. A program's caller waits for its processes."""
    named = call.evaluating and context.settings.evaluate
    if (named or context.settings).command or (context.settings.trainer in BUILT_IN and not named):
        yield
        return
    threads, since = set(threading.enumerate()), uptime()
    yield

    def left() -> list[Straggler]:
        return [
            *left_threads(call, context.code.user_folder, threads),
            *(left_processes(call, since) if has_spawned() or active_children() else ()),
        ]

    warn(call, wait_for_saves(call, left))
    release_open_files(call)


def _number(value: Any) -> float | None:
    with contextlib.suppress(TypeError, ValueError, RuntimeError, OverflowError):
        return None if isinstance(value, str | bytes) else float(value)
    return None


def _metrics(returned: Any) -> Metrics:
    if returned is None:
        return {}
    if not isinstance(returned, Mapping):
        kind = type(returned).__name__
        raise CallFailed(f'the trainer returned a {kind}. Return metrics, as in {{"loss": 0.3}}')
    numbers = {str(name): _number(value) for name, value in returned.items()}
    return {k: v if math.isfinite(v) else None for k, v in numbers.items() if v is not None}


def _require_score(settings: RunSettings, metrics: Metrics, returned: Any, how: str) -> None:
    metric = settings.metric or ""
    if metric not in (returned or {}):
        source = settings.metrics_from.get(metric)
        if isinstance(source, MetricFile):
            raise CallFailed(
                f"the metric '{metric}' is missing: this call logged no '{source.name or metric}' "
                f"to a CSV, JSON or event file that matches '{source.file}'"
            )
        if source:
            raise CallFailed(
                f"the metric '{metric}' is missing: the command printed nothing that matches "
                f"'{source}'. Compare `metrics_from:` with its log"
            )
        names = ", ".join(map(str, returned or {})) or "nothing"
        raise CallFailed(f"the metric '{metric}' is missing. The trainer returned{how}: {names}")
    if metrics.get(metric) is None:
        raise CallFailed(f"the metric '{metric}' is {returned[metric]!r:.60}, not a finite number")


def _failure(error: Exception, call: Call, metrics: Metrics) -> CallOutcome:
    if isinstance(error, CallFailed):
        cause, text = str(error), f"{error}\n"
    else:
        cause = f"{type(error).__name__}: {error}".strip().splitlines()[0][:300]
        text = "".join(traceback.format_exception(error))
    if _disk_is_full(error, call):
        return CallOutcome(error=f"the disk is full ({cause})", fatal=True)
    with call.log.open("a", errors="backslashreplace") as log:
        log.write(text)
    return CallOutcome(metrics, error=cause, killed=isinstance(error, CallFailed) and error.killed)


def _disk_is_full(error: Exception, call: Call) -> bool:
    """Libraries and programs word this as they please, so also try a write."""
    said = "".join(traceback.format_exception(error)) + log_tail(call.log, 30)
    # A DataLoader says the same when a batch outgrows shared memory, and that is the trial's fault.
    shared_memory = re.search(r"/dev/shm|</torch_|shared memory", said)
    worded = any(os.strerror(number) in said for number in _NO_SPACE)
    if (worded or getattr(error, "errno", None) in _NO_SPACE) and not shared_memory:
        return True
    probe = scratch_name(call.log)
    try:
        with probe.open("wb") as file:
            file.write(os.urandom(1 << 20))
            file.flush()
            os.fsync(file.fileno())
    except OSError as refused:
        return refused.errno in _NO_SPACE
    finally:
        probe.unlink(missing_ok=True)
    return False
