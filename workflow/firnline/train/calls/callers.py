"""Which way a sweep's trainer, or its evaluation, is called."""

from firnline.train.calls.call import Caller
from firnline.train.calls.program import ProgramCaller
from firnline.train.calls.ray_code import TrainerCaller, TuneCaller
from firnline.train.settings.sweeps import SweepConfig


def caller_for(sweep: SweepConfig, evaluating: bool) -> Caller:
    named = sweep.evaluate if evaluating and sweep.evaluate else sweep
    if named.command:
        return ProgramCaller()
    return TuneCaller() if sweep.tune and not evaluating else TrainerCaller()
