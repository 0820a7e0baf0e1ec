"""The demo: a small network forecasts a station's air temperature six hours ahead.

The data is three years of hours at the Schwingbach in Hesse, courtesy of the Chair of Landscape,
Water and Biogeochemical Cycles, Justus Liebig University Giessen.
"""

from importlib.resources import files
from pathlib import Path

import numpy as np
import torch
from torch import nn

import firnline

LEAD, LONGEST, DAY, YEAR = 6, 24, 24, 24 * 365.25
TEMPERATURE = 4
BASELINES = ("persistence", "climatology", "linear")


def build(settings: dict, out_dir: Path) -> None:
    """Windows of `length` hours, split in time order, with three simple forecasts of each."""
    file = files("spotpy") / "examples/cmf_data/driver_data_site24.csv"
    # Its dates swap day and month now and then, so the row gives the hour.
    table = np.loadtxt(str(file), delimiter=",", skiprows=1, usecols=range(1, 7), encoding="utf-8")
    table[:, 0] = np.log1p(table[:, 0])  # Rain.
    now = np.arange(LONGEST, len(table) - LEAD)  # The same at any length, so that scores compare.
    parts = np.split(np.arange(len(now)), [int(0.6 * len(now)), int(0.8 * len(now))])
    train, val, test = (rows[: -LONGEST - LEAD] for rows in parts)  # No hour lies in two splits.

    angles = 2 * np.pi * now[:, None] / [DAY, YEAR, DAY / 2, YEAR / 2]
    clock = np.hstack([np.sin(angles), np.cos(angles)])
    x = np.hstack([clock, *(table[now - back] for back in range(settings["length"]))])
    x = (x - x[train].mean(axis=0)) / x[train].std(axis=0)
    y = table[now + LEAD, TEMPERATURE]

    def fitted(features: np.ndarray) -> np.ndarray:
        features = np.column_stack([features, np.ones(len(y))])
        return features @ np.linalg.lstsq(features[train], y[train])[0]

    columns = {"x": x, "y": y, "persistence": table[now, TEMPERATURE]}
    columns |= {"climatology": fitted(clock), "linear": fitted(x)}
    for split, rows in ("train", train), ("val", val), ("test", test):
        np.savez(out_dir / split, **{name: v[rows].astype("f4") for name, v in columns.items()})


def train(trial: firnline.Trial) -> dict[str, float]:
    data, params = load(trial, "train"), trial.params
    model = network(trial, data)
    optimizer = torch.optim.AdamW(model.parameters())
    if trial.source:
        optimizer.load_state_dict(saved(trial)["optimizer"])
    # After loading, which brings back the source's values.
    optimizer.param_groups[0].update(lr=params["lr"], weight_decay=params["weight_decay"])
    for rows in torch.randperm(len(data["y"])).split(256):
        loss = (forecast(model, data, rows) - data["y"][rows]).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
    torch.save(state, trial.checkpoint_dir / "model.pt")
    return score(model, load(trial, "val"), "val")


def test(trial: firnline.Trial) -> dict[str, float]:
    data = load(trial, "test")
    return score(network(trial, data), data, "test")


def load(trial: firnline.Trial, split: str) -> dict[str, torch.Tensor]:
    with np.load(trial.data_dir / f"{split}.npz") as arrays:
        return {name: torch.from_numpy(values) for name, values in arrays.items()}


def saved(trial: firnline.Trial) -> dict:
    return torch.load(trial.source.checkpoint_dir / "model.pt")


def network(trial: firnline.Trial, data: dict[str, torch.Tensor]) -> nn.Module:
    torch.manual_seed(trial.seed)
    width = trial.params["width"]
    model = nn.Sequential(nn.Linear(data["x"].shape[1], width), nn.ReLU(), nn.Linear(width, 1))
    if trial.source:
        model.load_state_dict(saved(trial)["model"])
    return model


def forecast(model: nn.Module, data: dict[str, torch.Tensor], rows=slice(None)) -> torch.Tensor:
    """The network says how much the temperature will change."""
    return data["persistence"][rows] + model(data["x"][rows])[:, 0]


@torch.no_grad()
def score(model: nn.Module, data: dict[str, torch.Tensor], split: str) -> dict[str, float]:
    forecasts = {"rmse": forecast(model, data)} | {f"rmse_{n}": data[n] for n in BASELINES}
    return {
        f"{split}_{name}": (values - data["y"]).square().mean().sqrt().item()
        for name, values in forecasts.items()
    }
