"""The runs of a sweep: each point of its grid, and there each of its `samples`."""

from collections.abc import Iterator
from typing import Any

from firnline.core.checksums import digest
from firnline.core.config.document import Document, Location
from firnline.core.config.params import by_any_name, dotted, has_inner_spaces, is_searched, leaves
from firnline.core.config.validation import validate
from firnline.core.config.values import lowered
from firnline.train.search.scheduler import has_decay
from firnline.train.search.schedulers import SCHEDULERS
from firnline.train.search.space import Space, fixed_at
from firnline.train.settings import grid
from firnline.train.settings.runs import RunSettings

Run = tuple[dict[str, Any], dict[str, Any]]
"""A run's label, and the entry as it reads there."""

# Of all runs of a sweep together. Each stores its own settings, so a grid multiplies a long value.
_MAX_CHARACTERS = 100_000_000


def expand(entry: dict[str, Any], location: Location, document: Document) -> Iterator[Run]:
    size = 0
    runs = []
    for label, run in _runs(entry, location, document):
        size += len(repr(run))
        if size > _MAX_CHARACTERS:
            fault = "the settings of its runs pass the limit of 100 MB. Put long values in a file."
            document.complain(location, fault)
            return
        runs.append((label, run))
    yield from runs


def _runs(entry: dict[str, Any], location: Location, document: Document) -> Iterator[Run]:
    runs = list(_with_draws(entry, location, document))
    settings = validate(RunSettings, {"drop_samples": entry.get("drop_samples")}, lambda *_: None)
    dropped = set(settings.drop_samples if settings else ())
    drawn = {label["sample"] for label, _ in runs if "sample" in label}
    kept = [(label, run) for label, run in runs if label.get("sample") not in dropped]
    if fault := _fault_of_dropping(dropped, drawn):
        document.complain((*location, "drop_samples"), fault)
    yield from kept or runs


def _fault_of_dropping(dropped: set[int], drawn: set[int]) -> str | None:
    if dropped and not drawn:
        return "this is for the draws of `samples:`, and this sweep makes none. Remove it."
    if unknown := dropped - drawn:
        return f"no run has the label sample={min(unknown)}. `firnline status` lists the draws."
    if dropped and dropped == drawn:
        return "this leaves no draw. Raise `samples`, or remove the sweep."
    return None


def _with_draws(entry: dict[str, Any], location: Location, document: Document) -> Iterator[Run]:
    runs = list(grid.expand(entry, location, document))
    for point, run in _with_equal_budgets(runs, location, document):
        # One seed for the whole grid, so that each draw is tried at every point of it.
        written = {"params": run.get("params"), "samples": run.get("samples")}
        written["seed"] = entry.get("seed")
        is_sampled = written["samples"] is not None and not run.get("scheduler")
        settings = validate(RunSettings, written, lambda *_: None) if is_sampled else None
        if settings is None or has_decay(settings):
            yield point, run  # Its faults are named when the whole of it is validated.
            continue
        for label, params in _draws(settings, len(runs), (*location, "samples"), document):
            yield point | label, run | {"params": params, "samples": None}


def _draws(
    settings: RunSettings, points: int, location: Location, document: Document
) -> Iterator[Run]:
    """A draw becomes fixed params. So its key does not depend on how many there are."""
    space, count = Space(settings), settings.samples or 1
    if not space.dimensions:
        repeat = f"To repeat a run, write `grid: {{seed: {{range: {count}}}}}`."
        document.complain(location, f"no param is a search space, so none can be drawn. {repeat}")
        count = 1
    elif count * points > grid.MAX_RUNS:
        limit = f"the limit is {grid.MAX_RUNS:,}. Draw fewer."
        document.complain(location, f"this makes {count * points:,} runs, and {limit}")
        count = 1
    seen = set()
    for index in range(count):
        point = space.first_point(index)
        drawn = _drawn(settings, space.params(point, 1))
        if (identity := digest(drawn)) in seen:
            document.warn(location, "some draws are the same, and each is run only once.")
            continue
        seen.add(identity)
        label = {"sample": index} | {f"params.{name}": value for name, value in drawn.items()}
        yield label, fixed_at(settings.params, point)


def _drawn(settings: RunSettings, params: dict[str, Any]) -> dict[str, Any]:
    """Those of a call's params that were searched."""
    values = by_any_name(params)
    drawn: dict[str, Any] = {}
    for name, param in sorted(leaves(settings.params).items()):
        if has_inner_spaces(param):
            drawn |= dotted({name: values[name]})
        elif is_searched(param):
            drawn[name] = values[name]
    return drawn


def _with_equal_budgets(runs: list[Run], location: Location, document: Document) -> list[Run]:
    """A control in the grid gets what its rival has without being told: survivors, or rounds."""
    names = {str(lowered(run.get("scheduler"))) for _, run in runs}
    rivals = [SCHEDULERS[name] for name in names & SCHEDULERS.keys() if name]
    rivals = [rival for rival in rivals if not rival.is_control]
    if len({rival.is_fresh for rival in rivals}) > 1 and "random" in names:
        advice = "Give `tpe` a sweep of its own, with `grid: {scheduler: [tpe, random]}`."
        document.warn(location, f"one control cannot both resume its trials and not. {advice}")
    resuming = [rival for rival in rivals if not rival.is_fresh]
    for _, run in runs if len(names) > 1 else ():
        name = lowered(run.get("scheduler"))
        if name == "random" and rivals and not resuming and run.get("fresh") is None:
            run["fresh"] = True
        if any(rival.is_fresh and rival.name == name for rival in rivals):
            continue
        population = run.get("population")
        if run.get("survivors") is not None or not isinstance(population, int):
            continue
        usual = [rival.usual_survivors(population) for rival in resuming]
        if any(each != usual[0] for each in usual):
            advice = "Write `survivors:` to give all of them the same budget."
            document.warn(location, f"only some of these schedulers stop trials early. {advice}")
        elif usual and usual[0]:
            run["survivors"] = usual[0]
    return runs
