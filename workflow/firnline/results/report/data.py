"""The figures of a dataset and of its windows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from firnline.data.store.calendars import MONTH, civil, date_text, seconds_of
from firnline.data.store.layout import Header
from firnline.data.store.reader import Store
from firnline.data.windows.index import Index, Stretches
from firnline.results.report.drawing import COLOURS, WINNER, name_rows, new_figure, shortened
from firnline.results.report.maps import draw_field

_MAPS_PER_FIGURE = 6
_MOST_STEPS = 2048
_MOST_POINTS = 20_000
_MOST_BYTES = 1 << 30
_UNUSED = "#e5e7eb"


def channel_maps(store: Store, title: str) -> Iterator[tuple[str, Figure]]:
    header = store.header
    means, used = mean_fields(store)
    fields = [*zip(header.channels, means, strict=True)]
    fields += zip(header.static_channels, header.static, strict=True)
    total = int(store.present.sum())
    over = f"all {total:,}" if used == total else f"a sample of {used:,} of its {total:,}"
    pages = range(0, len(fields), _MAPS_PER_FIGURE)
    for number, start in enumerate(pages, 1):
        shown = fields[start : start + _MAPS_PER_FIGURE]
        columns, rows = min(len(shown), 2), -(-len(shown) // 2)
        size = (11, 0.3 + 3.4 * rows) if columns == 2 else (9, 5.4)
        figure = new_figure(*size, f"{title}: the mean of {over} steps", header.synthetic)
        for place, (name, field) in enumerate(shown, 1):
            axes = figure.add_subplot(rows, columns, place)
            draw_field(axes, field, header.lat, header.lon, header.units[name])
            axes.set_title(
                shortened(name) + (" (static)" if name not in header.channels else ""), loc="left"
            )
        yield "Channel maps" + (f" {number} of {len(pages)}" if len(pages) > 1 else ""), figure


def channel_series(store: Store, title: str) -> Iterator[tuple[str, Figure]]:
    """In place of maps, for a dataset of one point."""
    header = store.header
    member = int(store.present.any(axis=1).argmax())
    steps = np.flatnonzero(store.present[member])
    stride = -(-len(steps) // _MOST_POINTS)
    steps = steps[::stride]
    values = store.read(member * len(header.times) + steps)[:, 0, :, 0, 0]
    title = f"{title}: member {header.members[member]}"
    if stride > 1:
        title += f", one step in {stride}"
    pages = range(0, len(header.channels), _MAPS_PER_FIGURE)
    for number, start in enumerate(pages, 1):
        names = header.channels[start : start + _MAPS_PER_FIGURE]
        figure = new_figure(10, 0.8 + 1.8 * len(names), title, header.synthetic)
        panels = figure.subplots(len(names), sharex=True, squeeze=False)[:, 0]
        for channel, (axes, name) in enumerate(zip(panels, names, strict=True), start):
            axes.plot(header.times[steps], values[:, channel], ".", markersize=2.5)
            axes.set_title(shortened(name), loc="left")
            axes.set_ylabel(shortened(header.units[name], 20))
        _time_axis(panels[-1], header)
        yield "Channel series" + (f" {number} of {len(pages)}" if len(pages) > 1 else ""), figure


def mean_fields(store: Store) -> tuple[np.ndarray, int]:
    """(channel, y, x), and how many steps went into it: a terabyte is not read for a picture."""
    pointers, shape = np.flatnonzero(store.present), store.header.shape[2:]
    count = int(np.clip(_MOST_BYTES // (4 * np.prod(shape)), 1, _MOST_STEPS))
    if count < len(pointers):  # At random, since a stride could fall on one season.
        pointers = np.sort(np.random.default_rng(0).choice(pointers, count, replace=False))
    sums, counts = np.zeros(shape), np.zeros(shape)
    for pointer in pointers:
        frame = store.read([pointer])[0, 0]
        known = np.isfinite(frame)
        sums += np.where(known, frame, 0)
        counts += known
    return sums / np.where(counts, counts, np.nan), len(pointers)


def coverage(store: Store, title: str) -> Figure:
    header = store.header
    figure, axes = _members_by_time(header, f"Coverage of {title}")
    for row, present in enumerate(store.present):
        spans = time_spans(header, present)
        axes.broken_barh(spans, (row - 0.4, 0.8), color=COLOURS[0], linewidth=0)
        ends = np.cumsum(spans, axis=1)[:-1, 1]
        # With an edge, so that one missing day still shows among a century of them.
        gaps = list(zip(ends, spans[1:, 0] - ends, strict=True))
        axes.broken_barh(gaps, (row - 0.4, 0.8), color=WINNER, linewidth=2)
    _legend(axes, {"data": COLOURS[0], "gap": WINNER, "not covered": _UNUSED})
    return figure


def split(header: Header, index: Index, title: str) -> Figure:
    figure, axes = _members_by_time(header, f"The split of {title}: the steps that are targets")
    train = [
        (first + variant.settings["lead"], stop + variant.settings["lead"])
        for variant in index.variants
        for first, stop in variant.train
    ]
    splits = {"train": train, "val": index.val, "test": index.test}
    for stretches, colour in zip(splits.values(), COLOURS, strict=False):
        for row, steps in enumerate(_mask(header, stretches)):
            axes.broken_barh(time_spans(header, steps), (row - 0.4, 0.8), color=colour, lw=0)
    _legend(axes, dict(zip(splits, COLOURS, strict=False)) | {"input only, or unused": _UNUSED})
    return figure


def time_spans(header: Header, steps: np.ndarray) -> np.ndarray:
    """The start and length, in seconds, of each unbroken run of the chosen steps."""
    joined = steps[1:] & steps[:-1]
    joined[[step - 1 for step in header.breaks if step]] = False
    firsts = header.times[steps & ~np.append(False, joined)]
    lasts = header.times[steps & ~np.append(joined, False)]
    step = header.step_seconds or 1
    return np.stack([firsts - step / 2, lasts - firsts + step], axis=1)


def _mask(header: Header, stretches: Stretches) -> np.ndarray:
    mask = np.zeros(header.shape[:2], bool)
    for first, stop in stretches:
        mask.flat[first:stop] = True
    return mask


def _members_by_time(header: Header, title: str) -> tuple[Figure, Any]:
    height = np.clip(1.6 + 0.22 * len(header.members), 2.2, 11)
    figure = new_figure(10, height, title, header.synthetic)
    axes, (first, last) = figure.subplots(), header.times[[0, -1]]
    step = header.step_seconds or 1
    for row in range(len(header.members)):
        whole = [(first - step / 2, last - first + step)]
        axes.broken_barh(whole, (row - 0.4, 0.8), color=_UNUSED, linewidth=0)
    _time_axis(axes, header)
    axes.set_ylabel("member")
    name_rows(axes, header.members)
    return figure, axes


def _time_axis(axes: Any, header: Header) -> None:
    (first, last), step = header.times[[0, -1]], header.step_seconds or 1
    if last - first > 48 * MONTH:
        span = civil(header.times[[0, -1]], header.calendar)[0]
        ticks = MaxNLocator(10, integer=True, steps=[1, 2, 5, 10]).tick_values(*span)
        years = [int(year) for year in ticks if year and span[0] <= year <= span[1]]
        axes.set_xticks([seconds_of(header.calendar, year) for year in years], map(str, years))
    else:
        wanted = np.searchsorted(header.times, np.linspace(first, last, 5))
        times = np.unique(header.times[np.minimum(wanted, len(header.times) - 1)])
        texts = [date_text(time, header.calendar).replace("T", "\n") for time in times]
        axes.set_xticks(times, texts)
    axes.set_xlim(first - step / 2, last + step / 2)
    axes.set_xlabel(f"time ({header.calendar} calendar)")


def _legend(axes: Any, colours: dict[str, str]) -> None:
    patches = [Patch(color=colour) for colour in colours.values()]
    axes.legend(patches, colours, loc="lower left", bbox_to_anchor=(0, 1), ncols=len(colours))
