"""Calling functions that may be written for Ray. Ray is imported only for those that are."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from firnline.train.calls.call import Call, CallFailed, Context
from firnline.train.calls.function import FunctionCaller
from firnline.train.calls.trial import Trial

_TUNE_CODE = (
    "`trainer:` names code for Ray Tune, which takes a config and not a trial. Write `tune:` in "
    "its place"
)


class TrainerCaller(FunctionCaller):
    def __call__(self, context: Context, call: Call) -> Any:
        if not _starts_ray_itself(context):
            return super().__call__(context, call)
        from firnline.compute.cluster.own_ray import own_ray

        with own_ray():
            return super().__call__(context, call)

    def function(self, context: Context, call: Call) -> Any:
        function = super().function(context, call)
        if inspect.isclass(function) and hasattr(function, "save_checkpoint"):
            raise CallFailed(_TUNE_CODE)

        def train(trial: Trial) -> Any:
            try:
                with _ray_train(context, call):
                    return function(trial)
            except (TypeError, AttributeError) as error:
                if _wanted_a_config(error) and not call.evaluating:
                    raise CallFailed(_TUNE_CODE) from None
                raise

        return train


class TuneCaller(FunctionCaller):
    def function(self, context: Context, call: Call) -> Any:
        from firnline.train.calls.trainable import run_trainable

        trainable = context.code.load(context.settings.tune or "")

        def train(trial: Trial) -> Any:
            with _ray_train(context, call):
                return run_trainable(trainable, context, call, trial)

        return train


def _starts_ray_itself(context: Context) -> bool:
    """The job starts none for a single call without `workers`."""
    is_alone = not (context.is_on_ray or context.is_population or context.settings.tune)
    return is_alone and "ray" in context.libraries


def _wanted_a_config(error: Exception) -> bool:
    if isinstance(error, AttributeError):
        return isinstance(error.obj, Trial) and hasattr(dict, error.name or "")
    return any(words in str(error) for words in ("'Trial' object is", "type 'Trial'", "not Trial"))


@contextmanager
def _ray_train(context: Context, call: Call) -> Iterator[None]:
    if "ray" in context.libraries and (context.is_on_ray or _starts_ray_itself(context)):
        from firnline.train.calls.ray_train import hosting

        with hosting(context, call):
            yield
    else:
        yield
