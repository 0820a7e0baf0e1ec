"""`grid:` turns one sweep into a run per combination."""

import glob
import itertools
import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from firnline.core.config.document import Document, Location
from firnline.core.config.params import is_group
from firnline.core.config.validation import validate
from firnline.core.config.values import Integer, Many, Settings, UserPath
from firnline.core.errors import suggest
from firnline.core.records.sources import portable
from firnline.train.settings.sweeps import NOT_IN_KEY, SweepConfig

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
    """Each point of the grid, with the entry as it reads there."""
    base = {key: value for key, value in entry.items() if key != "grid"}
    grid = entry.get("grid") or {}
    axes = _axes(grid, (*location, "grid"), document)
    for values in itertools.product(*axes.values()):
        point = dict(zip(axes, values, strict=True))
        run = dict(base)
        for path, value in point.items():
            key, _, inner = path.partition(".")
            outer = run.get(key) or {}
            if not inner:
                run[key] = value
            elif isinstance(outer, dict):
                run[key] = _placed(outer, inner, value, nests=key == "params")
        # A file is an input of its own runs alone, so that adding another reruns none of them.
        for path, file in point.items():
            if path.startswith("params.") and _is_listing(grid[path], "files"):
                inputs = run.get("inputs") or []
                listed = inputs if isinstance(inputs, list) else [inputs]
                run["inputs"] = [*listed, file.replace("$", "$$")]
        yield point, run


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
            guess = suggest(key, attributes)
            problem = f"not a setting of a sweep. For a param write params.{key}. {guess}"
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
