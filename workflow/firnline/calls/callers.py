"""Which way a sweep's trainer, or its evaluation, is called."""

from firnline.calls.call import Caller
from firnline.calls.function import FunctionCaller
from firnline.calls.program import ProgramCaller
from firnline.config.sweeps import SweepConfig


def caller_for(sweep: SweepConfig, evaluating: bool) -> Caller:
    named = sweep.evaluate if evaluating and sweep.evaluate else sweep
    return ProgramCaller() if named.command else FunctionCaller()
