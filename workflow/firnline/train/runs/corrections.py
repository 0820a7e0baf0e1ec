"""How calls have changed since the first release, for the sweeps that each change can affect."""

from firnline.core.records.models import PlannedCode
from firnline.train.search.schedulers import scheduler_of
from firnline.train.settings.sweeps import BUILT_IN, SweepConfig


def call_corrections(sweep: SweepConfig, code: PlannedCode) -> dict[str, str]:
    corrections = {}
    may_use_torch = sweep.command or "torch" in code.libraries
    has_settings = sweep.params or sweep.init_from or scheduler_of(sweep).is_population
    if sweep.reapply and sweep.trainer not in BUILT_IN and may_use_torch and has_settings:
        corrections["reapply"] = "a resumed torch optimizer keeps the settings that were searched"
    if sweep.command:
        corrections["endings"] = "a crash behind `tee`, or a last metric of nan, fails a call"
    return corrections
