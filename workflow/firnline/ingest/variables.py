"""A variable of a NetCDF file or Zarr store, and the meaning of its stored numbers."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import netCDF4
import numpy as np


@dataclass(eq=False)
class Variable:
    name: str
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    attrs: Mapping[str, Any]
    raw: Callable[[tuple[slice, ...]], np.ndarray]
    """Reads stored values, given a slice with start and stop for each dimension."""
    numeric: bool
    prefilled: bool = False
    """Whether cells that were never written hold NetCDF's default fill value."""

    def text(self, attribute: str) -> str:
        value = self.attrs.get(attribute, "")
        return (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip()

    @functools.cached_property
    def long_dims(self) -> tuple[str, ...]:
        """Without those of size 1, and without the characters of a text."""
        dims = [dim for dim, size in zip(self.dims, self.shape, strict=True) if size != 1]
        return tuple(dims if self.numeric else [dim for dim in dims if dim != self._letters])

    @functools.cached_property
    def _letters(self) -> str | None:
        first = self.raw(tuple(slice(0, min(1, size)) for size in self.shape))
        return self.dims[-1] if self.dims and first.dtype == "S1" else None

    def _whole(self) -> np.ndarray:
        return self.raw(tuple(slice(0, size) for size in self.shape))

    @functools.cached_property
    def values(self) -> np.ndarray:
        """Of a coordinate: float64 over `long_dims`. Its valid range is often stale, so ignored."""
        return self.decode(self._whole(), np.float64, ranged=False).squeeze()

    def labels(self) -> list[str]:
        """Of a coordinate that names things, such as members."""
        if self.numeric:
            return [f"{value:.15g}" for value in self.values.ravel()]
        raw = self._whole()
        items = [b"".join(r) for r in raw.reshape(-1, raw.shape[-1])] if self._letters else raw.flat
        return [
            (i.decode(errors="replace") if isinstance(i, bytes) else str(i)).strip() for i in items
        ]

    def numbers(self, attribute: str) -> np.ndarray:
        value = np.ravel(self.attrs.get(attribute, ()))
        if value.dtype.kind in "iuf":
            return value
        try:  # Some writers store a number as text, such as "-999.f".
            return np.array([float(w.rstrip("f")) for w in self.text(attribute).split()])
        except ValueError:
            if attribute in ("scale_factor", "add_offset"):
                raise ValueError(f"the {attribute} of {self.name} is not a number") from None
            return np.empty(0)

    def decode(self, raw: np.ndarray, dtype: Any = np.float32, ranged: bool = True) -> np.ndarray:
        """Physical values, with NaN for fill values and for those outside the valid range."""
        attrs, stored = self.attrs, raw.dtype
        fills = [f for a in ("_FillValue", "missing_value") if a in attrs for f in self.numbers(a)]
        if self.prefilled and "_FillValue" not in attrs and stored.itemsize > 1:
            fills.append(netCDF4.default_fillvals[stored.str[1:]])
        if stored.kind == "i" and self.text("_Unsigned").lower() == "true":
            raw = raw.view(stored.str.replace("i", "u"))

        def like_raw(number: Any) -> Any:
            if stored.kind == "f":  # A double 1e20 marks the nearest float, which is not 1e20.
                return stored.type(number)
            return (
                int(number) % 256**stored.itemsize if raw.dtype != stored and number < 0 else number
            )

        with np.errstate(over="ignore"):
            masks = [raw == like_raw(fill) for fill in fills if fill == fill]
            values = raw
            if packed := "scale_factor" in attrs or "add_offset" in attrs:
                scale, offset = self.numbers("scale_factor"), self.numbers("add_offset")
                values = raw * np.float64(scale[0] if scale.size else 1) + offset[:1].sum()
            for limit, beyond in self._limits() if ranged else ():
                if packed and stored.kind != "f" and limit.dtype.kind == "f":
                    # NCEP's files give the range of packed values in physical units.
                    masks.append(beyond(values, limit) & ~np.isclose(values, limit, 0, self.step))
                else:
                    masks.append(beyond(raw, like_raw(limit)))
            values = np.asarray(values).astype(dtype)
        for mask in masks:
            if mask.any():
                values[mask] = np.nan
        return values

    def _limits(self) -> list[tuple[Any, Any]]:
        if "valid_range" in self.attrs and len(pair := self.numbers("valid_range")) == 2:
            return [(pair.min(), np.less), (pair.max(), np.greater)]
        sides = (("valid_min", np.less), ("valid_max", np.greater))
        return [(n, beyond) for a, beyond in sides if a in self.attrs for n in self.numbers(a)[:1]]

    @property
    def step(self) -> float:
        """The distance between two packed values, or 0."""
        whole = self.raw(tuple(slice(0, 1) for _ in self.shape)).dtype.kind in "iu"
        return abs(float(self.numbers("scale_factor")[:1].sum())) if whole else 0.0
