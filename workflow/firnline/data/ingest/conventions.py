"""What a variable's attributes alone leave open about its stored numbers.

That is whether its flags mean "no data", whether Zarr 2's fill value 0 does, and whether its
scale and offset apply as in CF or as in HDF4.

The fill value 0 is Zarr's default, so it stays a value in amounts such as rain and where a sample
has few zeros, and is missing in kelvins and pressures. Data from HDF4 is unpacked as in CF if the
offset is 0 or a fraction and the scale is below 100, and kelvins in the one way that gives a
temperature. Anything else is refused until the config decides.
"""

import re

import numpy as np

from firnline.core.errors import FirnlineError
from firnline.data.ingest.packing import Packing, as_stored
from firnline.data.ingest.series import Sought, is_named_as_sum
from firnline.data.ingest.variables import Group, Variable
from firnline.data.store.units import canonical

_SAMPLED_CELLS = 2**20
_MOST_CLASSES = 16
"""More values than this that no flag names are measurements."""
_NO_UNITS = (
    *("", "1", "none", "unitless", "dimensionless", "n/a", "na", "-"),
    *("flag", "flags", "class", "classes", "category", "code", "index", "bit field"),
)
_NO_DATA = re.compile("miss|fill|invalid|no_?data|land|coast|cloud|mask|unknown|undefined")
_OFTEN_ZERO = re.compile(
    r"precip|rain|prcp|snow|runoff|flow|discharge|frac|cover|mask|radiation|flux|count|\bpr\b"
)
_NEVER_ZERO = tuple(map(canonical, ("K", "Pa", "hPa")))
_HDF4_MARKS = ("calibrated_nt", "scale_factor_err", "add_offset_err")
_KELVINS = (100, 400)


def packing_of(data: Variable, scope: Group, wanted: Sought) -> Packing:
    packing = _scaled(data, scope, wanted)
    fills = _flags(data, packing) if "flag_values" in data.attrs else []
    if data.zero_fill and _zero_is_no_data(data, packing, wanted):
        fills.append(0)
    packing = packing._replace(fills=(*packing.fills, *fills))
    if data.name in (wanted.config.ignore_valid_range or ()):
        packing = packing._replace(valid=None)
    codes = wanted.codes(data.name)
    return packing.with_codes(codes, data.dtype) if codes else packing


def _sample(data: Variable) -> np.ndarray:
    """Stored numbers from the start, the middle and the end of the first dimension."""
    if not data.shape:
        return data.raw(()).ravel()
    room, sizes = _SAMPLED_CELLS, list[int]()
    for size in reversed(data.shape):
        sizes.insert(0, max(1, min(size, room)))
        room //= size
    inner = [slice((n - k) // 2, (n + k) // 2) for n, k in zip(data.shape, sizes, strict=True)][1:]
    last = data.shape[0] - sizes[0]
    firsts = sorted({0, last // 2, last})
    return np.concatenate([data.raw((slice(n, n + sizes[0]), *inner)).ravel() for n in firsts])


def _flags(data: Variable, packing: Packing) -> list[float]:
    """Those that stand among measurements. In a map of classes, the flags are the data."""
    said = data.attrs["flag_values"]
    numbers = re.findall(r"-?\d+\.?\d*", said) if isinstance(said, str) else np.ravel(said)
    flags = [as_stored(float(n), data.dtype, packing.other_sign) for n in numbers]
    if "flag_masks" in data.attrs or data.text("standard_name").endswith("flag"):
        return []
    outside = []
    if packing.valid and not packing.valid_is_physical:
        outside = [flag for flag in flags if not packing.valid[0] <= flag <= packing.valid[1]]
    has_units = data.text("units").lower() not in _NO_UNITS
    # Classes may have units such as `okta`. They count from the start, and codes do not.
    are_counted = sum(0 <= flag <= 20 for flag in flags) > 1
    if packing.scale == 1 and (are_counted or not has_units):
        unflagged = packing._replace(fills=(*packing.fills, *flags)).decode(_sample(data))
        if has_units:
            are_classes = bool(np.isnan(unflagged).all())
        else:
            are_classes = bool(outside) or len(np.unique(unflagged)) <= _MOST_CLASSES
        if are_classes:
            return outside
    # A flag such as `no_rain` only describes the measurement 0.
    meanings = dict(zip(flags, data.text("flag_meanings").lower().split(), strict=False))
    return [
        flag for flag in flags if flag or packing.offset or _NO_DATA.search(meanings.get(0, ""))
    ]


def _zero_is_no_data(data: Variable, packing: Packing, wanted: Sought) -> bool:
    name, units = data.name, data.text("units") or (wanted.config.units or {}).get(data.name, "")
    described = f"{name} {data.text('standard_name')} {data.text('long_name')}".lower()
    if said := (wanted.config.zero_fill or {}).get(name):
        return said == "missing"
    if 0 in packing.fills or 0 in wanted.codes(name):
        return True
    if not packing.offset and canonical(units) in _NEVER_ZERO:
        return True
    is_amount = is_named_as_sum(name, units) or _OFTEN_ZERO.search(described)
    # A variable that has another mark for "no data" does not use 0 for it.
    if packing.fills or (is_amount and not packing.offset):
        return False
    sample = _sample(data)
    zeros = np.count_nonzero(sample == 0)
    # Among rounded values, a true 0 is about as common as its neighbours are.
    sizes = np.abs(sample[sample != 0].astype(float))
    usual = np.count_nonzero(sizes == sizes.min(initial=np.inf))
    if zeros <= 2 * usual or np.isnan(sample).any():
        return False
    raise FirnlineError(
        f"{name} is often stored as 0, which is also its Zarr 2 fill_value. That is Zarr's "
        f"default, but may mark missing data. Say which, with `zero_fill: {{{name}: value}}` or "
        f"`zero_fill: {{{name}: missing}}`."
    )


def _scaled(data: Variable, scope: Group, wanted: Sought) -> Packing:
    """Files that came from HDF4 keep CF's names for a scale and offset that apply otherwise."""
    cf, said = data.packing, (wanted.config.packing or {}).get(data.name)
    marked = any(mark in data.attrs for mark in _HDF4_MARKS) or "HDFEOSVersion" in scope.attrs
    if not (said or (marked and cf.precision)):
        return cf
    hdf4 = cf._replace(offset=-cf.scale * cf.offset)
    scale = 1 / cf.scale
    divide = cf._replace(scale=scale, offset=-scale * cf.offset, precision=cf.precision * scale**2)
    if said:
        return {"cf": cf, "hdf4": hdf4, "divide": divide}[said]
    # HDF4's offset counts stored integers. MODIS's vegetation indices are divided by 10,000.
    if cf.scale < 100 and (not cf.offset or cf.offset % 1):
        return cf
    if canonical(data.text("units")) == canonical("K"):
        sample = _sample(data)
        fitting = [each for each in (cf, hdf4) if _gives_kelvins(each.decode(sample))]
        if len(fitting) == 1:
            return fitting[0]
    raise FirnlineError(
        f"{data.name} came from HDF4, where its scale_factor {cf.scale:g} and add_offset "
        f"{cf.offset:g} may apply in three ways. Look up its product's, and set "
        f"`packing: {{{data.name}: hdf4}}` for scale * (stored - offset), `cf` for scale * stored "
        "+ offset, or `divide` for (stored - offset) / scale."
    )


def _gives_kelvins(values: np.ndarray) -> bool:
    known = values[~np.isnan(values)]
    return bool(known.size and _KELVINS[0] < np.median(known) < _KELVINS[1])
