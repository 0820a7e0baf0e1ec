"""Which scores can be compared: those of one metric, for one target, on the same data."""

import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from firnline.core.checksums import digest
from firnline.core.records.labels import value_text
from firnline.core.records.layout import RUNS, KeyFolder, committed
from firnline.core.records.models import Manifest, Plan
from firnline.core.records.sources import read_checksums
from firnline.results.status.survey import KeyStatus, Status
from firnline.train.choice.axes import Axes
from firnline.train.choice.entrant import Entrant, entrants_of
from firnline.train.choice.targets import ScoredTargets, StoredRun
from firnline.train.choice.terms import Choices
from firnline.train.settings.sweeps import PROGRAMS

_ERROR = re.compile(r"val_((?P<channel>.+)_)?rmse")
_BETTER = {"min": "lower is better", "max": "higher is better", None: "not ranked"}

_Reads = tuple[str, str, str]
"""A run's windows, the checksum of its `inputs:`, and words for its data if it has neither."""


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
    has_dataset: bool
    """Otherwise the user's code brings the data, and Firnline cannot see its targets."""
    target: str
    has_several_units: bool
    """Among its targets."""
    terms: tuple[str, ...]
    """What else makes the task easier or harder, such as `lead 6`."""
    mixed: tuple[str, ...]
    """The terms that a search was free to choose, so that the easiest won."""
    axes: tuple[str, ...] = field(compare=False)
    """What `task:` calls its terms. Two programs may have two names for one."""

    @property
    def title(self) -> str:
        return f"{self.metric} ({_BETTER[self.mode]})" if self.metric else "No metric"

    @property
    def facts(self) -> dict[str, str]:
        """Those that are known, each under its name."""
        found = {
            "data": self.source + (", synthetic data" if self.synthetic else ""),
            "target": ", ".join(filter(None, [self.target, *self.terms])),
        }
        return {name: text for name, text in found.items() if text}


