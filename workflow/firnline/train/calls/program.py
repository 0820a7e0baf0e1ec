"""Calling a trainer that is a program."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

from firnline.code.freezing.shell import BOOT_VARIABLE, keeping_watch, watched_command
from firnline.compute.batch.systems import batch_system, every_system
from firnline.core.config.params import by_any_name
from firnline.core.processes.lifeline import process_group
from firnline.core.processes.signals import Terminated
from firnline.train.calls.bash import bash_start, with_bash_for_sh
from firnline.train.calls.call import Call, CallFailed, Context, JobFault, log_tail
from firnline.train.calls.following import following
from firnline.train.calls.logged import LoggedMetrics
from firnline.train.calls.own_folder import source_file
from firnline.train.calls.printed import plain_text, printed_metrics
from firnline.train.calls.stragglers import left_processes, uptime, wait_for_saves
from firnline.train.calls.watched import report, warn
from firnline.train.settings.commands import filled, placeholders

# Seconds that a program has to save its progress. LSF allows ten minutes after USR2, and kills
# ten seconds after the others.
_GRACE = {signal.SIGUSR2.value: 120}
_SHORT_GRACE = 8


class ProgramCaller:
    metrics_hint = " (from `metrics_from:`, or metrics.json in {checkpoint_dir})"

    def __call__(self, context: Context, call: Call) -> dict[str, Any]:
        return _call(context, call)


def _call(context: Context, call: Call) -> dict[str, Any]:
    """Run the program and return the metrics that it reported."""
    settings, trial = context.settings, call.trial
    if call.evaluating and settings.evaluate:
        words = settings.evaluate.command or []
        sources = settings.evaluate.metrics_from or settings.metrics_from
    else:
        words = [*(settings.command or []), *(settings.resume_args if trial.source else [])]
        sources = settings.metrics_from
    facts = _facts(context, call)
    if "source_file" in placeholders(words) and "source_file" not in trial.params:
        facts["source_file"] = source_file(context, call)
    values = trial.variant | facts | by_any_name(trial.params)
    command = filled(watched_command(words, os.environ[BOOT_VARIABLE]), values)
    described: dict[str, Any] = {
        "params": trial.params,
        "variant": trial.variant,
        "command": command,
    }
    described |= {"device": trial.device, "curve_file": trial.curve_file}
    if context.windows and context.windows.stage.has_windows:  # For `current_trial().data`.
        described["windows"] = {"test": call.evaluating, "is_local": context.local_copy}
    source = asdict(trial.source) if trial.source else None
    trial_file = call.trial_file
    trial_file.write_text(json.dumps(facts | described | {"source": source}, indent=1, default=str))
    command = with_bash_for_sh(command, trial.work_dir)
    if settings.setup:  # The arguments reach the shell as "$@", never as script text.
        script = "\n".join(["set -e", *map(keeping_watch, settings.setup), 'exec "$@"'])
        command = ["bash", "-c", script, "firnline-setup", *command]

    patterns = {name: each for name, each in sources.items() if isinstance(each, str)}
    files = {name: each for name, each in sources.items() if not isinstance(each, str)}
    logged = LoggedMetrics(call, files)
    with following(call, sources), bash_start(call, command) as variables:
        status = _run(command, call, _environment(context, call, trial_file) | variables)
    if status < 0:
        raise CallFailed(f"the command was killed by signal {-status}", killed=True)
    if status:
        raise CallFailed(f"the command exited with status {status}{_last_line(call.log)}")
    cut: list[str] = []
    found = printed_metrics(call.log, patterns, cut.append) | logged.read()
    if cut and settings.metric in patterns.keys() - found.keys():  # There is no score to accept.
        raise JobFault(cut[0])
    for finding in cut:
        report(call, "cut number", finding)
    if settings.metric in files.keys() - found.keys():
        warn(call, logged.elsewhere(settings.metric or ""))
    named = {name: found[name] for name in sources if name in found}
    return _from_file(trial.checkpoint_dir / "metrics.json") | named


def _facts(context: Context, call: Call) -> dict[str, Any]:
    trial, source = call.trial, call.trial.source
    facts: dict[str, Any] = {
        "trial_id": trial.id,
        "generation": trial.generation,
        "seed": trial.seed,
        "checkpoint_dir": str(trial.checkpoint_dir),
        "work_dir": str(trial.work_dir),
        "source_dir": str(source.checkpoint_dir) if source else "",
        "source_trial_id": source.trial_id if source else "",
    }
    if context.windows:
        facts["data_dir"] = str(trial.data_dir or context.windows.folder)
    if context.settings.steps_per_generation:
        origin, steps_after = context.origin, context.settings.steps_after
        before = origin.steps if origin else 0
        is_own = source and not (origin and source.trial_dir.is_relative_to(origin.run / "trials"))
        facts["start_step"] = before + (steps_after(source.generation) if source and is_own else 0)
        facts["end_step"] = before + steps_after(trial.generation)
    return facts


def _environment(context: Context, call: Call, trial_file: Path) -> dict[str, str]:
    environment = {k: v for k, v in os.environ.items() if not k.startswith("RAY_")}
    environment["FIRNLINE_TRIAL"] = str(trial_file)
    environment["PWD"] = str(call.trial.work_dir)
    for system in every_system():
        environment |= dict.fromkeys(system.submission_folder, environment["PWD"])
    environment["PYTHONUNBUFFERED"] = "1"
    # So that `python` is the campaign's own, activated or not, unless `setup:` chooses another.
    environment["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
    return environment


def _run(command: list[str], call: Call, environment: dict[str, str]) -> int:
    since = uptime()
    with process_group() as group, call.log.open("ab") as log:
        try:
            process = subprocess.Popen(
                command,
                cwd=call.trial.work_dir,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                process_group=group,
            )
        except (FileNotFoundError, PermissionError) as error:
            raise CallFailed(
                f"cannot start '{command[0]}': {error.strerror}. Name its interpreter first, or "
                "put it on the PATH with `setup:`"
            ) from None
        try:
            if not (status := process.wait()):
                warn(call, wait_for_saves(call, lambda: list(left_processes(call, since))))
            return status
        except Terminated as ended:
            if not batch_system().grant():  # A batch system signals every process itself.
                os.killpg(group, ended.number)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_GRACE.get(ended.number, _SHORT_GRACE))
            raise


def _last_line(log: Path) -> str:
    """Hydra and others print advice after an exception, which is the more telling line."""
    tail = plain_text(log_tail(log, 12).encode()).splitlines() or [""]
    raised = [each for each in tail if re.match(r"[\w.]*(Error|Exception): ", each)]
    line = (raised or tail)[-1].strip()
    return f": {line[:200]}" if line else ""


def _from_file(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    try:
        metrics = json.loads(path.read_bytes())
    except ValueError as error:
        raise CallFailed(f"metrics.json is not valid JSON: {error}") from None
    if not isinstance(metrics, dict):
        raise CallFailed('metrics.json must hold one object, as in {"loss": 0.3}')
    return metrics
