"""The demo: a small network forecasts a station's air temperature six hours ahead.

The data is three years of hours at the Schwingbach in Hesse, courtesy of the Chair of Landscape,
Water and Biogeochemical Cycles, Justus Liebig University Giessen.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import nn

import firnline

BASELINES = ("persistence", "climatology", "linear")
_examples = {}


def mend_dates(station):
    """The file swaps day and month wherever the day could be a month."""
    written = station.indexes["time"]
    dates = [d.replace(month=d.day, day=d.month) if d.day <= 12 else d for d in written]
    return station.load().assign_coords(time=dates).sortby("time")


def train(trial: firnline.Trial) -> dict[str, float]:
    data, params = examples(trial.data, "train"), trial.params
    model = network(trial)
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
        trial.log(train_mse=loss)
    state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
    torch.save(state, trial.checkpoint_dir / "model.pt")
    return score(model, examples(trial.data, "val"), "val")


def test(trial: firnline.Trial) -> dict[str, float]:
    return score(network(trial), examples(trial.data, "test"), "test")


def load(trial: firnline.Trial) -> Callable[[np.ndarray], torch.Tensor]:
    """The predictor: from pointers to forecasts, in degrees."""
    model = network(trial)

    def predict(pointers: np.ndarray) -> torch.Tensor:
        return forecast(model, inputs(trial.data, pointers)).reshape(-1, 1, 1, 1)

    predict.physical = True
    return predict


def inputs(windows: firnline.Windows, pointers: np.ndarray) -> dict[str, torch.Tensor]:
    """What the network sees, `x`, and the last temperature."""
    clock = windows.forcings(pointers)[:, -1]  # Sines and cosines, at the target's time.
    sines, cosines = clock[:, ::2], clock[:, 1::2]
    twice_as_fast = [2 * sines * cosines, cosines**2 - sines**2]
    x = np.hstack([clock, *twice_as_fast, windows.gather(pointers).reshape(len(pointers), -1)])
    last = windows.frames(pointers, windows.targets).ravel()
    return {"x": torch.tensor(x), "persistence": torch.tensor(last)}


def examples(windows: firnline.Windows, split: str) -> dict[str, torch.Tensor]:
    """A whole split, with the truth `y` and three simple forecasts. A process makes it once."""
    if (windows.identity, split) not in _examples:
        pointers = getattr(windows, split).pointers
        data = inputs(windows, pointers)
        data["y"] = torch.tensor(windows.truth(pointers).ravel())
        data["climatology"] = torch.tensor(windows.target_climatology(pointers).ravel())
        known = data if split == "train" else examples(windows, "train")
        weights = np.linalg.lstsq(with_ones(known["x"]), known["y"].numpy())[0]
        data["linear"] = torch.tensor(with_ones(data["x"]) @ weights)
        _examples[windows.identity, split] = data
    return _examples[windows.identity, split]


def with_ones(x: torch.Tensor) -> np.ndarray:
    return np.column_stack([x.numpy(), np.ones(len(x))])


def saved(trial: firnline.Trial) -> dict:
    return torch.load(trial.source.checkpoint_dir / "model.pt")


def network(trial: firnline.Trial) -> nn.Module:
    torch.manual_seed(trial.seed)
    features = inputs(trial.data, trial.data.val.pointers[:1])["x"].shape[1]
    width = trial.params["width"]
    model = nn.Sequential(nn.Linear(features, width), nn.ReLU(), nn.Linear(width, 1))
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
