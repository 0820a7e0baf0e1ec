"""`grid:` turns one sweep into a run per combination."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

from firnline.config.document import Document, Location
from firnline.config.sweeps import NOT_IN_KEY, SweepConfig
from firnline.errors import suggest

MAX_RUNS = 10_000


def expand(
    entry: dict[str, Any], location: Location, document: Document
) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Each point of the grid, with the entry as it reads there."""
    base = {key: value for key, value in entry.items() if key != "grid"}
    axes = _axes(entry.get("grid") or {}, (*location, "grid"), document)
    for values in itertools.product(*axes.values()):
        point = dict(zip(axes, values, strict=True))
        run = dict(base)
        for path, value in point.items():
            key, _, inner = path.partition(".")
            outer = run.get(key) or {}
            if not inner:
                run[key] = value
            elif isinstance(outer, dict):
                run[key] = outer | {inner: value}
        yield point, run


def _axes(grid: Any, location: Location, document: Document) -> dict[str, list[Any]]:
    if not isinstance(grid, dict):
        document.complain(location, "expected settings with their values, as in {seed: [0, 1]}.")
        return {}
    axes = {}
    for path, value in sorted(grid.items()):
        key = path.partition(".")[0]
        values = value if isinstance(value, list) else [value]
        if key in NOT_IN_KEY:
            problem = f"`{key}` does not make another run. Set it outside the grid."
        elif key not in SweepConfig.model_fields:
            guess = suggest(key, SweepConfig.model_fields)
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
