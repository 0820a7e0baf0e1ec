"""Which way a sweep's trainer, or its evaluation, is called."""

from firnline.calls.call import Caller
from firnline.calls.program import ProgramCaller
from firnline.calls.ray_code import TrainerCaller, TuneCaller
from firnline.config.sweeps import SweepConfig


def caller_for(sweep: SweepConfig, evaluating: bool) -> Caller:
    named = sweep.evaluate if evaluating and sweep.evaluate else sweep
    if named.command:
        return ProgramCaller()
    return TuneCaller() if sweep.tune and not evaluating else TrainerCaller()
