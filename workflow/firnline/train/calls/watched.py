"""The watch over a call, from outside: its orders, and what its processes reported."""

import glob
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from firnline.code.dependencies.record import missing_file
from firnline.code.dependencies.shared_outputs import writer_name
from firnline.code.dependencies.usage import Usage, usage_of
from firnline.code.freezing.oversight import Event, overseen, unfrozen_code
from firnline.code.watching import watch
from firnline.code.watching.allotted import GPUS, PORT
from firnline.code.watching.places import SETTINGS
from firnline.compute.cluster.gpus import match_gpu_variables
from firnline.core.config.params import dotted
from firnline.core.records.layout import KeyFolder
from firnline.train.calls.call import Call, Context, log_tail
from firnline.train.calls.port import own_port
from firnline.train.calls.source import ADVICE
from firnline.train.calls.weights import METRICS
from firnline.train.lineage.models import OptimizerRecord
from firnline.train.lineage.packages import Versions, merged
from firnline.train.settings.sweeps import BUILT_IN

_NOT_FOUND = re.compile(
    r"(?i)no such file|not ?found|not exist|(cannot|unable to|can't) open|check that .* exists"
)
_PATH = re.compile(r"""(?<!\w)b?['"]([^'"]+)['"]|([^\s'"]+[./][^\s'"]+)""")


@dataclass
class Observed:
    """Complete once the call is over."""

    events: list[Event] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)

    def of(self, kind: str) -> list[Event]:
        return [event for event in self.events if event["kind"] == kind]

    def fault(self, context: Context, has_failed: bool) -> str | None:
        """What is wrong with the sweep, whatever the trial's settings."""
        if has_failed and (wrote := self.of("wrote")):
            return f"the trainer tried to write to its source, {wrote[0]['path']}. {ADVICE}"
        return unfrozen_code(self.events, context.campaign)

    @property
    def warnings(self) -> list[str]:
        wrote = [f"A call tried to write to its source. {ADVICE}."] if self.of("wrote") else []
        told = [event["text"] for event in self.of("warning")]
        return list(dict.fromkeys([*wrote, *told]))

    @property
    def imported(self) -> Versions:
        return merged({event["name"]: [event["version"]]} for event in self.of("package"))

    @property
    def optimizers(self) -> list[OptimizerRecord]:
        """The ranks of a distributed program each report the same one."""
        first = {(e["script"], e["place"]): e for e in reversed(self.of("optimizer"))}
        later: dict[tuple[str, int], dict[int, list[float]]] = {at: {} for at in first}
        for event in self.of("rates"):
            later.get((event["script"], event["place"]), {}).setdefault(
                event["step"], event["rates"]
            )
        return [
            OptimizerRecord.model_validate(
                {name: first[at][name] for name in OptimizerRecord.model_fields.keys() - {"rates"}}
                | {"rates": list(later[at].values())}
            )
            for at in sorted(first)
        ]


def warn(call: Call, text: str | None) -> None:
    """Add to a running call's warnings."""
    if text:
        report(call, "warning", text)


def report(call: Call, kind: str, text: str) -> None:
    """Add to a running call's events."""
    with call.watch_file.open("a") as file:
        print(json.dumps({"kind": kind, "text": text}), file=file)


def missing_files(usage: Usage, log: Path, work: Path, campaign: Path) -> list[Event]:
    """Hints for a failed call. Its last words tell of the files that Python never opened."""
    lines = filter(_NOT_FOUND.search, log_tail(log, 15).splitlines() if log.exists() else ())
    words = (
        quoted or bare.rstrip(".:,")
        for line in lines
        for quoted, bare in _PATH.findall(line.replace(f"{work}/", ""))
    )
    names = dict.fromkeys(os.path.normpath(word) for word in words)
    complained_of = {
        name: "code" if name.endswith((*SETTINGS, ".py", ".sh")) else "inputs"
        for name in names
        if not name.startswith(("/", "."))
        and os.path.exists(campaign / name)
        and not os.path.lexists(work / name)
        and not any(other.startswith(f"{name}/") for other in names)
    }
    missing = usage.missing or complained_of or usage.missed_by_libraries
    hints = (missing_file(*each) for each in missing.items())
    return [{"kind": "warning", "text": hint} for hint in hints]


