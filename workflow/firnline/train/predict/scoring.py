"""scores.csv: the model, persistence and climatology, by variable, lead and station."""

import csv
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from firnline.core.checks.acceptance import Checks
from firnline.core.checks.windows import MISSING_FORECASTS
from firnline.core.text import spreadsheet_text
from firnline.data.windows.reader import Windows
from firnline.train.predict.bootstrap import with_interval
from firnline.train.predict.formulas import FORMULAS, Sums
from firnline.train.predict.store import PredictionStore
from firnline.train.predict.summary import COLUMNS, SCORES, WINNER, TargetSummary
from firnline.train.predict.sums import TargetSums

_STATIONS_AT_ONCE = 256


@dataclass
class Scored:
    targets: dict[str, TargetSummary] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def write_scores(
    folder: Path,
    store: PredictionStore,
    data: Windows,
    scores: Sequence[str],
    checks: Checks | None,
) -> Scored:
    """Without `checks`, the model is meant to leave values out."""
    scored, unfinished = Scored(), folder / f".{SCORES}"
    with unfinished.open("w", newline="", encoding="utf-8") as file, np.errstate(all="ignore"):
        writer = csv.writer(file)
        writer.writerow(COLUMNS)
        for target in data.targets:
            measure = partial(TargetSums, store, data, target, scores, folder)
            # At lead 0, the last input step is the target itself.
            sums = measure(with_persistence=data.lead > 0)
            if sums.scored < sums.with_model / 2:
                sums = measure(with_persistence=False)
                scored.warnings.append(
                    f"{target} is scored without persistence, since it has no value at the last "
                    "input step of most windows."
                )
            if not sums.with_truth:
                scored.warnings.append(f"{target} has no value in this split, so it has no scores.")
            if checks:
                _check_gaps(target, sums, checks)
            scored.targets[target] = _summary(sums, scores, data.target.units[target])
            for forecast in (name for name in sums.forecasts if name != WINNER):
                rows = _rows(sums.of(forecast), scores, data.lead, store.stations)
                writer.writerows((forecast, spreadsheet_text(target), *row) for row in rows)
        file.flush()
        os.fsync(file.fileno())
    unfinished.replace(folder / SCORES)
    return scored


def _check_gaps(target: str, sums: TargetSums, checks: Checks) -> None:
    if lacking := sums.with_baselines - sums.scored:
        checks.refuse(
            MISSING_FORECASTS,
            f"The model's forecast of {target} is NaN for {lacking:,} of {sums.with_baselines:,} "
            "known values, and scores without them could flatter it. Have it forecast those too, "
            "as by filling the gaps in its inputs.",
        )


def _rows(
    sums: Sums, scores: Sequence[str], first_lead: int, stations: list[str]
) -> Iterator[list[str]]:
    """From `lead` on. A lead or station at which nothing was scored has no rows."""
    for lead, by_station in _by_lead(sums, first_lead):
        for names, series in _by_station(by_station, stations):
            found = [with_interval(FORMULAS[score], series) for score in scores]
            for place in np.flatnonzero(series["weight"].any(axis=0)):
                for score, numbers in zip(scores, found, strict=True):
                    texts = ("" if np.isnan(x) else f"{x:.9g}" for x in numbers[:, place])
                    yield [lead, spreadsheet_text(names[place]), score, *texts]


def _by_lead(sums: Sums, first: int) -> Iterator[tuple[str, Sums]]:
    yield "", {term: each.sum(axis=1) for term, each in sums.items()}
    for place in range(sums["weight"].shape[1]):
        yield str(first + place), {term: each[:, place] for term, each in sums.items()}


def _by_station(sums: Sums, stations: list[str]) -> Iterator[tuple[list[str], Sums]]:
    yield [""], {term: each.sum(axis=1, keepdims=True) for term, each in sums.items()}
    for at in range(0, len(stations), _STATIONS_AT_ONCE):
        part = slice(at, at + _STATIONS_AT_ONCE)
        yield stations[part], {term: each[:, part] for term, each in sums.items()}


def _summary(sums: TargetSums, scores: Sequence[str], units: str) -> TargetSummary:
    overall: dict[str, dict[str, float | None]] = {score: {} for score in scores}
    for forecast in sums.forecasts:
        totals = {term: each.sum() for term, each in sums.of(forecast).items()}
        for score in scores:
            value = float(FORMULAS[score].of(totals))
            overall[score][forecast] = value if np.isfinite(value) else None
    spread = sums.spread if sums.scored else None
    return TargetSummary(
        units=units,
        overall=overall,
        spread_by_lead=spread.by_lead() if spread else None,
        spread_by_size=spread.by_size() if spread else None,
    )