class Tasks:
    def __init__(self, status: Status, results: Path) -> None:
        self._plans, self._results = status.plans, results
        self._units = cache(self._read_units)
        self._contents: dict[str, str] = {}
        self._by_listing: dict[str, str] = {}
        self._metrics: dict[tuple[str, bool | None], str] = {}
        runs = [key for key in status.keys if key.section == RUNS]
        self.entrants = _entrants(runs, status)
        for key in runs:
            if (finish := status.finishes.get(key.relative)) and finish.best:
                self._metrics.setdefault((key.name, key.current), finish.best.metric)
            if self._files(key) and (checksums := self._checksums(key)):
                self._contents[key.relative] = digest(checksums)
                self._by_listing.setdefault(self._listed(key), digest(checksums))
        self.apart: dict[str, str] = {}
        """For a case, how its targets differ from those of its sweep's first run."""
        self._hosts = self._hosts_of_cases(runs)
        # Two programs may call the same data differently, so a name counts only where it varies.
        self._named: dict[tuple[_Reads, str], set[str]] = {}
        for key in runs:
            for name, values in self.entrants[key.relative].terms.data.items():
                known = self._named.setdefault((self._reads(self._host(key)), name), set())
                known.update(map(value_text, values))

    def inputs(self, key: KeyStatus) -> str:
        """A checksum of its `inputs:`. A run that has not read them yet goes by one that has."""
        if not self._files(key):
            return ""
        listed = self._listed(key)
        return self._contents.get(key.relative) or self._by_listing.get(listed, listed)

    def of(self, key: KeyStatus) -> tuple[Task, Task]:
        """That of its table, and the same with its own data."""
        shared = self._task(key, host := self._host(key))
        return shared, shared if host is key else self._task(key, key)

    def unit(self, key: KeyStatus) -> str:
        """Firnline knows the unit of a score only for the errors of its own `forecast`."""
        plan = self._plans[key.relative]
        error = _ERROR.fullmatch(self._metric(key) or "")
        if plan.settings.get("trainer") != "forecast" or not error:
            return ""
        _, channels = self._units(plan.inputs["windows"].folder)
        names = {n for each in plan.settings["variants"] for n in each.get("targets", channels)}
        if error["channel"] in names:
            return channels.get(error["channel"], "")
        units = {channels.get(name, "") for name in names}
        return units.pop() if len(units) == 1 else ""

    def _task(self, key: KeyStatus, host: KeyStatus) -> Task:
        """On the data of `host`."""
        entrant = self.entrants[key.relative]
        asked, (windows, inputs, program) = entrant.terms, self._reads(host)
        dataset, channels = self._units(windows) if windows else ("", {})
        targets = list(asked.targets.values()) or [[list(channels)]]
        names = [n for c in targets[-1] for n in (c if isinstance(c, list) else [c])]
        reads = self._reads(self._host(key))
        data = {name: v for name, v in asked.data.items() if len(self._named[reads, name]) > 1}
        files = f"{_few(self._files(host))} ({inputs[:6]})" if inputs else ""
        source = [windows + (f" over {dataset}" if dataset else ""), files, program]
        choices = asked.terms | asked.targets | data
        return Task(
            metric=self._metric(key),
            mode=entrant.plan.settings.get("mode"),
            data=", ".join(filter(None, [windows, f"inputs {inputs[:6]}" if inputs else ""])),
            synthetic=key.synthetic,
            source=", ".join(filter(None, [*source, *_in_words(data)])),
            has_dataset=bool(dataset),
            target=", ".join(dict.fromkeys(filter(None, map(_either, targets)))),
            has_several_units=len({channels.get(str(name), "") for name in names}) > 1,
            terms=tuple(_in_words(asked.terms)),
            mixed=tuple(name for name, values in choices.items() if values[1:]),
            axes=tuple(sorted(asked.axes[name] for name in choices)),
        )

    def _metric(self, key: KeyStatus) -> str | None:
        return key.metric or self._metrics.get((key.name, key.current))

    def _host(self, key: KeyStatus) -> KeyStatus:
        return self._hosts.get(key.relative, key)

    def _hosts_of_cases(self, runs: list[KeyStatus]) -> dict[str, KeyStatus]:
        """For each case, its sweep's first run that is scored on the same targets."""
        targets = ScoredTargets()
        hosts: dict[str, KeyStatus] = {}
        by_point: dict[str, dict[str, KeyStatus]] = {}
        for key in runs:
            entrant = self.entrants[key.relative]
            if entrant.case is None:
                continue
            candidates = by_point.setdefault(
                digest([key.name, key.current, entrant.data_of_grid]), {}
            )
            for other in candidates.values():
                reason = targets.difference(self._stored(other), self._stored(key))
                if reason:
                    self.apart.setdefault(key.relative, reason)
                elif not self._has_other_content(key, other):
                    hosts[key.relative] = other
                    break
            # One run stands for all that have the same data and variant.
            host = hosts.get(key.relative, key)
            if self._reads(host) == self._reads(key):
                variants = entrant.shared.settings.get("variants")
                candidates.setdefault(digest([self._reads(key), variants]), key)
        return hosts

    def _has_other_content(self, key: KeyStatus, other: KeyStatus) -> bool:
        """As earlier keys may, which read the same files before they changed."""
        return self._files(key) == self._files(other) and self.inputs(key) != self.inputs(other)

    def _stored(self, key: KeyStatus) -> StoredRun:
        return KeyFolder(Path(key.folder)), self.entrants[key.relative].shared

    def _reads(self, key: KeyStatus) -> _Reads:
        entrant, inputs = self.entrants[key.relative], self.inputs(key)
        if "windows" in entrant.shared.inputs:
            return entrant.shared.inputs["windows"].folder, inputs, ""
        if entrant.pools("windows") or entrant.pools("inputs"):
            return "", inputs, f"all that the sweep {key.name} averages over"
        return "", inputs, "" if inputs else f"not declared; what {_program(entrant.plan)} reads"

    def _files(self, key: KeyStatus) -> list[str]:
        return self.entrants[key.relative].shared.settings.get("inputs") or []

    def _checksums(self, key: KeyStatus) -> dict[str, str]:
        pooled = self.entrants[key.relative].pooled_files
        checksums = read_checksums(KeyFolder(Path(key.folder)))
        return {name: checksum for name, checksum in checksums.items() if name not in pooled}

    def _listed(self, key: KeyStatus) -> str:
        return digest([self._files(key), key.current])

    def _read_units(self, windows: str) -> tuple[str, dict[str, str]]:
        """The dataset that the targets come from, and the unit of each of its channels."""
        edges = self._plans[windows].inputs if windows in self._plans else {}
        if not (edge := edges.get("target_dataset") or edges.get("dataset")):
            return "", {}
        file = committed(KeyFolder(self._results / edge.folder).manifest())
        stored = dict(Manifest.read(file)).get("summary", {}) if file.exists() else {}
        units = {name: stored["units"].get(name, "") for name in stored.get("channels", [])}
        return edge.folder.rpartition("/")[0], units


def _entrants(runs: list[KeyStatus], status: Status) -> dict[str, Entrant]:
    """What the config says of a sweep holds for its earlier keys too."""
    by_sweep: dict[str, list[str]] = {}
    told: dict[str, dict[str, Any]] = {}
    for key in runs:
        by_sweep.setdefault(key.name, []).append(key.relative)
        if key.current and key.name not in told:
            told[key.name] = status.rivalries[key.relative].model_dump(exclude_none=True)
    found: dict[str, Entrant] = {}
    for name, keys in by_sweep.items():
        given = (status.rivalries[key].model_copy(update=told.get(name)) for key in keys)
        own = [(status.plans[key], Axes.of(each)) for key, each in zip(keys, given, strict=True)]
        found |= zip(keys, entrants_of(own), strict=True)
    return found


def _in_words(choices: Choices) -> list[str]:
    return [f"{name} {_either(values)}" for name, values in sorted(choices.items())]


def _either(values: list[Any]) -> str:
    return " or ".join(value_text(value) for value in values if value != [])


def _program(plan: Plan) -> str:
    """Programs that bring their own data are rivals only if one grid lists them."""
    if any(name in plan.label for name in PROGRAMS):
        return f"the sweep {plan.name}"
    if reference := plan.settings.get("trainer") or plan.settings.get("tune"):
        return str(reference).partition(":")[0]
    words = plan.settings.get("command") or []
    scripts = [name for name in plan.code.fingerprints if any(w.endswith(name) for w in words)]
    return _few(scripts) if scripts else f"the sweep {plan.name}"


def _few(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
