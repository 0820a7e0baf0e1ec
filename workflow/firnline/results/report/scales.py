"""Axes for values that span orders of magnitude, or of which a few lie far off."""

from typing import Any

import numpy as np
from matplotlib.ticker import FuncFormatter

LARGEST = 1e200
"""Matplotlib's margins and ticks overflow near the largest float."""


def drawable(scores: Any) -> np.ndarray:
    return np.asarray(np.clip(np.array(scores, float), -LARGEST, LARGEST))


def is_near(values: np.ndarray, core: np.ndarray) -> np.ndarray:
    return (values >= core.min() - 6 * np.ptp(core)) & (values <= core.max() + 6 * np.ptp(core))


def before_gulf(scores: np.ndarray, mode: str | None) -> np.ndarray:
    """The best first, without those that diverged, as long as a third of them is left."""
    ordered = np.sort(scores)[:: -1 if mode == "max" else 1]
    sizes = np.maximum.accumulate(np.abs(ordered))
    gulfs = np.flatnonzero((sizes[1:] / 100 > sizes[:-1]) & (sizes[:-1] > 0)) + 1
    return ordered[: next((at for at in gulfs if 3 * at >= len(ordered)), None)]


def fit_scores(axes: Any, needed: np.ndarray, every: np.ndarray) -> None:
    """Keep diverged trials from flattening the curves, and say how many were left out."""
    low, high = needed.min(), needed.max()
    if low == high:
        return
    if low > 0 and high > 50 * low:
        log_scale(axes)
    scale = axes.yaxis.get_transform()
    needed, every = scale.transform(needed), scale.transform(every)
    inside = is_near(every, needed)
    both = np.concatenate([needed, every[inside]])
    limits = np.array([both.min(), both.max()]) + np.array([-0.05, 0.05]) * np.ptp(both)
    axes.set_ylim(*scale.inverted().transform(limits))
    if not inside.all():
        at = {"xycoords": "axes fraction", "ha": "right", "va": "top", "fontsize": 9}
        axes.annotate(f"{(~inside).sum():,} off the scale", (1, 1), **at)


def log_scale(axes: Any, along: str = "y") -> None:
    """Matplotlib's own labels for it are formulas, which are switched off."""
    axes.set(**{f"{along}scale": "log"})
    axis = axes.yaxis if along == "y" else axes.xaxis
    plain = FuncFormatter(lambda value, _: f"{value:g}")

    def minor(value: float, position: int) -> str:
        low, high = axis.get_view_interval()
        digits = "123456789" if high < 4 * low else "25" if high < 100 * low else ""
        return plain(value, position) if f"{value:e}"[0] in digits else ""

    axis.set_major_formatter(plain)
    axis.set_minor_formatter(FuncFormatter(minor))
