"""The names by which every command, and `load_run`, takes a run.

nn                      a sweep: the config's runs, or else the latest at each point of its grid
nn/lr=0.01,seed=2       a label, or part of one
nn/3f2a, 3f2a9c         a key, or its start
results/sweeps/nn/...   a path: of a sweep, of a run, or of anything in a run
"""

import json
import os
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from firnline.core.config.params import dotted, fixed_value, with_values
from firnline.core.errors import FirnlineError, suggest
from firnline.core.records.labels import run_name, short_names, value_text
from firnline.core.records.layout import RUNS, KeyFolder, key_folders
from firnline.core.records.models import Plan
from firnline.core.text import printable
from firnline.planning.campaign import Campaign
from firnline.planning.stages.registry import sections

_SHORTEST_START = 4
_MOST_LISTED = 20


@dataclass(frozen=True)
class Named:
    folder: KeyFolder
    plan: Plan
    is_asked: bool
    """By the config. Its folder may then not exist yet."""

    @property
    def name(self) -> str:
        by_key = f"{self.plan.name}/{self.plan.key}"
        return run_name(self.plan.name, self.plan.label) if self.is_asked else by_key

    @property
    def line(self) -> str:
        label = run_name("", self.plan.label).removeprefix("/")
        return printable(f"  {self.plan.name}/{self.plan.key}  {label}".rstrip())


def key_around(path: Path) -> KeyFolder | None:
    """The stored result that `path` is, or lies in."""
    if not os.path.exists(path):
        return None
    path = path.resolve()
    holders = (f for f in (path, *path.parents) if f.parent.parent.name in sections())
    return next((KeyFolder(f) for f in holders if KeyFolder(f).plan_file.is_file()), None)


def named(
    word: str, planned: Callable[[], Campaign], among: Sequence[str] = (RUNS,)
) -> list[Named]:
    """At least one. `among` are sections, of which the first that knows `word` counts.

    A path needs no config, so `planned` is called only for a name.
    """
    path = Path(word).expanduser()
    if "/" in word and (around := key_around(path)):
        if around.section not in among:
            raise FirnlineError(f"{word} is one of the {around.section}, and no run.")
        return [Named(around, around.plan(), False)]
    if "/" in word and os.path.isdir(path) and (entry := path.resolve()).parent.name in among:
        campaign = Campaign(Path.cwd(), entry.parents[1])
        with suppress(FirnlineError):
            campaign = own if (own := planned()).results == campaign.results else campaign
        word = f"{entry.parent.name}/{entry.name}"
    else:
        try:
            campaign = planned()
        except FirnlineError as error:
            raise FirnlineError(
                f"{word} does not exist as the path of a run, and a name needs the config. {error}"
            ) from None
    first, _, rest = word.partition("/")
    is_entry = any(_has_entry(campaign, section, first) for section in among)
    if first in among and rest and not is_entry:
        among, word = [first], rest
    elif not is_entry and "/" in word and "=" not in word and word.count("/") > 1:
        raise FirnlineError(f"{word} does not exist. `firnline status` lists the runs.")
    return _by_name(word.strip().rstrip("" if "=" in word else "/"), campaign, among)


def several(word: str, found: Sequence[Named], advice: str = "Name one:") -> FirnlineError:
    return FirnlineError("\n".join([f"'{word}' has several runs. {advice}", *_listed(found)]))


def _by_name(word: str, campaign: Campaign, among: Sequence[str]) -> list[Named]:
    name, rest = [*re.split(r"[/ ]", word, maxsplit=1), ""][:2]
    if "=" in name:
        name, rest = "", word
    for section in among:
        if name and not _has_entry(campaign, section, name):
            continue
        if rest and "=" not in rest:
            return _by_key(
                word, rest, _asked(campaign, section, name), _stored(campaign, section, name)
            )
        asked = _asked(campaign, section, name)
        if found := _with_label(asked, rest):
            return found
        earlier = _read(_stored(campaign, section, name))
        if found := _with_label(_latest(earlier), rest):
            return found
        if name:
            listed = _listed(asked or _latest(earlier))
            raise FirnlineError("\n".join([f"{name} has no run with {rest}. It has:", *listed]))
    if re.fullmatch(rf"[0-9a-fA-F]{{{_SHORTEST_START},}}", word):
        asked = [each for section in among for each in _asked(campaign, section, "")]
        return _by_key(word, word, asked, (f for s in among for f in _stored(campaign, s, "")))
    names = {name for section, name in campaign.entries if section in among}
    names |= {f.path.parent.name for section in among for f in _stored(campaign, section, "")}
    raise FirnlineError(
        printable(f"A run or sweep called '{word}' does not exist. {suggest(name, sorted(names))}")
        + "".join(f"\nThe config has a fault: {problem}" for problem in campaign.problems[:1])
    )


