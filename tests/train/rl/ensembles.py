"""Small synthetic ensembles, put through the real ingest and windows jobs."""

import numpy as np
import xarray as xr

from firnline import open_windows
from tests import quick
from tests.campaigns import Campaign

DAYS = 120
GAP = range(50, 55)
SPLIT = {"by": "member", "train": ["m0", "m1"], "val": ["m2"], "test": ["m3"]}


def write_member(path, days, **fields):
    y, x = next(iter(fields.values())).shape[1:]
    coords = {
        "time": ("time", days, {"units": "days since 2001-01-01", "calendar": "noleap"}),
        "lat": ("lat", np.linspace(40, 44, y), {"units": "degrees_north"}),
        "lon": ("lon", np.linspace(-3, 2, x), {"units": "degrees_east"}),
    }
    variables = {k: (("time", "lat", "lon"), v.astype("f4", copy=False)) for k, v in fields.items()}
    path.parent.mkdir(exist_ok=True)
    xr.Dataset(variables, coords, {"synthetic": "true"}).to_netcdf(path)


def small_ensemble(folder):
    """Four members. `stamp` is 1000 * member + day, m1 has a gap, and one cell is masked."""
    campaign = Campaign.create(folder)
    for member in range(4):
        days = np.array([day for day in range(DAYS) if member != 1 or day not in GAP])
        random = np.random.default_rng(member)
        rain = random.gamma(0.5, 4, (len(days), 1, 1)) * random.uniform(0.5, 1.5, (len(days), 5, 6))
        rain[:, 0, 0] = np.nan
        stamp = np.broadcast_to(1000 * member + days[:, None, None], rain.shape)
        write_member(folder / f"data/m{member}.nc", days, pr=rain, stamp=stamp)
    campaign.configure(sections())
    campaign.run_here()
    return campaign


def rain_windows(campaign):
    """Without `stamp`, which in held-out members lies far outside what an agent has seen."""
    rain = {"dataset": "d", "length": 2, "inputs": ["pr"], "split": SPLIT}
    return open_windows(quick.finish(campaign, sections() | {"windows": {"rain": rain}})[-1])


def sections():
    dataset = {"files": "data/{member}.nc", "variables": ["pr", "stamp"], "synthetic": True}
    return {
        "datasets": {"d": dataset},
        "windows": {"w": {"dataset": "d", "length": [2, 3], "lead": [1, 4], "split": SPLIT}},
    }
