"""Synthetic rain on a small grid, and what a dataset holds of it."""

import numpy as np

from tests.data.ingest.archives import at_times

HOURS = "hours since 2020-06-01"


def showers(steps, cells=(3, 4), seed=0):
    random = np.random.default_rng(seed)
    return random.gamma(0.5, 2, (steps, *cells)) * (random.random((steps, *cells)) < 0.5)


def rain(hours, values, name="tp", **attrs):
    source = at_times(
        hours, HOURS, "standard", name=name, rows=values.shape[1], columns=values.shape[2]
    )
    source[name] = source[name].dims, values.astype("f4"), {"units": "mm", **attrs}
    return source


def stored(result):
    return result.open().fields.values[0, :, 0]
