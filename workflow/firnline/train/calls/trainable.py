"""One generation of a Ray Tune function or Trainable class."""

import copy
import inspect
import itertools
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from numbers import Number
from typing import Any

from ray import tune
from ray.train._internal.session import _TrainingResult
from ray.tune.result import AUTO_RESULT_KEYS, DEFAULT_METRIC, TRIAL_INFO
from ray.tune.utils import flatten_dict

from firnline.train.calls.call import Call, CallFailed, Context
from firnline.train.calls.reported import Placer, temporary_folders_in
from firnline.train.calls.trial import Trial
from firnline.train.calls.tune_session import (
    DONE,
    ITERATION,
    Session,
    Stopped,
    TrialInfo,
    as_checkpoint,
    installed,
    log_report,
)

_COUNTERS = (ITERATION, "timesteps_total", "episodes_total")
# Times and process ids would make two runs of one sweep differ.
_INCIDENTAL = {*AUTO_RESULT_KEYS, "config", "iterations_since_restore", "timesteps_since_restore"}
_INCIDENTAL -= {*_COUNTERS, DONE}


def run_trainable(trainable: Any, context: Context, call: Call, trial: Trial) -> dict[str, Any]:
    # A trial's first source comes from another run, whose counts and ending are its own.
    before = call.source_metrics if context.settings.resumes and trial.generation > 1 else {}
    if before.get(DONE):
        print("The source is done, so its checkpoint and metrics are carried on.", flush=True)
        return _carried(trial, before)
    config = copy.deepcopy(trial.params)
    _require_resources(trainable, config, context)
    steps = context.settings.steps_per_generation or (1 if context.settings.resumes else None)
    resources = tune.PlacementGroupFactory([dict(bundle) for bundle in context.bundles])
    info = TrialInfo(trial.id, trial.id, resources)
    counters = {name: int(value) for name in _COUNTERS if (value := before.get(name)) is not None}
    if inspect.isclass(trainable):
        config[TRIAL_INFO] = info
        metrics = _run_class(trainable, config, trial, steps, counters, context)
    else:
        session = Session(trial, info, steps, counters.get(ITERATION, 0), context.settings.resumes)
        with installed(session), temporary_folders_in(trial.work_dir, context.code.user_folder):
            _run_function(trainable, config, session)
        metrics = _ending(session, trial, before, steps, context.settings.resumes)
    return {name: value for name, value in metrics.items() if name != DONE or value}


def _run_function(function: Callable[..., Any], config: dict[str, Any], session: Session) -> None:
    try:
        inspect.signature(function).bind(config)
    except TypeError as error:
        raise CallFailed(
            f"a Tune function takes one argument, its config ({error}). Give it the others in its "
            "file, as in `tuned = tune.with_parameters(train, data=...)`, and name `tuned`"
        ) from None
    try:
        returned = function(config)
        if session.reports and isinstance(returned, Number) and not returned:
            returned = None  # A Tuner passes over `return 0`, which is no score.
        for output in returned if inspect.isgenerator(returned) else [returned]:
            if isinstance(output, Number):
                session.report({DEFAULT_METRIC: output})
            elif output:
                session.report(output)
    except Stopped:
        pass
    except Exception as error:
        if session.is_over:  # As under a Tuner, a fault in its clean-up undoes no report.
            traceback.print_exc()
        elif _wanted_a_trial(error, config):
            raise CallFailed(
                "`tune:` names a Firnline trainer, which takes a trial and not a config. Write "
                "`trainer:` in its place"
            ) from None
        else:
            raise
    if session.fault:
        raise session.fault
    session.placer.settle()


def _wanted_a_trial(error: Exception, config: dict[str, Any]) -> bool:
    return (
        isinstance(error, AttributeError)
        and error.obj is config
        and error.name in {field.name for field in fields(Trial)}
    )


