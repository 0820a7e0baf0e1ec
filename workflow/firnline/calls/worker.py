"""Carrying out one call, in whichever process: run it, judge it, and hash what it wrote."""

import contextlib
import errno
import math
import os
import re
import socket
import time
import traceback
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from firnline.calls.call import Call, CallFailed, CallOutcome, Context, log_tail
from firnline.calls.callers import caller_for
from firnline.config.commands import placeholders
from firnline.freezing.frozen import USER_FOLDER
from firnline.freezing.workspace import furnish
from firnline.lineage.models import Metrics
from firnline.records.models import now
from firnline.storage.checksums import file_sha256
from firnline.storage.files import scratch_name, walk_files

_NO_SPACE = (errno.ENOSPC, errno.EDQUOT)


def perform(context: Context, call: Call) -> CallOutcome:
    start, clock = now(), time.monotonic()
    try:
        outcome = _perform(context, replace(call, trial=replace(call.trial, device=context.device)))
    except OSError as error:  # The trainer's own errors never get here.
        full = "the disk is full: " * (error.errno in _NO_SPACE)
        outcome = CallOutcome(error=f"{full}{error}", fatal=True)
    seconds = round(time.monotonic() - clock, 3)
    return replace(outcome, host=socket.gethostname(), start=start, seconds=seconds)


def _perform(context: Context, call: Call) -> CallOutcome:
    """Anything that the trainer raises is its own failure; what happens around it is the job's."""
    if damage := _source_damage(call):
        return CallOutcome(
            error=f"{damage} is not what the ledger recorded. Restore it", fatal=True
        )
    furnish(call.trial.work_dir, context.code, context.links)
    outcome = _run(context, call)
    if damage := _source_damage(call):
        advice = "Other trials start from it too, so write only to checkpoint_dir"
        return CallOutcome(error=f"the trainer changed its source, {damage}. {advice}", fatal=True)
    return outcome if outcome.error else _collect(context, call, outcome.metrics)


def _run(context: Context, call: Call) -> CallOutcome:
    settings = context.settings
    caller = caller_for(settings, call.evaluating)
    metrics: Metrics = {}
    try:
        returned = caller(context, call)
        metrics = _metrics(returned)
        if settings.metric and not call.evaluating:
            _require_score(settings.metric, metrics, returned, caller.metrics_hint)
    except Exception as error:
        return _failure(error, call, metrics)
    return CallOutcome(metrics)


def _source_damage(call: Call) -> Path | None:
    for name, sha256 in call.source_files.items():
        file = call.trial.source.checkpoint_dir / name if call.trial.source else Path()
        if not file.is_file() or file_sha256(file) != sha256:
            return file
    return None


def _collect(context: Context, call: Call, metrics: Metrics) -> CallOutcome:
    """Hash what the call wrote, and see that no weights go with its working folder."""
    settings, trial = context.settings, call.trial
    files = _durable_checksums(trial.checkpoint_dir)
    if call.evaluating:
        return CallOutcome(metrics, files=files)
    for path in trial.checkpoint_dir.rglob("*") if context.is_population else ():
        if path.is_symlink() and path.resolve().is_relative_to(trial.work_dir):
            fault = f"{path.name} is a link into work_dir, which is scratch. Move the file instead"
            return _failure(CallFailed(fault), call, metrics)
    if context.is_population and files.keys() - {"metrics.json"}:
        return CallOutcome(metrics, files=files)
    frozen = context.code.checksums()
    present = _durable_checksums(trial.work_dir).items()
    made = {name: sha for name, sha in present if frozen.get(f"{USER_FOLDER}/{name}") != sha}
    resumes = "source_dir" in placeholders([*(settings.command or []), *settings.resume_args])
    if context.is_population and resumes:
        elsewhere = f"; it wrote {next(iter(made))} in its working folder" if made else ""
        fault = f"the command saved nothing in {{checkpoint_dir}} to resume from{elsewhere}"
        return _failure(CallFailed(fault), call, metrics)
    return CallOutcome(metrics, files=files, work_files=made)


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


def _require_score(metric: str, metrics: Metrics, returned: Any, how: str) -> None:
    if metric not in (returned or {}):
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


def _durable_checksums(folder: Path) -> dict[str, str]:
    """A record must not outlive its files when a node loses power."""
    checksums = {}
    for name in walk_files(folder):
        with (folder / name).open("rb") as file:
            os.fsync(file.fileno())
        checksums[name] = file_sha256(folder / name)
    return checksums
