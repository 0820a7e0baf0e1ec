"""Synthetic weather with holes, and a model whose weights are a gain and an offset."""

import numpy as np
import pandas as pd
import xarray as xr

from tests.quick import finish

MODEL = """
    import json, os
    import numpy as np

    def train(trial):
        weights = [trial.params["gain"], np.random.default_rng(trial.seed).normal()]
        if trial.source:  # A trial that takes another's weights leaves them as they are.
            earlier = read(trial)
            weights = weights if trial.source.trial_id == trial.id else earlier
        (trial.checkpoint_dir / "weights").write_text(json.dumps(weights))
        return {"loss": abs(weights[0] - 0.7) + abs(weights[1]) / 10}

    def read(trial):
        return json.loads((trial.source.checkpoint_dir / "weights").read_text())

    def load(trial):
        global gain, offset
        (gain, offset), data = read(trial), trial.data
        with open(os.environ["LOADS"], "a") as loads:
            print(trial.source.checkpoint_id, file=loads)

        def predict(pointers):
            forecast = gain * np.nan_to_num(data.gather(pointers)).mean(axis=1) + offset
            return np.stack([forecast] * data.horizon, axis=1) if data.horizon else forecast

        return predict
"""
SWEEP = {"windows": "w", "trainer": "model.py:train", "metric": "loss", "mode": "min"}
POPULATION = SWEEP | {
    "scheduler": "random",
    "population": 5,
    "generations": 2,
    "params": {"gain": {"uniform": [0, 1]}},
}
LATITUDES = [-60.0, 0.0, 60.0]
STATIONS = ["007", "=1+1", 'a,"b"']


def weather(stations=False, days=200, seed=0):
    """Days 170 to 172 are absent, some values are missing, and on a grid one cell always is."""
    rng = np.random.default_rng(seed)
    dates = pd.date_range("2001", periods=days)
    if stations:
        dims, shape = ("time", "station"), (days, 3)
        places = {"station": STATIONS, "lat": ("station", LATITUDES), "lon": ("station", [5, 9, 7])}
    else:
        dims, shape = ("time", "lat", "lon"), (days, 3, 2)
        places = {"lat": LATITUDES, "lon": [0.0, 30.0]}
    values = 280 + rng.normal(size=shape).cumsum(axis=0) / 3 + rng.normal(size=shape)
    values[rng.random(shape) < 0.04] = np.nan
    if not stations:
        values[:, 0, 0] = np.nan
    made = xr.Dataset(
        {"tas": (dims, values.astype("f4"), {"units": "K"})}, {"time": dates} | places
    )
    made.lat.attrs["units"], made.lon.attrs["units"] = "degrees_north", "degrees_east"
    return made.drop_isel(time=[170, 171, 172])


def configure(campaign, sweep=POPULATION, windows=None, others=None, on=None, **settings):
    """Predictions from the campaign's weather.nc. `on` names their windows."""
    campaign.write("model.py", MODEL)
    settings |= {"windows": on} if on else {}
    config = {
        "datasets": {"d": {"files": "weather.nc", "variables": "tas", "synthetic": True}},
        "windows": {"w": {"dataset": "d", "length": [2, 3]} | (windows or {})} | (others or {}),
        "sweeps": {"s": sweep},
        "predictions": {"p": {"model": "s", "predictor": "model.py:load"} | settings},
    }
    campaign.configure(config)


def predict(campaign, *arguments, status=0, **settings):
    """Their folder."""
    configure(campaign, *arguments, **settings)
    return finish(campaign, status=status)[-1]


def forecasts_in(folder):
    return xr.open_zarr(folder / "predictions.zarr").tas.load()


def scores_in(folder):
    texts = dict.fromkeys(["lead", "station"], str)
    numbers = {name: [""] for name in ("value", "low", "high")}
    return pd.read_csv(folder / "scores.csv", dtype=texts, keep_default_na=False, na_values=numbers)