def _ending(
    session: Session, trial: Trial, before: dict[str, Any], steps: int | None, resumes: bool
) -> dict[str, Any]:
    """If weights were saved, the metrics are always theirs."""
    if not resumes and session.reports:
        saved = session.saved or {}
        shared = saved.keys() & session.latest.keys() - {ITERATION, DONE}
        # A last report may only add to the saved one, as a summary does.
        if all(repr(saved[name]) == repr(session.latest[name]) for name in shared):
            return saved | session.latest
        session.placer.require_unchanged()
        return saved
    if session.is_over and session.saved:
        session.placer.require_unchanged()
        return session.saved | {DONE: session.latest.get(DONE)}
    if session.is_over and before:
        return _carried(trial, before) | {DONE: True}
    if session.reports and (not session.saved or session.reports >= (steps or 0)):
        raise session.unsaved()
    if not session.reports and not trial.source:
        raise CallFailed("the function ended without a report. Call tune.report(metrics) in it")
    raise CallFailed(
        f"the function ended after {session.reports} of this generation's {steps or 1} report(s). "
        "Let its loop run for `generations` times `steps_per_generation` reports, or lower those. "
        'To end a trial early, report {"done": True}'
    )


def _carried(trial: Trial, metrics: dict[str, Any]) -> dict[str, Any]:
    assert trial.source
    Placer(trial).place(trial.source.checkpoint_dir)
    return dict(metrics)


def _run_class(
    made_by: type,
    config: dict[str, Any],
    trial: Trial,
    steps: int | None,
    counters: dict[str, int],
    context: Context,
) -> dict[str, Any]:
    if not issubclass(made_by, tune.Trainable):
        raise CallFailed(f"the class {made_by.__name__} must derive from ray.tune.Trainable")
    lacks = [
        name
        for name in ("save_checkpoint", "load_checkpoint")
        if getattr(made_by, name) is getattr(tune.Trainable, name)
    ]
    if lacks and context.settings.resumes:
        raise CallFailed(
            f"{made_by.__name__} has no {' or '.join(lacks)}, so its weights cannot pass from one "
            "generation to the next. Write both"
        )
    if not steps:
        print(
            f"{made_by.__name__} runs until its step() returns `done`, and is saved only then. In "
            "place of a Tuner's `stop`, set `steps_per_generation`.",
            flush=True,
        )
    with _logging_to(trial):
        trainable = made_by(config)
    try:
        if trial.source:
            trainable.restore(_TrainingResult(as_checkpoint(trial.source.checkpoint_dir), counters))
        for _ in range(steps) if steps else itertools.count():
            result = trainable.train()
            metrics = flatten_dict({k: v for k, v in result.items() if k not in _INCIDENTAL})
            log_report(trial, result.get(ITERATION), metrics)
            if result[DONE]:
                break
        if "save_checkpoint" not in lacks:
            trainable.save(str(trial.checkpoint_dir))
    finally:
        trainable.stop()
    return metrics


@contextmanager
def _logging_to(trial: Trial) -> Iterator[None]:
    """Left alone, each instance makes a folder in ~/ray_results."""
    usual = tune.Trainable._setup_logdir
    tune.Trainable._setup_logdir = lambda self: setattr(self, "_logdir", str(trial.work_dir))
    try:
        yield
    finally:
        tune.Trainable._setup_logdir = usual


def _require_resources(trainable: Any, config: dict[str, Any], context: Context) -> None:
    """`tune.with_resources` shows only once the job runs, which is too late to grant it."""
    if inspect.isclass(trainable):
        asked = getattr(trainable, "default_resource_request", None)
    else:
        asked = getattr(trainable, "_resources", None)
    if callable(asked) and not isinstance(asked, tune.PlacementGroupFactory):
        asked = asked(config)
    own = asked.bundles[0] if isinstance(asked, tune.PlacementGroupFactory) else asked or {}
    for kind, amount in own.items():
        have = context.bundles[0].get(kind.upper(), 0)
        if kind.upper() in ("CPU", "GPU") and amount > have:
            raise CallFailed(
                f"the trainable asks for {amount:g} {kind.upper()}(s), and a trial has {have:g}. "
                f"Set `resources: {{per_trial: {{{kind.lower()}s: {amount:g}}}}}`"
            )
