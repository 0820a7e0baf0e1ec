"""Carrying out one call, in whichever process: run it, judge it, and hash what it wrote."""

import contextlib
import errno
import math
import os
import socket
import time
import traceback
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from firnline.freezing.workspace import furnish
from firnline.lineage.models import Metrics
from firnline.records.files import file_sha256, scratch_name, walk_files
from firnline.records.models import now
from firnline.training.call import Call, CallFailed, Context, Result
from firnline.training.command_call import call_command, log_tail
from firnline.training.function_call import call_function

_NO_SPACE = (errno.ENOSPC, errno.EDQUOT)


def perform(context: Context, call: Call) -> Result:
    start, clock = now(), time.monotonic()
    try:
        result = _perform(context, replace(call, trial=replace(call.trial, device=context.device)))
    except OSError as error:  # The trainer's own errors never get here.
        full = "the disk is full: " * (error.errno in _NO_SPACE)
        result = Result(error=f"{full}{error}", fatal=True)
    seconds = round(time.monotonic() - clock, 3)
    return replace(result, host=socket.gethostname(), start=start, seconds=seconds)


def _perform(context: Context, call: Call) -> Result:
    settings, trial = context.settings, call.trial
    code = furnish(trial.work_dir, context.code, context.links)
    evaluation = settings.evaluate if call.evaluating else None
    is_command = bool(evaluation.command if evaluation else settings.command)
    metrics: Metrics = {}
    try:
        returned = (call_command if is_command else call_function)(context, call)
        metrics = _metrics(returned)
        if settings.metric and not call.evaluating:
            _require_score(settings.metric, metrics, returned, is_command)
    except Exception as error:
        return _failure(error, call, metrics)
    files = _durable_checksums(trial.checkpoint_dir)
    if settings.scheduler or call.evaluating:
        return Result(metrics, files=files)
    made = {n: sha for n, sha in _durable_checksums(trial.work_dir).items() if n not in code}
    return Result(metrics, files=files, work_files=made)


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


def _require_score(metric: str, metrics: Metrics, returned: Any, is_command: bool) -> None:
    if metric not in (returned or {}):
        how = " (from `metrics_from:`, or metrics.json in {checkpoint_dir})" * is_command
        names = ", ".join(map(str, returned or {})) or "nothing"
        raise CallFailed(f"the metric '{metric}' is missing. The trainer returned{how}: {names}")
    if metrics.get(metric) is None:
        raise CallFailed(f"the metric '{metric}' is {returned[metric]!r:.60}, not a finite number")


def _failure(error: Exception, call: Call, metrics: Metrics) -> Result:
    if isinstance(error, CallFailed):
        cause, text = str(error), f"{error}\n"
    else:
        cause = f"{type(error).__name__}: {error}".strip().splitlines()[0][:300]
        text = "".join(traceback.format_exception(error))
    if _disk_is_full(error, call):
        return Result(error=f"the disk is full ({cause})", fatal=True)
    with call.log.open("a", errors="backslashreplace") as log:
        log.write(text)
    return Result(metrics, error=cause, killed=isinstance(error, CallFailed) and error.killed)


def _disk_is_full(error: Exception, call: Call) -> bool:
    """Libraries and programs word this as they please, so also try a write."""
    said = "".join(traceback.format_exception(error)) + log_tail(call.log, 30)
    if any(os.strerror(number) in said for number in _NO_SPACE):
        return True
    if getattr(error, "errno", None) in _NO_SPACE:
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


def _durable_checksums(folder: Path) -> dict[str, str]:
    """A record must not outlive its files when a node loses power."""
    checksums = {}
    for name in walk_files(folder):
        with (folder / name).open("rb") as file:
            os.fsync(file.fileno())
        checksums[name] = file_sha256(folder / name)
    return checksums
