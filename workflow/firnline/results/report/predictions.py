"""What the report shows of an entry of `predictions:`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from matplotlib.figure import Figure

from firnline.core.records.models import Manifest
from firnline.data.store.calendars import date_text
from firnline.results.report.drawing import new_figure, shortened
from firnline.results.report.maps import draw_field
from firnline.results.report.pages import capped_table, facts, rounded, some, tag
from firnline.results.report.summaries import key_page
from firnline.results.status.survey import KeyStatus
from firnline.train.predict.store import STORE
from firnline.train.predict.summary import SCORES, overall_table

MOST_TARGETS = 6
_NOT_GRID = ("realization", "member", "time", "lead")


class StoredForecasts:
    def __init__(self, folder: Path) -> None:
        group: Any = zarr.open_group(folder / STORE, mode="r")
        self.group = group
        self.targets: dict[str, Any] = {
            name: array
            for name, array in sorted(group.arrays())
            if {"member", "time"} <= set(array.metadata.dimension_names)
        }
        first = next(iter(self.targets.values()))
        self.sizes = dict(zip(first.metadata.dimension_names, first.shape, strict=True))

    def date(self, index: int) -> str:
        time = self.group["time"]
        return date_text(time[index].item(), time.attrs["calendar"])

    def last(self, target: str, member: int) -> np.ndarray:
        """The field of the last date and the first lead. Of an ensemble, its mean."""
        at = (member, -1, 0) if "lead" in self.sizes else (member, -1)
        if "realization" in self.sizes:
            return np.asarray(self.targets[target][:, *at].mean(axis=0))
        return np.asarray(self.targets[target][at])

    def places(self) -> tuple[np.ndarray, np.ndarray]:
        """Latitude and longitude as (y, x). Stations are one column."""
        grid = [size for name, size in self.sizes.items() if name not in _NOT_GRID]
        shape = (*grid, 1, 1)[:2]
        if "lat" not in self.group:
            return np.full(shape, np.nan), np.full(shape, np.nan)
        lat, lon = self.group["lat"][...], self.group["lon"][...]
        if "lat" in self.sizes:
            lon, lat = np.meshgrid(lon, lat)
        return lat.reshape(shape), lon.reshape(shape)


def predictions_page(status: KeyStatus, manifest: Manifest, notes: list[str]) -> bytes:
    details, folder = manifest.model_extra or {}, Path(status.folder)
    stored = StoredForecasts(folder)
    units = [f"{name} ({array.attrs.get('units', '')})" for name, array in stored.targets.items()]
    realizations = details.get("realizations")
    winner = f"{details['checkpoint']} of {stored.group.attrs['model']}"
    known = {
        "model": f"an ensemble of {len(realizations)}" if realizations else winner,
        "split": manifest.settings["split"],
        "targets": some(units),
        "shape": " x ".join(f"{size:,} {axis}" for axis, size in stored.sizes.items()),
        "period": " to ".join(dict.fromkeys(map(stored.date, (0, -1)))),
        "variant": ", ".join(f"{k}={rounded(v)}" for k, v in details["variant"].items()),
        "store": str(folder / STORE),
        "scores": str(folder / SCORES) if SCORES in manifest.outputs else None,
    }
    parts = [facts(known)]
    if realizations:
        rows = [(number, r["model"], r["checkpoint"]) for number, r in enumerate(realizations)]
        parts += [tag("h2", "Ensemble"), *capped_table(("realization", "run", "checkpoint"), rows)]
    if scores := overall_table(manifest):
        parts += [tag("h2", "Scores"), *capped_table(scores[0], scores[1:])]
    return key_page("Predictions", status, [*notes, *details["warnings"]], parts, manifest)


def last_forecast(folder: Path, title: str) -> Iterator[tuple[str, Figure]]:
    """At its first lead, for the first member that reaches the last date."""
    stored = StoredForecasts(folder)
    lat, lon = stored.places()
    names = list(stored.targets)[:MOST_TARGETS]
    members = range(stored.sizes["member"])
    member = next((m for m in members if np.isfinite(stored.last(names[0], m)).any()), 0)
    part = (
        f" ({len(names)} of {len(stored.targets)} targets)"
        if len(names) < len(stored.targets)
        else ""
    )
    what = "ensemble's mean" if "realization" in stored.sizes else "forecast"
    heading = f"{title}: the {what} for {stored.date(-1)}, member {stored.group['member'][member]}"
    columns, rows = min(len(names), 2), -(-len(names) // 2)
    size = (11, 0.3 + 3.4 * rows) if columns == 2 else (9, 5.4)
    figure = new_figure(*size, heading + part, stored.group.attrs["synthetic"])
    for place, name in enumerate(names, 1):
        axes, array = figure.add_subplot(rows, columns, place), stored.targets[name]
        field = np.reshape(stored.last(name, member), lat.shape)
        draw_field(axes, field, lat, lon, array.attrs.get("units", ""))
        axes.set_title(shortened(name), loc="left")
    yield "Last forecast", figure
