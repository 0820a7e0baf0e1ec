"""Noticing a code for "no data" that the files do not declare."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from firnline.data.store.units import canonical

Edge = list[tuple[float, int]]
"""The lowest few distinct values of a channel, and how often the very lowest occurs."""

_KEPT = 3
_HUGE = 1e19
"""Fill values such as 1e20 and 9.97e36 lie above this, and nearly all measurements below."""
_USUAL_FILLS = np.array(
    [-99.9, -99.99, -999, -999.9, -999.99, -9999, -9999.9, -99999, -999999, -32767, -32768], "f4"
)
_LIKELY_CODES = np.array(
    [
        *(-99, -555, -666, -777, -888, -5555, -6666, -7777, -8888, -9996, -9997, -9998),
        *(99.9, 99.99, 255, 999, 999.9, 9999, 9999.9, 32766, 32767, 65535, 2**31, -(2**31)),
        *(sign * (10**n - less) for n in range(5, 11) for less in (0, 1) for sign in (1, -1)),
    ],
    "f4",
)
"""Measurements may have these values too, so they count only at some distance from the others."""
_NEVER_ZERO = tuple(map(canonical, ("K", "Pa", "hPa")))
_CELSIUS = canonical("degC")


def edges(
    values: np.ndarray,
    lowest: np.ndarray,
    highest: np.ndarray,
    units: str,
    earlier: Sequence[Edge] = ([], []),
) -> list[Edge]:
    """The lower edge of (step, y, x) values, and that of their negatives, merged with `earlier`."""
    sides = zip((lowest, -highest), (1, -1), earlier, strict=True)
    return [_edge(values, ends, sign, units, known) for ends, sign, known in sides]


def _edge(values: np.ndarray, ends: np.ndarray, sign: int, units: str, known: Edge) -> Edge:
    found: Edge = []
    ends = np.where(np.isfinite(ends), ends, np.inf)
    limit = known[-1][0] if len(known) == _KEPT else np.inf  # Merging drops all that is higher.
    while len(found) < _KEPT and np.isfinite(end := ends.min()) and end <= limit:
        if end == 0 and not found and canonical(units) not in _NEVER_ZERO:
            return merged([known, [(0.0, 1)]])  # Zero rain fills every step, and is no code.
        holding = values[ends == end]
        holding *= sign
        found.append((float(end), int(np.count_nonzero(holding == end))))
        if len(found) < _KEPT:
            holding[holding <= end] = np.inf
            ends[ends == end] = np.fmin.reduce(holding, axis=(1, 2))
    return merged([known, found])


def merged(parts: Iterable[Edge]) -> Edge:
    counts: Counter[float] = Counter()
    for value, count in (pair for part in parts for pair in part):
        counts[value] += count
    return sorted(counts.items())[:_KEPT]


def ends_of(values: np.ndarray, units: str = "") -> tuple[Edge, Edge]:
    """As `edges`, for values whose extremes are not known yet."""
    low, high = edges(values, np.fmin.reduce(values, (1, 2)), np.fmax.reduce(values, (1, 2)), units)
    return low, high


def is_customary(values: np.ndarray) -> np.ndarray:
    """Whether each value is one that people use for "no data"."""
    with np.errstate(over="ignore"):
        single = values.astype("f4")
    return np.isin(single, np.r_[_USUAL_FILLS, _LIKELY_CODES]) | (np.abs(single) > _HUGE)


def customary_codes(low: Edge, high: Edge) -> list[float]:
    """The extreme values that people use for "no data", unless they blend in with the others."""
    found = []
    for sign, own, other in ((1, low, high), (-1, high, low)):
        far = next((-end for end, _ in other if not is_customary(np.array(-sign * end))), np.nan)
        for (value, count), (near, _) in zip(own, [*own[1:], (np.nan, 0)], strict=False):
            code, gap, spread = sign * value, near - value, far - near
            if abs(code) > _HUGE:
                is_code = abs(value) > 10 * abs(near) or len(own) == 1
            elif np.float32(code) in _USUAL_FILLS:
                is_code = (count > 2 and code < -100) or not gap <= spread / 100
            elif np.float32(code) in _LIKELY_CODES:
                is_remote = gap > spread > 0 and not 0 < code < 999
                is_code = is_remote or (count > 2 and gap > spread / 10 > 0)
            else:
                is_code = False
            if not is_code:
                break
            found.append(code)
    return list(dict.fromkeys(found))


def _odd_codes(low: Edge, high: Edge, units: str) -> list[float]:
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
        if canonical(units) == _CELSIUS and value > -5:  # A rare frost, or the sea under ice.
            lone_sign = False
        # Three values, such as the classes 0, 1 and 100, have no bulk to stand apart from.
        is_remote = bool(more) and more[0][0] < far and spread < gap / 2
        if is_remote or (lone_sign and (spread > 0 or near == 0)):
            found.append(sign * value)
    return found


def suspected_codes(low: Edge, high: Edge, units: str) -> list[float]:
    return list(dict.fromkeys(customary_codes(low, high) + _odd_codes(low, high, units)))


def describe_codes(variable: str, codes: list[float], declared: Sequence[float]) -> str:
    """`declared` are the variable's codes in `missing`, which the advice must keep."""
    new, every = (
        [str(np.float32(code + 0.0)) for code in of] for of in (codes, [*declared, *codes])
    )
    listed = every[0] if len(every) == 1 else f"[{', '.join(every)}]"
    return (
        f"{variable} holds {' and '.join(new)}, apart from all its other values. If that means "
        f'"no data", set `missing: {{{variable}: {listed}}}`.'
    )
