"""A whole config file, entry by entry, so that one bad entry hides no other's faults."""

import difflib
import re
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, create_model

from firnline.core.checks.registry import CHECKS
from firnline.core.config.document import Document, Location, Problem
from firnline.core.config.parsing import read_document
from firnline.core.config.validation import validate
from firnline.core.config.values import Many, Settings, Text, UserPath, lowered, plain
from firnline.core.errors import suggest
from firnline.planning.stages.registry import sections, stage_for, stages_in
from firnline.planning.stages.stage import Link, Stage

DEFAULT_CONFIG = Path("config/config.yaml")
NAME = r"[A-Za-z0-9_][A-Za-z0-9_.+-]{0,99}"

EntryName = tuple[str, str]
"""Its section, and its name there."""


class Outline(Settings):
    results: UserPath = "results"
    """Where everything is written. It may be on scratch."""


def _check_name(name: str) -> str:
    if name not in CHECKS:
        raise ValueError(f"no check is named '{name}'. {suggest(name, CHECKS)}")
    return name


class Acceptance(Settings):
    """What every entry takes, whatever its stage."""

    accept: Many[Annotated[Text, BeforeValidator(lowered), AfterValidator(_check_name)]] = []


class Pin(Settings):
    """An entry that names stored keys. Of its other settings, only those outside a key apply."""

    pin: Many[Text] = Field(min_length=1)
    given: dict[str, Any] = {}


@dataclass(frozen=True)
class Entry:
    """An entry of the config, or one point of its grid."""

    stage: Stage[Any]
    name: str
    settings: Settings
    links: dict[str, Link] = field(default_factory=dict)
    point: dict[str, Any] = field(default_factory=dict)
    accept: tuple[str, ...] = ()
    """The checks that it overrules."""
    faulty: bool = False
    """It is here to have its files checked, and gets no key."""
    written_at: dict[str, Location] = field(default_factory=dict)
    """For each setting that its grid or its case gives, such as `params.lr`."""

    @property
    def place(self) -> EntryName:
        return self.stage.section, self.name

    def locate(self, inner: Location) -> Location:
        return _locate(self.place, self.written_at, inner)


@dataclass(frozen=True)
class Config:
    document: Document
    results: str
    names: dict[str, list[str]]
    """By section."""
    entries: dict[EntryName, list[Entry]]
    """The points of each. `document.problems` tells of those that are missing or faulty."""

    def trials_needed(self) -> dict[EntryName, int]:
        """Of each entry's runs, by any entry: also by one that a launch leaves for later."""
        needed: dict[EntryName, int] = {}
        for entry in (entry for points in self.entries.values() for entry in points):
            for link in entry.links.values():
                place = link.section, link.entry
                needed[place] = max(needed.get(place, 0), entry.stage.trials_needed(entry.settings))
        return needed

    def with_inputs(self, wanted: list[EntryName]) -> list[Entry]:
        """These and all that they are made from, inputs first."""
        done: dict[EntryName, list[Entry]] = {}

        def visit(place: EntryName, path: list[EntryName]) -> None:
            for entry in self.entries.get(place, []) if place not in done else ():
                for link in entry.links.values():
                    if (above := (link.section, link.entry)) not in path:
                        visit(above, [*path, above])
                    if above not in path or link.key:  # A stored key makes no circle.
                        continue
                    circle = " -> ".join(name for _, name in [*path[path.index(above) :], above])
                    fault = f"this leads in a circle: {circle}. One of them must come first."
                    if above == place:
                        fault += f" For an earlier result of this entry, write {link.entry}/KEY."
                    self.document.complain(entry.locate((link.setting,)), fault)
            done.setdefault(place, self.entries.get(place, []))

        for place in wanted:
            visit(place, [place])
        return [entry for points in done.values() for entry in points]


def _locate(place: EntryName, written_at: dict[str, Location], inner: Location) -> Location:
    """Where a setting was written: in the grid or a case, if its value came from there."""
    for depth in range(len(inner), 0, -1):
        if (path := ".".join(map(str, inner[:depth]))) in written_at:
            return (*place, *written_at[path])
    return (*place, *inner)


def _written_at(point: dict[str, Any], written: dict[str, Any]) -> dict[str, Location]:
    found: dict[str, Location] = {path: ("grid", path) for path in point}
    if case := point.get("case"):
        found |= {path: ("cases", case, path) for path in written["cases"][case] or ()}
    return found


