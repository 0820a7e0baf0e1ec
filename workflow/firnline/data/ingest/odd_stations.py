"""One station that is unlike the others of its array, and so does not show in the whole field.

While a shard is written, a quick look names the suspects. Each is then judged on its whole series,
since among thousands of stations and years some will look odd by chance.
"""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from firnline.core.checks.datasets import MISSING_CODE, RUNNING_TOTALS, UNLIKE_STEPS
from firnline.data.ingest.consistency import describe_longer_steps, longer_steps_at
from firnline.data.ingest.extremes import customary_codes, describe_codes, ends_of
from firnline.data.ingest.findings import Doubts
from firnline.data.ingest.restarts import Sample
from firnline.data.ingest.settings import DatasetConfig
from firnline.data.ingest.survey import Survey
from firnline.data.ingest.totals import MOST_GAUGES

_HELD_CELLS = 2**23
_FEWEST_PAIRS = 24
_RARE_FALLS = 0.35
"""Amounts fall after half of their wet steps or more, and totals only when they start again."""
_HIGH_CODES = np.array([999, 999.9, 9999], "f4")
"""A small river's code may lie among the true values of a large one."""


def _may_be_totals(survey: Survey, channel: int) -> bool:
    return "sum" in survey.methods[channel] and channel not in survey.totals.signed


def _may_have_longer_steps(survey: Survey, channel: int) -> bool:
    """The survey has already seen the steps of stations that have their own files."""
    is_exempt = survey.methods[channel] == {"point"} or channel in survey.totals.signed
    return survey.layout.station_rows is None and not is_exempt


def find_suspects(survey: Survey, block: np.ndarray) -> set[tuple[int, int]]:
    """The channel and station of each in some steps, given as (time, channel, y, x)."""
    header = survey.header
    if header.grid != "points" or not 1 < header.lat.size <= MOST_GAUGES:
        return set()
    values = block[..., 0]
    is_suspect = np.isin(np.fmax.reduce(values), _HIGH_CODES)
    for channel in range(values.shape[1]):
        own = values[:, channel]
        if _may_have_longer_steps(survey, channel) and (unknown := np.isnan(own)).any():
            alone = ~unknown[1:-1] & unknown[:-2] & unknown[2:]
            is_suspect[channel] |= alone.any(axis=0)
        if _may_be_totals(survey, channel):
            before, after = own[:-1], own[1:]
            falls = (after < before).sum(axis=0, dtype=np.int32)
            others = ((after >= before) & (before > 0)).sum(axis=0, dtype=np.int32)
            is_suspect[channel] |= falls < _RARE_FALLS * (falls + others)
    return {(channel, station) for channel, station in np.argwhere(is_suspect).tolist()}


def check_suspects(
    survey: Survey,
    config: DatasetConfig,
    store: Path,
    suspects: Iterable[tuple[int, int, int]],
    doubts: Doubts,
) -> None:
    """`suspects` are a member, a channel and a station each. All shards must be written."""
    header, sharding = survey.header, survey.sharding
    of_member: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for member, channel, station in sorted(suspects):
        of_member[member].append((channel, station))
    size = max(1, _HELD_CELLS // len(header.times))
    for member, pairs in of_member.items():
        numbers = [number for owner, number in survey.shards if owner == member]
        for first in range(0, len(pairs), size):
            channels, stations = np.transpose(pairs[first : first + size])
            series = np.full((len(channels), len(header.times)), np.nan, np.float32)
            for number in numbers:
                span, shard = sharding.span(number), sharding.map(store, member, number)
                series[:, span.start : span.stop] = shard[: len(span), channels, stations, 0].T
            for channel, station, values in zip(channels, stations, series, strict=True):
                _check_series(survey, config, channel, station, values, doubts)


def _check_series(
    survey: Survey,
    config: DatasetConfig,
    channel: int,
    station: int,
    values: np.ndarray,
    doubts: Doubts,
) -> None:
    header, name, field = survey.header, survey.variables[channel], values[:, None, None]
    where = f"station {header.stations[station] if header.stations else station}"
    places = np.flatnonzero(~np.isnan(values))
    if _may_have_longer_steps(survey, channel) and longer_steps_at(places) is not None:
        doubts[UNLIKE_STEPS].add(describe_longer_steps(name, header.step_seconds), where)
    if np.fmax.reduce(values) in _HIGH_CODES and (codes := customary_codes(*ends_of(field))):
        declared = (config.missing or {}).get(name, ())
        doubts[MISSING_CODE].add(describe_codes(name, codes, declared), where)
    if _may_be_totals(survey, channel) and np.count_nonzero(values > 0) >= _FEWEST_PAIRS:
        sample = Sample(header.step_seconds)
        sample.add(header.times[1:], field[:-1], field[1:], 0)
        if not sample.rules_out_totals and sample.shows_totals():
            every = ", ".join([*(config.deaccumulate or ()), name])
            doubts[RUNNING_TOTALS].add(
                f"{name} holds running totals here. With a table, or a file for each {{station}}, "
                f"`deaccumulate: [{every}]` converts them, and leaves other stations' amounts.",
                where,
            )