def _has_entry(campaign: Campaign, section: str, name: str) -> bool:
    is_plain = bool(re.fullmatch(r"\w[\w.+-]{0,99}", name))
    is_stored = is_plain and any((campaign.results / section / name).glob("*/plan.json"))
    return is_stored or bool(campaign.entries.get((section, name)))


def _asked(campaign: Campaign, section: str, name: str) -> list[Named]:
    made = (
        each
        for place, results in campaign.entries.items()
        if place[0] == section and name in ("", place[1])
        for each in results
    )
    return list({each.folder: Named(each.folder, each.plan, True) for each in made}.values())


def _stored(campaign: Campaign, section: str, name: str) -> list[KeyFolder]:
    return key_folders(campaign.results, section, name or None)


def _read(folders: Iterable[KeyFolder]) -> list[Named]:
    return [Named(folder, folder.plan(), False) for folder in folders]


def _latest(stored: list[Named]) -> list[Named]:
    oldest_first = sorted(stored, key=lambda each: each.plan.created)
    points = (json.dumps([e.plan.name, e.plan.label], sort_keys=True) for e in oldest_first)
    return list(dict(zip(points, oldest_first, strict=True)).values())


def _by_key(word: str, start: str, asked: list[Named], stored: Iterable[KeyFolder]) -> list[Named]:
    found = [each for each in asked if each.plan.key.startswith(start.lower())]
    known = {each.folder for each in found}
    others = _read(f for f in stored if f.path.name.startswith(start.lower()) and f not in known)
    # A renamed sweep has its old keys under both names.
    if len(found) == 1 and all(each.plan.key == found[0].plan.key for each in others):
        return found
    if not (found := found + others):
        raise FirnlineError(f"No key of '{word}' exists. `firnline status` lists the keys.")
    if len(found) > 1:
        raise several(word, found)
    return found


def _with_label(runs: list[Named], text: str) -> list[Named]:
    if not text:
        return runs
    if exact := [each for each in runs if run_name("", each.plan.label) == f"/{text}"]:
        return exact
    pairs = [pair.partition("=") for pair in re.split(r"[, ]\s*(?=[\w.-]+=)", text)]
    return [each for each in runs if all(_has(each.plan, n.strip(), v) for n, _, v in pairs)]


def _has(plan: Plan, name: str, text: str) -> bool:
    """What the label leaves out, since all of the sweep's runs share it, may be named too."""
    short = {own: plan.label[full] for full, own in short_names(plan.label).items()}
    params = dotted(with_values(plan.settings.get("params", {}), lambda _, p: fixed_value(p)))
    prefixed = {f"params.{own}": value for own, value in params.items()}
    prefixed |= {f"variant.{own}": value for own, value in plan.label.items()}
    known = plan.settings | params | prefixed | short | plan.label
    return name in known and _is_written(known[name], text.strip())


def _is_written(value: Any, text: str) -> bool:
    if isinstance(value, int | float) and not isinstance(value, bool):
        with suppress(ValueError):
            return value == (int(text) if text.isdecimal() else float(text))
    if isinstance(value, list):
        text = re.sub(r"""\s*,\s*""", "+", re.sub(r"""[\[\]'"]""", "", text))
    return (text.lower() if isinstance(value, bool) else text) in (value_text(value), str(value))


def _listed(found: Sequence[Named]) -> list[str]:
    more = len(found) - _MOST_LISTED
    lines = [each.line for each in found[:_MOST_LISTED]]
    if more > 0:
        lines.append(f"  and {more:,} more")
    return lines
