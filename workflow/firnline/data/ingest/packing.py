"""The meaning of a variable's stored numbers: scale, offset, fill values and valid range."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import netCDF4
import numpy as np

from firnline.data.ingest.extremes import is_customary

_MOST_FLAGS = 16
_MANY_VALUES = 2**16
_ATTRIBUTES = (
    *("_FillValue", "missing_value", "scale_factor", "add_offset", "_Unsigned"),
    *("valid_range", "valid_min", "valid_max"),
)


class Packing(NamedTuple):
    fills: tuple[float, ...] = ()
    scale: float = 1.0
    offset: float = 0.0
    other_sign: bool = False
    """Whether `_Unsigned` says that signed integers are meant as unsigned ones, or the reverse."""
    valid: tuple[float, float] | None = None
    valid_is_physical: bool = False
    precision: float = 0.0
    """How far packing into integers may have moved a value."""
    codes: tuple[float, ...] = ()
    """The physical values that the config calls missing."""

    def with_codes(self, codes: tuple[float, ...], stored: np.dtype) -> "Packing":
        """A code that no stored number unpacks to is meant as a stored number."""
        if not self.precision:
            return self._replace(codes=codes)
        limits = np.iinfo(_other_sign(stored) if self.other_sign else stored)
        raw = [
            c
            for c in codes
            if not limits.min <= round((c - self.offset) / self.scale) <= limits.max
        ]
        return self._replace(codes=codes, fills=(*self.fills, *raw))

    def decode(self, raw: np.ndarray, dtype: Any = np.float32) -> np.ndarray:
        """Physical values, with NaN for fill values and for those outside the valid range."""
        return self.unpack(raw, dtype)[0]

    def unpack(
        self, raw: np.ndarray, dtype: Any = np.float32, spare: bool = False
    ) -> tuple[np.ndarray, bool]:
        """As `decode`, and whether the valid range masked what look like measurements.

        A `spare` array may be overwritten.
        """
        if self.other_sign:
            raw = raw.view(_other_sign(raw.dtype))
        masks, clipped = [raw == fill for fill in self.fills if _may_hold(raw, fill)], False
        values = raw
        if (self.scale, self.offset) != (1, 0):
            values = raw * np.float64(self.scale)
            values += self.offset
        masks += [is_code(values, code, self.precision) for code in self.codes]
        if self.valid:
            checked, slack = (values, 2 * self.precision) if self.valid_is_physical else (raw, 0)
            outside = (checked < self.valid[0] - slack) | (checked > self.valid[1] + slack)
            if (masked := outside & ~np.any(masks, axis=0)).any():
                clipped = not _are_flags(checked[masked], self.valid)
            masks.append(outside)
        with np.errstate(over="ignore"):
            values = np.array(values, dtype, copy=None if spare else True)
        for mask in filter(np.any, masks):
            values[mask] = np.nan
        return values, clipped


def _may_hold(raw: np.ndarray, fill: float) -> bool:
    """A fill value mostly lies beyond all others, and an extreme costs half as much as a mask."""
    if raw.size < _MANY_VALUES:
        return True
    is_beyond = raw.max() < fill if fill > 0 else raw.min() > fill  # False if there is a NaN.
    return not is_beyond


def _other_sign(stored: np.dtype) -> str:
    return stored.str.translate(str.maketrans("iu", "ui"))


def as_stored(number: Any, stored: np.dtype, other_sign: bool) -> Any:
    """An attribute's number, as it compares with the stored ones."""
    if stored.kind == "f":  # A double 1e20 marks the nearest float, which is not 1e20.
        with np.errstate(over="ignore"):
            return float(stored.type(number))
    if not (other_sign and np.isfinite(number)):
        return number
    size = 256**stored.itemsize
    if stored.kind == "i":
        return number % size if number < 0 else number
    return number - size if size / 2 <= number < size else number


def _are_flags(values: np.ndarray, valid: tuple[float, float]) -> bool:
    """Whether values outside a valid range are a few codes, such as MODIS's for water and cloud."""
    if len(np.unique(values[:: len(values) // 4096 + 1])) > _MOST_FLAGS:
        return False
    low, high = valid
    width = high - low if np.isfinite(high - low) else min(abs(low), abs(high))
    is_apart = (
        (values > high + width / 10) | (values < low - width / 10) | (values < 0) & (low >= 0)
    )
    are_flags = is_customary(values) | is_apart & (values == np.rint(values))
    if values.dtype.kind in "iu":
        limits = np.iinfo(values.dtype)
        are_flags |= (values > limits.max - _MOST_FLAGS) | (values == limits.min)
    return bool(are_flags.all())


def is_code(values: np.ndarray, code: float, precision: float) -> np.ndarray:
    """Where a value is `code`, as nearly as single precision and packing can give it."""
    slack = np.float64(max(precision, abs(code) * 2**-23))
    return np.asarray((values >= code - slack) & (values <= code + slack))


def read_packing(name: str, attrs: Mapping[str, Any], stored: np.dtype, prefilled: bool) -> Packing:
    """`prefilled` says whether cells that were never written hold NetCDF's default fill value."""
    given = ((key, np.ravel(attrs[key])) for key in _ATTRIBUTES if attrs.get(key) is not None)
    return _packing(name, tuple((k, v.dtype.str, v.tobytes()) for k, v in given), stored, prefilled)


@functools.lru_cache(maxsize=256)
def _packing(
    name: str, given: tuple[tuple[str, str, bytes], ...], stored: np.dtype, prefilled: bool
) -> Packing:
    attrs = {key: np.frombuffer(content, kind) for key, kind, content in given}

    def text(attribute: str) -> str:
        return " ".join(attrs[attribute].astype(str)).lower() if attribute in attrs else ""

    def numbers(attribute: str) -> list[Any]:
        if attribute in attrs and attrs[attribute].dtype.kind in "iuf":
            return list(attrs[attribute].tolist())
        try:  # Some writers store a number as text, such as "-999.f".
            return [float(word.rstrip("f")) for word in text(attribute).split()]
        except ValueError:
            if attribute in ("scale_factor", "add_offset"):
                raise ValueError(f"the {attribute} of {name} is not a number") from None
            return []

    other_sign = (stored.kind, text("_Unsigned")) in (("i", "true"), ("u", "false"))
    comparable = functools.partial(as_stored, stored=stored, other_sign=other_sign)

    fills = numbers("_FillValue") + numbers("missing_value")
    if prefilled and "_FillValue" not in attrs and stored.itemsize > 1:
        fills.append(netCDF4.default_fillvals[stored.str[1:]])
    scale, offset = numbers("scale_factor"), numbers("add_offset")
    rounded = stored.kind in "iu" and bool(scale or offset)
    pair = numbers("valid_range")
    low, high = (pair[:1], pair[1:]) if len(pair) == 2 else map(numbers, ("valid_min", "valid_max"))
    # NCEP's files give the range of packed values in physical units, which shows in its type.
    physical = rounded and any(isinstance(limit, float) for limit in low + high)
    limits = [*(low[:1] or [-np.inf]), *(high[:1] or [np.inf])]
    limits = sorted(limits if physical else map(comparable, limits))
    return Packing(
        fills=tuple(dict.fromkeys(comparable(fill) for fill in fills if not np.isnan(fill))),
        scale=scale[0] if scale else 1.0,
        offset=offset[0] if offset else 0.0,
        other_sign=other_sign,
        valid=(limits[0], limits[1]) if low or high else None,
        valid_is_physical=physical,
        precision=abs(scale[0] if scale else 1) / 2 if rounded else 0.0,
    )
