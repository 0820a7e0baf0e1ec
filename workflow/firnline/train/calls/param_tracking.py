"""Whether the params that a sweep varies reach its trainer."""

import copy
import re
from collections import OrderedDict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from firnline.code.watching import watch
from firnline.code.watching.params import is_odd
from firnline.core.checks.training import UNUSED_PARAM
from firnline.core.config.params import fixed_value, is_searched, leaves
from firnline.train.calls.call import Call, Context
from firnline.train.lineage.models import Findings
from firnline.train.settings.commands import placeholders
from firnline.train.settings.runs import RunSettings
from firnline.train.settings.sweeps import BUILT_IN
from firnline.train.settings.variants import variant_axes

ALL = "*"
"""Stands for all params, as when the trainer passes them on whole."""
# These refuse a subclass of dict.
_STRICT_LIBRARY = re.compile(r"(import|from) (omegaconf|hydra|jax|ruamel)\b")


def varied_params(settings: RunSettings, label: Iterable[str]) -> list[str]:
    """Those that a scheduler searches, or that tell this run from the others of its sweep."""
    searched = [name for name, param in leaves(settings.params).items() if is_searched(param)]
    in_label = [key.removeprefix("params.") for key in label if key.startswith("params.")]
    return sorted({*searched, *in_label})


def params_in_doubt(settings: RunSettings, varied: Iterable[str], code: Path) -> list[str]:
    """Those that must be seen to arrive in each call.

    A function that has a param's name in its code may rightly skip it in some calls.
    """
    if settings.trainer in BUILT_IN or not varied:
        return []
    if settings.command:
        return [name for name in varied if not is_on_command_line(settings, name)]
    if not can_track(code):
        return []
    asked = re.findall(
        r"""(?:[\w)\]]\[|\.(?:get|pop|setdefault)\()\s*["']([^"'\n]+)["']""", _text(code)
    )
    return [name for name in varied if name.partition(".")[0] not in asked]


def params_due(settings: RunSettings, label: Iterable[str], code: Path) -> list[str]:
    """Those that a function must be seen to read in some call of the run.

    That is too much to ask where a switch varies too: only some optimizers have a momentum.
    """
    varied = varied_params(settings, label)
    if settings.trainer in BUILT_IN or settings.command or not (varied and can_track(code)):
        return []
    params = leaves(settings.params)
    switches = {name for name in varied if not _is_continuous(params.get(name))}
    no_switches = ("params", "sample", "seed", "fold")
    switches |= {key for key in label if key.partition(".")[0] not in no_switches}
    switches |= variant_axes(settings.variants).keys()
    return [name for name in varied if switches <= {name}]


def _is_continuous(param: Any) -> bool:
    if is_searched(param):
        return "uniform" in param or "loguniform" in param
    return is_odd(fixed_value(param))


def unread(names: Iterable[str], read: Collection[str]) -> list[str]:
    return [name for name in names if ALL not in read and name.partition(".")[0] not in read]


def never_read(name: str) -> Findings:
    text = f"The trainer never read the param {name}. Use it, or take it out of the sweep."
    return {UNUSED_PARAM.name: text}


def can_track(code: Path) -> bool:
    return not _STRICT_LIBRARY.search(_text(code))


def _text(code: Path) -> str:
    return "".join(file.read_text(errors="replace") for file in code.rglob("*.py"))


def is_on_command_line(settings: RunSettings, name: str) -> bool:
    given = placeholders([word for words in settings.commands().values() for word in words])
    return any(f"{name}.".startswith(f"{each}.") or each.startswith(f"{name}.") for each in given)


def with_tracking(context: Context, call: Call) -> Call:
    is_asked = context.params_in_doubt or context.params_due
    is_asked_for_all = context.is_rehearsal and can_track(context.code.user_folder)
    if context.settings.command or call.evaluating or not (is_asked or is_asked_for_all):
        return call
    _dump_as_dict()
    return replace(call, trial=replace(call.trial, params=TrackedParams(call.trial.params)))


def param_findings(context: Context, read: Collection[str]) -> Findings:
    for name in unread(context.params_in_doubt, read):
        if not context.settings.command:
            return never_read(name)
        text = (
            f"The param {name} never reached the program: it is not in the command, and the "
            f"file $FIRNLINE_TRIAL was not read. Put {{{name}}} in the command."
        )
        return {UNUSED_PARAM.name: text}
    return {}


def _report_read(name: Any) -> None:
    if watch.current:
        watch.current.report("param", name=str(name))


class TrackedParams(dict[str, Any]):
    def __getitem__(self, name: str) -> Any:
        _report_read(name)
        return super().__getitem__(name)

    def get(self, name: str, default: Any = None) -> Any:
        _report_read(name)
        return super().get(name, default)

    def setdefault(self, name: str, default: Any = None) -> Any:
        _report_read(name)
        return super().setdefault(name, default)

    def pop(self, name: str, *default: Any) -> Any:
        _report_read(name)
        return super().pop(name, *default)

    def __iter__(self) -> Iterator[str]:
        _report_read(ALL)
        return super().__iter__()

    def items(self) -> Any:
        _report_read(ALL)
        return super().items()

    def values(self) -> Any:
        _report_read(ALL)
        return super().values()

    def __repr__(self) -> str:
        _report_read(ALL)
        return super().__repr__()

    def __copy__(self) -> "TrackedParams":
        return TrackedParams(super().items())

    def __deepcopy__(self, memo: dict[int, Any]) -> "TrackedParams":
        return TrackedParams(copy.deepcopy(list(super().items()), memo))

    def __reduce__(self) -> tuple[Any, ...]:
        """It must load without Firnline, and `torch.load` refuses a call of `dict` itself."""
        return OrderedDict, (), None, None, iter(self.items())


def _dump_as_dict() -> None:
    from yaml.representer import Representer, SafeRepresenter

    for representer in (SafeRepresenter, Representer):
        representer.add_representer(TrackedParams, representer.represent_dict)