def load_config(path: Path, campaign: Path = Path()) -> Config:
    document = read_document(path)
    document.campaign = campaign
    data = document.data if document.data is not None else {}
    if not isinstance(data, dict):
        document.complain((), "expected sections such as `datasets:` and `sweeps:`.")
        data = {}
    # Keys that start with `x-` or `.` are places to keep anchors.
    data = {key: value for key, value in data.items() if not key.startswith(("x-", "."))}
    fields: dict[str, Any] = dict.fromkeys(sections(), (dict[str, Any], {}))
    validate(create_model("Sections", __base__=Outline, **fields), data, document.complain)
    where = validate(Outline, {"results": data.get("results")}, lambda *_: None) or Outline()
    written: dict[str, dict[str, Any]] = {
        s: data[s] if isinstance(data.get(s), dict) else {} for s in sections()
    }
    config = Config(document, where.results, {s: list(written[s]) for s in written}, {})
    for section, entries in written.items():
        for name, entry in entries.items():
            place = section, name
            if not re.fullmatch(NAME, name):
                message = "a name becomes a folder. Use up to 100 letters, digits and _ . + -"
                document.complain(place, message)
            if not isinstance(entry, dict):
                document.complain(place, "expected this entry's settings, indented below.")
            else:
                _add_entry(config, stage_for(section, entry), name, entry)
    return config


def _add_entry(config: Config, stage: Stage[Any], name: str, written: dict[str, Any]) -> None:
    place, written = (stage.section, name), dict(written)

    def complain(inner: Location, message: str) -> None:
        config.document.complain((*place, *inner), message)

    acceptance = validate(Acceptance, {"accept": written.pop("accept", None)}, complain)
    if written.get("pin") is not None:
        _add_pin(config, stage, name, written)
    else:
        for point, settings in stage.points(written, place, config.document):
            _add(config, stage, name, settings, point, _written_at(point, written))
    if acceptance and acceptance.accept and place in config.entries:
        accept = tuple(sorted(set(acceptance.accept)))
        config.entries[place] = [replace(each, accept=accept) for each in config.entries[place]]


def _add(
    config: Config,
    stage: Stage[Any],
    name: str,
    data: dict[str, Any],
    point: dict[str, Any],
    written_at: dict[str, Location],
) -> None:
    faults: list[Problem] = []
    place, links = (stage.section, name), stage.links(data)
    data = {key: value for key, value in data.items() if key != "pin"}
    settings = validate(stage.model, data, lambda *fault: faults.append(fault))
    if settings is None:  # Look behind typos and `resources`, for the faults that they hide.
        settings = validate(stage.model, _repaired(stage.model, data), lambda *_: None)
    if settings:
        faults.extend(stage.problems(settings))
        for inner, message in stage.doubts(settings):
            config.document.warn(_locate(place, written_at, inner), message)
    for link in links.values():
        if link.entry not in config.names[link.section] and not link.key:
            guess = suggest(link.entry, config.names[link.section])
            fault = f"there is no '{link.entry}' under `{link.section}:`. {guess}"
            faults.append(((link.setting,), fault))
    for inner, message in faults:
        config.document.complain(_locate(place, written_at, inner), message)
    if settings:
        entry = Entry(
            stage, name, settings, links, plain(point), faulty=bool(faults), written_at=written_at
        )
        config.entries.setdefault(place, []).append(entry)


def _repaired(model: type[Settings], data: dict[str, Any]) -> dict[str, Any]:
    known = {key: value for key, value in data.items() if key in model.attributes()}
    for key in data.keys() - known.keys():
        for close in difflib.get_close_matches(key, model.attributes(), 1):
            known.setdefault(close, data[key])
    return known | {"resources": None}


@cache
def _beside_pin(section: str) -> type[Settings]:
    stage = stages_in(section)[0]
    fields = stage.model.model_fields
    own: dict[str, Any] = {key: (fields[key].annotation, fields[key]) for key in stage.beside_pin}
    return create_model("BesidePin", __base__=Settings, **own)


def _add_pin(config: Config, stage: Stage[Any], name: str, data: dict[str, Any]) -> None:
    def complain(inner: Location, message: str) -> None:
        config.document.complain((stage.section, name, *inner), message)

    known = [*stage.model.attributes(), "pin", "grid"]
    for key in data if stage.model.model_config.get("extra") != "allow" else ():
        if key not in known:
            complain((key,), f"unknown key. {suggest(key, known)}")
    beside_pin = _beside_pin(stage.section).attributes()
    if ignored := [key for key in data if key not in (*beside_pin, "pin")]:
        message = f"the stored plan is used, whatever these say: {', '.join(ignored)}."
        config.document.warn((stage.section, name, "pin"), message)
    applying = {key: data[key] for key in beside_pin if key in data}
    kept = validate(_beside_pin(stage.section), applying, complain)
    given = {key: getattr(kept, key) for key in kept.model_fields_set} if kept else {}
    if (pin := validate(Pin, {"pin": data["pin"], "given": given}, complain)) and kept:
        if len(pin.pin) > 1 and not stage.has_several_keys:
            complain(("pin",), "only a sweep can pin several keys. Name one.")
        else:
            config.entries[stage.section, name] = [Entry(stage, name, pin)]
