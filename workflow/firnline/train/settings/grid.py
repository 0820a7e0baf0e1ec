"""`grid:` and `cases:` turn one sweep into a run per combination."""

import glob
import itertools
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from firnline.core.config.document import Document, Location, Problem
from firnline.core.config.params import by_any_name, is_group
from firnline.core.config.validation import validate
from firnline.core.config.values import Integer, Many, Settings, UserPath
from firnline.core.errors import suggest
from firnline.core.records.sources import portable
from firnline.train.settings.sweeps import COMPARISON, NOT_IN_KEY, PROGRAMS, SweepConfig

MAX_RUNS = 10_000

# Their keys are the user's own names, which may be `range` or `files`.
_MAPPINGS = ("params", "metrics_from")


class _Listing(Settings):
    """An axis whose values are not written out."""

    range: Many[Integer] = []
    files: Many[UserPath] = []


def expand(
    entry: dict[str, Any], location: Location, document: Document
) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Each point of the grid for each case, with the entry as it reads there."""
    base = {key: value for key, value in entry.items() if key != "grid"}
    grid = entry.get("grid") or {}
    axes = _axes(grid, (*location, "grid"), document)
    cases = _cases(base, axes, (*location, "cases"), document)
    params: dict[str, Any] = {}
    for label, case in cases:
        for values in itertools.product(*axes.values()):
            point = dict(zip(axes, values, strict=True))
            run = _with(case, point)
            # A file is an input of its own runs alone, so that adding another reruns none of them.
            for path, file in point.items():
                if path.startswith("params.") and _is_listing(grid[path], "files"):
                    inputs = run.get("inputs") or []
                    listed = inputs if isinstance(inputs, list) else [inputs]
                    run["inputs"] = [*listed, file.replace("$", "$$")]
            if isinstance(run.get("params"), dict):
                params |= by_any_name(run["params"])
            yield label | point, run
    if not entry.get("params_from"):  # Its params are known once it has inherited them.
        for inner, fault in unknown_params(entry, params):
            document.complain((*location, *inner), fault)


def _with(entry: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    run = dict(entry)
    for path, value in settings.items():
        key, _, inner = path.partition(".")
        outer = run.get(key) or {}
        if not inner:
            run[key] = value
        elif isinstance(outer, dict):
            run[key] = _placed(outer, inner, value, nests=key == "params")
    return run


def _cases(
    base: dict[str, Any], axes: dict[str, Sequence[Any]], location: Location, document: Document
) -> list[tuple[dict[str, Any], dict[str, Any]]]:
    """The label of each, with the entry as it reads there."""
    plain: list[tuple[dict[str, Any], dict[str, Any]]] = [({}, base | {"cases": None})]
    if (written := base.get("cases")) is None:
        return plain
    if not isinstance(written, dict) or not written:
        example = "{full: {}, no_dropout: {params.dropout: 0}}"
        document.complain(location, f"expected named cases, as in {example}.")
        return plain
    if (runs := len(written) * math.prod(map(len, axes.values()))) > MAX_RUNS:
        document.complain(location, f"this makes {runs:,} runs, and the limit is {MAX_RUNS:,}.")
        return plain
    picked = {path for case in written.values() if isinstance(case, dict) for path in _picks(case)}
    found = []
    for name, given in written.items():
        settings = {} if given is None else given
        if faults := list(_case_faults(settings, base, axes)):
            for inner, fault in faults:
                document.complain((*location, name, *inner), fault)
            continue
        # A case that names a program of one kind does without the sweep's of another.
        dropped = dict.fromkeys(PROGRAMS) if settings.keys() & PROGRAMS else {}
        picks = _picks(settings)
        for path in sorted(picked - picks.keys() if "windows" not in settings else ()):
            document.complain((*location, name), f"other cases set {path}. Set it here too.")
        case = _with(base | dropped, {p: settings[p] for p in sorted(settings) if p not in picks})
        # A run needs to know the first case's name, and which variants are its own.
        case["cases"] = {next(iter(written)): {}} | {name: picks}
        found.append(({"case": name}, case))
    return found or plain


def _picks(case: dict[str, Any]) -> dict[str, Any]:
    return {path: value for path, value in case.items() if path.startswith("variant.")}


def _case_faults(settings: Any, base: dict[str, Any], axes: Iterable[str]) -> Iterator[Problem]:
    if not isinstance(settings, dict):
        yield (), "expected the settings that differ, as in {params.dropout: 0}."
        return
    attributes = SweepConfig.attributes()
    for path, value in settings.items():
        key = path.partition(".")[0]
        if key in ("grid", "accept", *COMPARISON):
            yield (path,), f"`{key}` holds for all cases. Set it outside them."
        elif key not in attributes:
            yield (path,), _no_setting(key)
        elif any(f"{path}.".startswith(f"{axis}.") for axis in axes):
            yield (path,), "the grid sets this too. Keep it in one of the two."
        elif path == "params" and not settings.keys() & PROGRAMS:
            usual = base.get("params")
            if not (isinstance(value, dict) and isinstance(usual, dict)):
                continue
            if lost := ", ".join(name for name in usual if name not in value):
                mend = (
                    f"To set one, write params.{next(iter(value), 'NAME')}. To do without the "
                    "sweep's, move them into the cases that use them."
                )
                yield (path,), f"this replaces all params, and so would drop {lost}. {mend}"


def unknown_params(entry: dict[str, Any], params: Iterable[str]) -> Iterator[Problem]:
    """A misspelt axis would leave folds ranked against each other."""
    known = [f"params.{name}".replace(".fixed.", ".") for name in params]
    for key in ("task", "average_over"):
        given = entry.get(key)
        for name in given if isinstance(given, list) else [given]:
            if not (isinstance(name, str) and name.startswith("params.")):
                continue
            if not any(f"{own}.".startswith(f"{name}.") for own in known):
                yield (key,), f"no run of this sweep has {name}. {suggest(name, known)}"


def _no_setting(key: str) -> str:
    guess = suggest(key, SweepConfig.attributes())
    return f"not a setting of a sweep. For a param write params.{key}. {guess}"


def _placed(outer: dict[str, Any], path: str, value: Any, nests: bool) -> dict[str, Any]:
    """A dot leads into a nested param where there is one. Otherwise it is part of the name."""
    name, _, rest = path.partition(".")
    if nests and rest and is_group(outer.get(name)):
        return outer | {name: _placed(outer[name], rest, value, nests)}
    return outer | {path: value}


def _is_listing(value: Any, *kinds: str) -> bool:
    return isinstance(value, dict) and len(value) == 1 and any(kind in value for kind in kinds)


def _values(value: Any, location: Location, document: Document) -> Sequence[Any] | None:
    """None after a complaint."""
    if location[-1] in _MAPPINGS or not _is_listing(value, "range", "files"):
        return value if isinstance(value, list) else [value]
    listing = validate(_Listing, value, lambda at, why: document.complain((*location, *at), why))
    if listing is None:
        return None
    if "files" in value:
        found = {pattern: _matches(pattern, document.campaign) for pattern in listing.files}
        if not (unmatched := [pattern for pattern in found if not found[pattern]]):
            return sorted({file for files in found.values() for file in files})
        fault = f"nothing matches {unmatched[0]}. Relative paths start at the campaign folder."
    elif not 1 <= len(listing.range) <= 3 or listing.range[2:] == [0]:
        fault = "`range` takes a count, or [start, stop] or [start, stop, step] as in Python."
    elif (numbers := range(*listing.range))[MAX_RUNS:]:
        fault = f"this range passes the limit of {MAX_RUNS:,} runs. Make it shorter."
    else:
        return numbers
    document.complain(location, fault)
    return None


def _matches(pattern: str, campaign: Path) -> list[str]:
    is_name = os.path.exists(campaign / pattern)
    found = [pattern] if is_name else glob.glob(pattern, root_dir=campaign, recursive=True)
    return [portable(file, campaign) for file in found]


def _axes(grid: Any, location: Location, document: Document) -> dict[str, Sequence[Any]]:
    if not isinstance(grid, dict):
        document.complain(location, "expected settings with their values, as in {seed: [0, 1]}.")
        return {}
    axes, attributes = {}, SweepConfig.attributes()
    for path, value in sorted(grid.items()):
        key = path.partition(".")[0]
        if (values := _values(value, (*location, path), document)) is None:
            continue
        if attributes.get(key) in (*NOT_IN_KEY, "samples"):
            problem = f"`{key}` does not make another run. Set it outside the grid."
        elif key not in attributes:
            problem = _no_setting(key)
        elif not values:
            problem = "list at least one value."
        else:
            axes[path] = values
            continue
        document.complain((*location, path), problem)
    if (runs := math.prod(map(len, axes.values()))) > MAX_RUNS:
        document.complain(
            location, f"this makes {runs:,} runs, and the limit is {MAX_RUNS:,}. List fewer values."
        )
        return {path: values[:1] for path, values in axes.items()}
    return axes
