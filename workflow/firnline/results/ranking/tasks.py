"""Which scores can be compared: those of one metric, for one target, on the same data."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from firnline.core.checksums import digest
from firnline.core.config.params import dotted, fixed_value, with_values
from firnline.core.records.labels import value_text
from firnline.core.records.layout import RUNS, KeyFolder, committed
from firnline.core.records.models import Manifest, Plan
from firnline.core.records.sources import read_checksums
from firnline.results.ranking.terms import Choices, terms_of
from firnline.results.status.survey import KeyStatus, Status

_PROGRAMS = ("trainer", "tune", "command")
_BETTER = {"min": "lower is better", "max": "higher is better", None: "not ranked"}

_Reads = tuple[str, str, str]
"""A run's windows, the checksum of its `inputs:`, and its program if it has neither."""


@dataclass(frozen=True)
class Task:
    """Scores are ranked against each other only within one of these."""

    metric: str | None
    mode: str | None
    data: str
    """The windows' folder and a checksum of the `inputs:`, as the CSV has them."""
    synthetic: bool
    source: str
    """The data in words."""
    target: str
    unit: str
    """That of the target, as the dataset states it."""
    terms: tuple[str, ...]
    """What else makes the task easier or harder, such as `lead 6`."""
    mixed: tuple[str, ...]
    """The terms that a search was free to choose, so that the easiest won."""

    @property
    def title(self) -> str:
        return f"{self.metric} ({_BETTER[self.mode]})" if self.metric else "No metric"

    @property
    def has_several_units(self) -> bool:
        return "), " in self.unit

    @property
    def facts(self) -> dict[str, str]:
        """Those that are known, each under its name."""
        found = {
            "data": self.source + (", synthetic data" if self.synthetic else ""),
            "target": ", ".join(filter(None, [self.target, *self.terms])),
            "unit": self.unit,
        }
        return {name: text for name, text in found.items() if text}


def fixed_params(plan: Plan) -> dict[str, Any]:
    """Nested ones are named as in `optimizer.beta`. A search space is left out."""
    values = with_values(plan.settings.get("params", {}), lambda _, param: fixed_value(param))
    return {name: value for name, value in dotted(values).items() if value is not None}


class Tasks:
    def __init__(self, status: Status, results: Path) -> None:
        self._plans, self._results = status.plans, results
        self._units = cache(self._read_units)
        self._contents: dict[str, str] = {}
        self._by_listing: dict[str, str] = {}
        self._metrics: dict[tuple[str, bool | None], str] = {}
        runs = [key for key in status.keys if key.section == RUNS]
        for key in runs:
            if (finish := status.finishes.get(key.relative)) and finish.best:
                self._metrics.setdefault((key.name, key.current), finish.best.metric)
            has_inputs = self._plans[key.relative].settings.get("inputs")
            if has_inputs and (checksums := read_checksums(KeyFolder(Path(key.folder)))):
                self._contents[key.relative] = digest(checksums)
                self._by_listing.setdefault(self._listed(key), digest(checksums))
        self._terms = {key.relative: terms_of(self._plans[key.relative]) for key in runs}
        self._reads = {key.relative: self._what_it_reads(key) for key in runs}
        # Two programs may call the same data differently, so a name counts only where it varies.
        self._named: dict[tuple[_Reads, str], set[str]] = {}
        for relative, terms in self._terms.items():
            for name, values in terms.data.items():
                known = self._named.setdefault((self._reads[relative], name), set())
                known.update(map(value_text, values))

    def inputs(self, key: KeyStatus) -> str:
        """A checksum of its `inputs:`. A run that has not read them yet goes by one that has."""
        if not self._plans[key.relative].settings.get("inputs"):
            return ""
        listed = self._listed(key)
        return self._contents.get(key.relative) or self._by_listing.get(listed, listed)

    def of(self, key: KeyStatus) -> Task:
        plan, asked = self._plans[key.relative], self._terms[key.relative]
        windows, inputs, program = reads = self._reads[key.relative]
        dataset, channels = self._units(windows) if windows else ("", {})
        targets = list(asked.targets.values()) or [[list(channels)]]
        names = [n for c in targets[-1] for n in (c if isinstance(c, list) else [c])]
        data = {name: v for name, v in asked.data.items() if len(self._named[reads, name]) > 1}
        files = f"{_few(plan.settings['inputs'])} ({inputs[:6]})" if inputs else ""
        source = [windows + (f" over {dataset}" if dataset else ""), files]
        source += [f"not declared; what {program} reads" if program else "", *_in_words(data)]
        choices = asked.terms | asked.targets | data
        return Task(
            metric=key.metric or self._metrics.get((key.name, key.current)),
            mode=plan.settings.get("mode"),
            data=", ".join(filter(None, [windows, f"inputs {inputs[:6]}" if inputs else ""])),
            synthetic=key.synthetic,
            source=", ".join(filter(None, source)),
            target=", ".join(dict.fromkeys(filter(None, map(_either, targets)))),
            unit=_unit({str(name): channels.get(str(name), "") for name in names}),
            terms=tuple(_in_words(asked.terms)),
            mixed=tuple(name for name, values in choices.items() if values[1:]),
        )

    def _what_it_reads(self, key: KeyStatus) -> _Reads:
        plan, inputs = self._plans[key.relative], self.inputs(key)
        windows = plan.inputs["windows"].folder if "windows" in plan.inputs else ""
        return windows, inputs, "" if windows or inputs else _program(plan)

    def _listed(self, key: KeyStatus) -> str:
        return digest([self._plans[key.relative].settings["inputs"], key.current])

    def _read_units(self, windows: str) -> tuple[str, dict[str, str]]:
        """The dataset that the targets come from, and the unit of each of its channels."""
        edges = self._plans[windows].inputs if windows in self._plans else {}
        if not (edge := edges.get("target_dataset") or edges.get("dataset")):
            return "", {}
        file = committed(KeyFolder(self._results / edge.folder).manifest())
        stored = dict(Manifest.read(file)).get("summary", {}) if file.exists() else {}
        units = {name: stored["units"].get(name, "") for name in stored.get("channels", [])}
        return edge.folder.rpartition("/")[0], units


def _in_words(choices: Choices) -> list[str]:
    return [f"{name} {_either(values)}" for name, values in sorted(choices.items())]


def _either(values: list[Any]) -> str:
    return " or ".join(value_text(value) for value in values if value != [])


def _program(plan: Plan) -> str:
    """Programs that bring their own data are rivals only if one grid lists them."""
    if any(name in plan.label for name in _PROGRAMS):
        return f"the sweep {plan.name}"
    if reference := plan.settings.get("trainer") or plan.settings.get("tune"):
        return str(reference).partition(":")[0]
    words = plan.settings.get("command") or []
    scripts = [name for name in plan.code.fingerprints if any(w.endswith(name) for w in words)]
    return _few(scripts) if scripts else f"the sweep {plan.name}"


def _few(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def _unit(units: Mapping[str, str]) -> str:
    if len(set(units.values())) > 1:
        return ", ".join(f"{unit or 'none'} ({name})" for name, unit in units.items())
    return next(iter(units.values()), "")
