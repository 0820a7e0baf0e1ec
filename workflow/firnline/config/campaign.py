"""A whole config file, entry by entry, so that one bad entry hides no other's faults."""

import difflib
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import Field

from firnline.config.datasets import DatasetConfig
from firnline.config.document import Document, Location, read_document
from firnline.config.grid import expand
from firnline.config.prepared import PreparedConfig
from firnline.config.resources import Resources
from firnline.config.sweeps import NOT_IN_KEY, SweepConfig
from firnline.config.validation import validate
from firnline.config.values import Many, Settings, Text, UserPath, plain
from firnline.config.windows import WindowsConfig
from firnline.errors import suggest
from firnline.records.models import STAGES, Stage

DEFAULT_CONFIG = Path("config/config.yaml")
NAME = r"[A-Za-z0-9_][A-Za-z0-9_.+-]{0,99}"


class Outline(Settings):
    results: UserPath = "results"
    """Where everything is written. It may be on scratch."""
    datasets: dict[str, Any] = {}
    windows: dict[str, Any] = {}
    sweeps: dict[str, Any] = {}


class Pin(Settings):
    """An entry that names stored keys. Of its other settings, only those outside a key apply."""

    pin: Many[Text] = Field(min_length=1)
    generations: int | None = None
    keep: str | None = None
    stage: bool | None = None
    resources: Resources | None = None


@dataclass(frozen=True)
class Entry:
    """A dataset, a windows entry, or one point of a sweep's grid."""

    stage: Stage
    name: str
    settings: DatasetConfig | WindowsConfig | PreparedConfig | SweepConfig | Pin
    point: dict[str, Any] = field(default_factory=dict)
    faulty: bool = False
    """It is here to have its files checked, and makes no task."""


@dataclass(frozen=True)
class Config:
    document: Document
    results: str
    names: dict[Stage, list[str]]
    entries: list[Entry]
    """Upstream first. `document.problems` tells of those that are missing or faulty."""


def locate_setting(stage: Stage, name: str, point: dict[str, Any], inner: Location) -> Location:
    """Where a setting was written: in the grid, if that is where its value came from."""
    for depth in (2, 1):
        if (path := ".".join(map(str, inner[:depth]))) in point:
            return (stage, name, "grid", path)
    return (stage, name, *inner)


def load_config(path: Path) -> Config:
    document = read_document(path)
    data = document.data if document.data is not None else {}
    if not isinstance(data, dict):
        document.complain((), "expected sections such as `datasets:` and `sweeps:`.")
        data = {}
    # Keys that start with `x-` or `.` are places to keep anchors.
    data = {key: value for key, value in data.items() if not key.startswith(("x-", "."))}
    validate(Outline, data, document.complain)
    where = validate(Outline, {"results": data.get("results")}, lambda *_: None) or Outline()
    sections: dict[Stage, dict[str, Any]] = {
        s: data[s] if isinstance(data.get(s), dict) else {} for s in STAGES
    }
    names = {stage: list(section) for stage, section in sections.items()}
    config = Config(document, where.results, names, [])
    for stage, section in sections.items():
        for name, entry in section.items():
            if not re.fullmatch(NAME, name):
                message = "a name becomes a folder. Use up to 100 letters, digits and _ . + -"
                document.complain((stage, name), message)
            if not isinstance(entry, dict):
                document.complain((stage, name), "expected this entry's settings, indented below.")
            elif entry.get("pin") is not None:
                _add_pin(config, stage, name, entry)
            elif stage == "sweeps":
                for point, run in expand(entry, (stage, name), document):
                    _add(config, stage, name, run, point)
            else:
                _add(config, stage, name, entry, {})
    return config


def model_for(
    stage: Stage, settings: dict[str, Any]
) -> type[DatasetConfig | WindowsConfig | PreparedConfig | SweepConfig]:
    if stage == "windows":
        return PreparedConfig if "prepare" in settings else WindowsConfig
    return DatasetConfig if stage == "datasets" else SweepConfig


def _add(
    config: Config, stage: Stage, name: str, data: dict[str, Any], point: dict[str, Any]
) -> None:
    faults: list[tuple[Location, str]] = []
    data = {key: value for key, value in data.items() if key != "pin"}
    model = model_for(stage, data)
    settings = validate(model, data, lambda *fault: faults.append(fault))
    if settings is None:  # Look behind typos and `resources`, for the faults that they hide.
        settings = validate(model, _repaired(model, data), lambda *_: None)
    if isinstance(settings, PreparedConfig):
        for key in settings.model_extra or {}:
            if close := difflib.get_close_matches(key, PreparedConfig.model_fields, 1, 0.85):
                message = f"this is passed to `prepare`. Did you mean '{close[0]}'?"
                config.document.warn((stage, name, key), message)
    if isinstance(settings, SweepConfig):
        faults.extend(settings.problems())
    links: dict[Stage, tuple[str, Stage]] = {
        "windows": ("dataset", "datasets"),
        "sweeps": ("windows", "windows"),
    }
    if stage in links and model is not PreparedConfig:
        key, section = links[stage]
        named = getattr(data.get(key), "text", data.get(key))
        if isinstance(named, str) and named not in config.names[section]:
            guess = suggest(named, config.names[section])
            faults.append(((key,), f"there is no '{named}' under `{section}:`. {guess}"))
    for inner, message in faults:
        config.document.complain(locate_setting(stage, name, point, inner), message)
    if settings:
        config.entries.append(Entry(stage, name, settings, plain(point), faulty=bool(faults)))


def _repaired(model: type[Settings], data: dict[str, Any]) -> dict[str, Any]:
    known = {key: value for key, value in data.items() if key in model.model_fields}
    for key in data.keys() - known.keys():
        for close in difflib.get_close_matches(key, model.model_fields, 1):
            known.setdefault(close, data[key])
    return known | {"resources": None}


def _add_pin(config: Config, stage: Stage, name: str, data: dict[str, Any]) -> None:
    def complain(inner: Location, message: str) -> None:
        config.document.complain((stage, name, *inner), message)

    model = model_for(stage, data)
    known = [*model.model_fields, "pin", "grid"]
    for key in data:
        if key not in known and model is not PreparedConfig:
            complain((key,), f"unknown key. {suggest(key, known)}")
    applying = NOT_IN_KEY if stage == "sweeps" else ("resources",)
    if ignored := [key for key in data if key not in (*applying, "pin")]:
        message = f"the stored plan is used, whatever these say: {', '.join(ignored)}."
        config.document.warn((stage, name, "pin"), message)
    kept = validate(SweepConfig, {key: data[key] for key in applying if key in data}, complain)
    given = {key: getattr(kept, key) for key in kept.model_fields_set} if kept else {}
    if (pin := validate(Pin, given | {"pin": data["pin"]}, complain)) and kept:
        if len(pin.pin) > 1 and stage != "sweeps":
            complain(("pin",), "only a sweep can pin several keys. Name one.")
        else:
            config.entries.append(Entry(stage, name, pin))
