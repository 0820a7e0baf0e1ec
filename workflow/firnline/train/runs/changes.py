"""How Firnline's training has changed, with its built-in trainers and its schedulers."""

from firnline.core.config.choices import possible_values
from firnline.core.config.params import has_inner_spaces, leaves
from firnline.core.records.models import PlannedCode
from firnline.planning.stages.stage import Change
from firnline.train.settings.sweeps import BUILT_IN, SweepConfig


def _may_resume_an_optimizer(sweep: SweepConfig, code: PlannedCode) -> bool:
    may_use_torch = bool(sweep.command) or "torch" in code.libraries
    has_settings = bool(sweep.params or sweep.init_from or sweep.scheduler)
    return sweep.reapply and sweep.trainer not in BUILT_IN and may_use_torch and has_settings


def _has_escaped_text(sweep: SweepConfig, code: PlannedCode) -> bool:
    values = (value for given in possible_values(sweep.params).values() for value in given)
    nested = [value for value in values if isinstance(value, list | dict)]
    return bool(sweep.commands()) and not repr(nested).isascii()


CHANGES: tuple[Change[SweepConfig], ...] = (
    Change(
        2,
        "PB2's model allows for noise, and learns from failed calls",
        lambda sweep, code: sweep.scheduler == "pb2",
    ),
    Change(
        2,
        "Ray Train starts from the call's source, in a storage of its own",
        lambda sweep, code: "ray" in code.libraries and not sweep.command,
    ),
    Change(
        2,
        "`forecast` has a linear baseline, follows a transform of its targets, and sees a "
        "station's whole window",
        lambda sweep, code: sweep.trainer == "forecast",
    ),
    Change(
        2,
        "a resumed torch optimizer keeps the settings that were searched",
        _may_resume_an_optimizer,
    ),
    Change(
        2,
        "a crash behind `tee`, or a last metric of nan, fails a call",
        lambda sweep, code: bool(sweep.command),
    ),
    Change(
        3,
        "the spaces inside a `choice` are searched",
        lambda sweep, code: any(map(has_inner_spaces, leaves(sweep.params).values())),
    ),
    Change(
        3,
        "a resumed Keras optimizer keeps the settings that were searched",
        lambda sweep, code: "keras" in code.libraries and bool(sweep.scheduler or sweep.init_from),
    ),
    Change(
        3,
        "the metrics of a Tune function are those of its last checkpoint",
        lambda sweep, code: bool(sweep.tune) and not sweep.scheduler,
    ),
    Change(3, "a list on a command line keeps its letters beyond ASCII", _has_escaped_text),
    Change(
        3,
        "PB2's model chooses among steps from the source's settings, and `quantile` is 0.5",
        lambda sweep, code: sweep.scheduler == "pb2",
    ),
)
