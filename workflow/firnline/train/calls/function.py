"""Calling a trainer that is a Python function."""

import copy
import importlib
import io
import os
import random
import sys
from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from firnline.code.watching import watch
from firnline.train.calls.call import Call, CallFailed, Context
from firnline.train.calls.current import running
from firnline.train.settings.sweeps import BUILT_IN


class FunctionCaller:
    metrics_hint = ""

    def function(self, context: Context, call: Call) -> Any:
        """What is called with the trial. Ray's kinds of trainer put an adapter here."""
        return _function(context, call.evaluating)

    def __call__(self, context: Context, call: Call) -> Any:
        trial = copy.deepcopy(call.trial)
        with _output_to(call.log), chdir(trial.work_dir):
            function = self.function(context, call)
            trial = replace(trial, data=_data(context, call), rllib=_rllib(context))
            seed_and_limit(trial.seed, context.libraries, context.threads)
            try:
                with running(trial):
                    returned = function(trial)
                if isinstance(returned, Mapping):
                    watch.note_score(returned.get(context.settings.metric))
                return returned
            except SystemExit as stop:
                raise CallFailed(f"the trainer called sys.exit({stop.code!r})") from None
            finally:
                if read_ahead := sys.modules.get("firnline.data.windows.read_ahead"):
                    read_ahead.end_threads()  # The trainer may still hold a loop that it left.


def _function(context: Context, evaluating: bool) -> Any:
    settings = context.settings
    if evaluating and settings.evaluate and settings.evaluate.function:
        return context.code.load(settings.evaluate.function)
    if settings.trainer in BUILT_IN:
        module = importlib.import_module(f"firnline.train.builtin.{settings.trainer}")
        return module.evaluate if evaluating else module.train
    return context.code.load(settings.trainer or "")


def _data(context: Context, call: Call) -> Any:
    windows, trial = context.windows, call.trial
    return windows and windows.stage.data(
        windows.folder,
        trial.variant,
        test=call.evaluating,
        is_local=context.local_copy,
        seed=trial.seed,
    )


def _rllib(context: Context) -> dict[str, Any]:
    if context.settings.rllib is None:
        return {}
    settings = context.settings.rllib.model_dump()
    return settings | {k: context.code.load(settings[k]) for k in ("env", "encoder") if settings[k]}


def seed_and_limit(seed: int, libraries: list[str], threads: int) -> None:
    """A worker serves many trials, and none may inherit another's random state."""
    for name in {"numpy", "torch"}.intersection(libraries):
        importlib.import_module(name)  # The function may import it only when it is called.
    random.seed(seed)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(seed % 2**32)
    if torch := sys.modules.get("torch"):
        if hasattr(torch, "accelerator") and torch.accelerator.current_accelerator() is None:
            torch.default_generator.manual_seed(seed)  # Seeding absent devices takes milliseconds.
        else:
            torch.manual_seed(seed)
        torch.set_num_threads(threads)


@contextmanager
def _output_to(log: Path) -> Iterator[None]:
    """At the level of file descriptors, which also catches C libraries and child processes."""

    def point(descriptors: dict[int, int]) -> None:
        try:
            sys.stdout.flush()
            sys.stderr.flush()
        finally:
            for number, source in descriptors.items():
                os.dup2(source, number)

    saved = {number: os.dup(number) for number in (1, 2)}
    try:
        with log.open("ab") as file:
            point(dict.fromkeys(saved, file.fileno()))
        if isinstance(sys.stdout, io.TextIOWrapper):  # So that the log can be followed.
            sys.stdout.reconfigure(line_buffering=True)
        yield
    finally:
        try:
            point(saved)
        finally:
            for descriptor in saved.values():
                os.close(descriptor)
