"""Noticing a code for "no data" that the files do not declare."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from firnline.data.ingest.units import canonical

Edge = list[tuple[float, int]]
"""The lowest few distinct values of a channel, and how often the very lowest occurs."""

_KEPT = 3
_HUGE = 1e19
"""Fill values such as 1e20 and 9.97e36 lie above this, and measurements below."""
_USUAL_FILLS = np.array([-99.9, -99.99, -999, -999.9, -9999, -9999.9, -99999, -32767, -32768], "f4")
_LIKELY_CODES = np.array([-99, 99.9, 99.99, 255, 999, 999.9, 9999, 9999.9, 99999, 32767], "f4")
"""Measurements may have these values too, so they count only at some distance from the others."""
_NEVER_ZERO = tuple(map(canonical, ("K", "Pa", "hPa")))


def edges(values: np.ndarray, lowest: np.ndarray, highest: np.ndarray, units: str) -> list[Edge]:
    """The lower edge of (step, y, x) values, and that of their negatives."""
    return [_edge(values, ends, sign, units) for ends, sign in ((lowest, 1), (-highest, -1))]


def _edge(values: np.ndarray, ends: np.ndarray, sign: int, units: str) -> Edge:
    found: Edge = []
    ends = np.where(np.isfinite(ends), ends, np.inf)
    while len(found) < _KEPT and np.isfinite(end := ends.min()):
        if end == 0 and not found and canonical(units) not in _NEVER_ZERO:
            return [(0.0, 1)]  # Zero rain fills every step, and is no code.
        holding = values[ends == end] * np.float32(sign)
        found.append((float(end), int(np.count_nonzero(holding == end))))
        if len(found) < _KEPT:
            ends[ends == end] = np.where(holding > end, holding, np.inf).min(axis=(1, 2))
    return found


def merged(parts: Iterable[Edge]) -> Edge:
    counts: Counter[float] = Counter()
    for value, count in (pair for part in parts for pair in part):
        counts[value] += count
    return sorted(counts.items())[:_KEPT]


def _codes(low: Edge, high: Edge, units: str) -> list[float]:
    """The extreme values that repeat, apart from all others."""
    found = []
    for sign, own, other in ((1, low, high), (-1, high, low)):
        if len(own) < 2 or own[0][1] < 2:
            continue
        (value, count), (near, _), *more = own
        far = -other[0][0]
        gap, spread = near - value, far - near
        if abs(value) <= min(1e-4 * abs(far), 0.009) and canonical(units) not in _NEVER_ZERO:
            continue
        # Such as -1.2345 among river flows: it lies close to them, and on the wrong side of zero.
        lone_sign = sign == 1 and count > 2 and value <= -0.01 and near >= -1e-4 * far
        lone_sign = lone_sign and (not more or gap > 1.5 * (more[0][0] - near))
        likely = sign * value in _LIKELY_CODES and count > 2 and gap > spread / 10
        if (0 < spread < gap / 2 or lone_sign or likely) and (spread > 0 or near == 0):
            found.append(sign * value)
    return found


def describe_codes(channel: str, variable: str, units: str, low: Edge, high: Edge) -> list[str]:
    def setting(codes: list[float]) -> str:
        texts = [str(np.float32(code + 0.0)) for code in codes]
        listed = texts[0] if len(texts) == 1 else f"[{', '.join(texts)}]"
        return f"`missing: {{{variable}: {listed}}}`"

    ends = [value for value, _ in low] + [-value for value, _ in high]
    usual = [v for v in ends[:1] + ends[len(low) :][:1] if abs(v) > _HUGE or v in _USUAL_FILLS]
    odd = _codes(low, high, units)
    if usual:
        return [
            f"{channel} has values beyond 1e19, or such as -9999. If they mark missing data, set "
            f"{setting(list(dict.fromkeys(usual + odd)))}."
        ]
    counts = dict(low) | {-value: count for value, count in high[:1]}
    return [
        f"{channel} is {np.float32(code + 0.0)!s} in {counts[code]:,} places, apart from all its "
        f"other values. If that marks missing data, set {setting(odd)}."
        for code in odd
    ]
