"""Forecast the target fields from a window of past steps, with a small convolutional network.

Copy this file as train.py to start a trainer of your own: it uses only the public API.

The network sees three summaries of the window, so its weights fit every window length and a sweep
can change the length in mid-run. It predicts a correction to a simple forecast: the climatology,
plus the window's anomaly from it.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import nn

from firnline import FirnlineError, Trial

DEFAULTS = {"lr": 1e-3, "width": 16, "epochs": 2, "batch_size": 32, "weight_decay": 0.0}
BASELINES = ("persistence", "climatology", "window_mean")


def train(trial: Trial) -> dict[str, float]:
    """Train one generation, and score it on the validation split."""
    params, data = read_params(trial), trial.data
    torch.manual_seed(trial.seed)
    model = Forecaster(data, params["width"]).to(trial.device)
    optimizer = torch.optim.AdamW(model.parameters())
    if trial.source:
        optimizer.load_state_dict(load(model, trial)["optimizer"])
    # After loading, which brings back the source's values.
    optimizer.param_groups[0].update(lr=params["lr"], weight_decay=params["weight_decay"])

    weights = torch.as_tensor(data.weights, device=trial.device)
    for _ in range(params["epochs"]):
        for pointers in data.train.pointer_batches(params["batch_size"]):
            batch = Batch(data, pointers, trial.device)
            error = (model(batch) - batch.truth.nan_to_num()) / model.scale
            counted = weights * batch.truth.isfinite()
            loss = (counted * error**2).sum() / counted.sum().clamp(min=1e-12)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "fits": model.fits}
    torch.save(state, trial.checkpoint_dir / "model.pt")
    return score(model, trial, "val")[0]


def evaluate(trial: Trial) -> dict[str, float]:
    """Score the winner on the test split, and save maps of it for the report."""
    model = Forecaster(trial.data, read_params(trial)["width"]).to(trial.device)
    load(model, trial)
    metrics, maps = score(model, trial, "test")
    np.savez(trial.checkpoint_dir / "maps.npz", **maps)
    return metrics


def read_params(trial: Trial) -> dict[str, Any]:
    if trial.data is None:
        raise FirnlineError("The forecast trainer needs `windows:` over a dataset.")
    if unknown := sorted(trial.params.keys() - DEFAULTS.keys()):
        raise FirnlineError(f"There is no param '{unknown[0]}'. Use: {', '.join(DEFAULTS)}.")
    params = DEFAULTS | trial.params
    for name, value in params.items():
        whole = isinstance(DEFAULTS[name], int)
        if not isinstance(value, int | float) or value < whole or (whole and value % 1):
            kind = "a whole number from 1 up" if whole else "a number from 0 up"
            raise FirnlineError(f"The param {name} must be {kind}, not {value!r}.")
    return {name: type(DEFAULTS[name])(value) for name, value in params.items()}


def load(model: "Forecaster", trial: Trial) -> dict[str, Any]:
    assert trial.source
    state = torch.load(trial.source.checkpoint_dir / "model.pt", map_location=trial.device)
    for name, value in model.fits.items():
        if state["fits"][name] != value:
            raise FirnlineError(
                f"The checkpoint has {name} {state['fits'][name]} and this trial {value}. Keep it "
                "with the weights: `mutate: false` on the param, or `variant: inherit`."
            )
    model.load_state_dict(state["model"])
    return dict(state)


class Batch:
    """Windows as tensors. Only `inputs` is transformed; the rest is in physical units."""

    def __init__(self, data: Any, pointers: np.ndarray, device: str) -> None:
        def tensor(values: np.ndarray) -> torch.Tensor:
            return torch.as_tensor(values, device=device)

        steps = pointers[:, None] + np.arange(1 - data.length, 1)
        self.inputs = tensor(data.gather(pointers))  # (batch, length, input, y, x)
        self.past = tensor(data.frames(steps, data.targets))  # (batch, length, target, y, x)
        self.anomalies = self.past - tensor(data.climatology(steps, data.targets))
        self.truth = tensor(data.frames(pointers + data.lead, data.targets))
        self.climatology = tensor(data.climatology(pointers + data.lead, data.targets))

    def baselines(self) -> Iterator[torch.Tensor]:
        """In the order of BASELINES. Where the past is masked they fall back on climatology."""
        for forecast in (self.past[:, -1], self.climatology, self.past.nanmean(1)):
            yield torch.where(forecast.isnan(), self.climatology, forecast)


class Forecaster(nn.Module):
    scale: torch.Tensor
    seen: torch.Tensor

    def __init__(self, data: Any, width: int) -> None:
        super().__init__()
        self.fits = {"width": width, "inputs": data.inputs, "targets": data.targets}

        def per_target(values: list[float]) -> torch.Tensor:
            return torch.tensor(values, dtype=torch.float32)[:, None, None]

        self.register_buffer("scale", per_target([data.std[name] for name in data.targets]))
        # A target that is not among the inputs must be forecast without its own past.
        self.register_buffer("seen", per_target([name in data.inputs for name in data.targets]))
        self.mean_share = nn.Parameter(torch.ones_like(self.scale))
        self.last_share = nn.Parameter(torch.zeros_like(self.scale))
        size = 1 if data.grid == "points" else 3  # Stations next in a list are not neighbours.
        head = nn.Conv2d(width, len(data.targets), 1)
        for weights in head.parameters():
            nn.init.zeros_(weights)  # Training starts from the simple forecast.
        self.network = nn.Sequential(
            nn.Conv2d(3 * len(data.inputs), width, size, padding="same"), nn.ReLU(), head
        )

    def forward(self, batch: Batch) -> torch.Tensor:
        """(batch, target, y, x) in physical units."""
        inputs, anomalies = batch.inputs, batch.anomalies
        mean = inputs.nanmean(1)
        recent = inputs[:, inputs.shape[1] // 2 :].nanmean(1)
        summaries = torch.cat([mean, recent - mean, inputs[:, -1] - mean], dim=1)
        lasting = anomalies.nanmean(1).nan_to_num()
        latest = (anomalies[:, -1] - lasting).nan_to_num()
        simple = self.seen * (self.mean_share * lasting + self.last_share * latest)
        return batch.climatology + simple + self.scale * self.network(summaries.nan_to_num())


@torch.no_grad()
def score(model: Forecaster, trial: Trial, split: str) -> tuple[dict[str, float], dict[str, Any]]:
    """Area-weighted RMSE and ACC over all windows and unmasked cells of a split, and maps."""
    data = trial.data
    # Sums over windows, each (target, y, x).
    sums: dict[str, Any] = dict.fromkeys(("count", "model", *BASELINES, "ff", "fo"), 0.0)
    for pointers in getattr(data, split).pointer_batches(read_params(trial)["batch_size"]):
        batch = Batch(data, pointers, trial.device)
        forecast, truth = model(batch), batch.truth.double()
        f, o = forecast.double() - batch.climatology, truth - batch.climatology
        terms = {"count": torch.ones_like(truth), "ff": f * f, "fo": f * o}
        for name, guess in zip(("model", *BASELINES), (forecast, *batch.baselines()), strict=True):
            terms[name] = (guess - truth) ** 2
        for name, term in terms.items():
            sums[name] += torch.where(truth.isnan(), 0, term).sum(0).cpu().numpy()

    totals = {name: (cells * data.weights).sum(axis=(1, 2)) for name, cells in sums.items()}
    if not totals["count"].all():
        name = data.targets[totals["count"].argmin()]
        raise FirnlineError(f"{name} is masked throughout the {split} split. Change `split`.")
    means = {name: total / totals["count"] for name, total in totals.items()}
    # The squared error of the climatology is the mean of o * o.
    acc = means["fo"] / np.maximum(np.sqrt(means["ff"] * means["climatology"]), 1e-300)
    # Kelvins and millimetres cannot be added, so mixed targets count in standard deviations.
    mixed = len({data.units[name] or name for name in data.targets}) > 1
    scale = np.array([data.std[name] if mixed else 1 for name in data.targets])
    metrics = {}
    for name in ("model", *BASELINES):
        ending = "" if name == "model" else f"_{name}"
        metrics[f"{split}_rmse{ending}"] = np.sqrt(np.mean(means[name] / scale**2))
        for target, squared in zip(data.targets, means[name], strict=True):
            if len(data.targets) > 1:
                metrics[f"{split}_{target}_rmse{ending}"] = np.sqrt(squared)
    metrics[f"{split}_acc"] = acc.mean()

    counts = np.where(sums["count"] > 0, sums["count"], np.nan)
    maps = {
        "format": 1,
        "lat": data.lat,  # (y, x), like lon
        "lon": data.lon,
        "channels": data.targets,
        "units": [data.units[name] for name in data.targets],
        "date": data.dates(pointers[-1:] + data.lead)[0].isoformat(),
        "forecast": torch.where(truth.isnan(), torch.nan, forecast)[-1].cpu().numpy(),
        "truth": batch.truth[-1].cpu().numpy(),  # (target, y, x), like forecast and rmse
        "rmse": np.sqrt(sums["model"] / counts),
    }
    return {name: float(value) for name, value in metrics.items()}, maps