def has_spawned() -> bool:
    return bool(watch.current and watch.current.has_spawned)


@contextmanager
def watched(context: Context, call: Call, observed: Observed) -> Iterator[None]:
    """Watch this process, and every Python that inherits its environment."""
    source, record = call.trial.source, call.source_record
    sealed = [source.checkpoint_dir / name for name in record.files] if source and record else []
    orders: dict[str, Any] = {
        "source": str(source.checkpoint_dir) if source else "",
        "sealed": [os.stat(file).st_ino for file in sealed],
        "copies": [f"{call.trial.work_dir}/{name}" for name in record.files] if record else [],
        "folder": str(call.run),
        "writer": writer_name(KeyFolder(call.run), call.trial.id),
        "settings": context.settings.model_dump_json(exclude_defaults=True),
        "writable": [str(call.trial.checkpoint_dir), str(call.trial.work_dir)],
        "optimizers": None if context.settings.trainer in BUILT_IN else _reapplying(context, call),
        "packages": context.packages,
    }
    if call.evaluating and context.packages:  # It may have an environment of its own.
        orders["packages"] = context.packages | {"began": {}}
    inputs = [*context.settings.inputs, *context.environments]
    places = context.code, context.campaign, call.trial.work_dir, inputs
    match_gpu_variables()
    with own_port():
        if not (context.workers or context.settings.rllib):  # Ray gives each worker its own.
            orders["allotted"] = {n: os.environ[n] for n in (GPUS, PORT) if n in os.environ}
        with overseen(call.watch_file, *places, observed.events, orders) as given:
            _note_own_packages(context, call)
            yield
    observed.usage = usage_of(observed.events, given)


def _note_own_packages(context: Context, call: Call) -> None:
    """This process's packages count only if the trainer runs in it."""
    assert watch.current
    evaluate = context.settings.evaluate if call.evaluating else None
    if (evaluate or context.settings).command:
        watch.current.packages = None
    elif watch.current.packages:
        watch.current.packages.note_loaded(context.packages["named"])


def _score_files(context: Context, call: Call) -> list[str]:
    """Globs for where a program puts its score."""
    source = context.settings.metrics_from.get(context.settings.metric or "")
    if isinstance(source, str):
        return [glob.escape(str(call.log))]
    if source is None:
        return [glob.escape(str(call.trial.checkpoint_dir / METRICS))]
    folders = (call.trial.work_dir, call.trial.checkpoint_dir)
    return [f"{glob.escape(str(each))}/{source.file}" for each in folders]


def _reapplying(context: Context, call: Call) -> dict[str, Any]:
    trial, source, record = call.trial, call.trial.source, call.source_record
    now = dotted(trial.params | trial.variant)
    then = dotted(source.params | source.variant) if source else {}
    is_own = bool(source and source.checkpoint_dir.is_relative_to(call.run))
    patterns = [
        f"{glob.escape(str(trial.work_dir))}/{each}" for each in context.settings.checkpoint
    ]
    printed = context.settings.metrics_from.get(context.settings.metric or "")
    return {
        "reapply": context.settings.reapply
        and not call.evaluating
        and not (is_own and now == then),
        "has_source": bool(source),
        "is_retry": call.is_retry
        and not (context.settings.resumes and context.settings.checkpoint),
        "values": [value for value in now.values() if isinstance(value, int | float)],
        "changes": {
            name: [then[name], now[name]] for name in now if then.get(name, now[name]) != now[name]
        },
        "logs": _score_files(context, call),
        "metric": context.settings.metric,
        "mode": context.settings.mode,
        "pattern": printed if isinstance(printed, str) else None,
        "is_function": not context.settings.command,
        "own_code": [str(context.code.user_folder), str(trial.work_dir)],
        "kept": [glob.escape(str(trial.checkpoint_dir)), *patterns]
        if context.settings.resumes
        else [],
        "source": [each.model_dump() for each in record.optimizers] if record else [],
    }
