"""Forecast the target fields from a window of past steps, with a small convolutional network.

Copy this file as train.py to start a trainer of your own: it uses only the public API.

The network predicts a correction to a simple forecast: the climatology, plus the window's anomaly
from it. It sees three summaries of the window, so its weights fit every window length and a sweep
can change the length in mid-run. For stations, and for targets in another dataset, it also sees
each step, with weights that are counted back from the last.
"""

import time
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import nn

from firnline import FirnlineError, Trial, Windows

DEFAULTS = {"lr": 1e-3, "width": 16, "epochs": 2, "batch_size": 32, "weight_decay": 0.0}
BASELINES = ("persistence", "climatology", "window_mean", "linear")
LINEAR_VALUES = 4_000_000
"""The most numbers that the linear baseline is fitted on. Beyond it, a sample is drawn."""


def train(trial: Trial) -> dict[str, float]:
    """Train one generation, and score it on the validation split."""
    params, data = read_params(trial), trial.data
    torch.manual_seed(trial.seed)
    torch.backends.cudnn.deterministic = True  # So that a call repeats on a GPU too.
    model = Forecaster(data, params["width"]).to(trial.device)
    optimizer = torch.optim.AdamW(model.parameters())
    if trial.source and (moments := restore(model, trial)):
        optimizer.load_state_dict(moments)
    # After loading, which brings back the source's values.
    optimizer.param_groups[0].update(lr=params["lr"], weight_decay=params["weight_decay"])

    weights = torch.as_tensor(data.target.weights, device=trial.device)
    losses, logged_at = [], time.monotonic()
    for _ in range(params["epochs"]):
        for pointers in data.train.pointer_batches(params["batch_size"]):
            batch, truth = (
                Batch(data, pointers, trial.device),
                read_truth(data, pointers, trial.device),
            )
            error = (model(batch) - model.warp(truth).nan_to_num()) / model.scale
            counted = weights * truth.isfinite()
            loss = (counted * error**2).sum() / counted.sum().clamp(min=1e-12)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.detach())
            if time.monotonic() > logged_at + 1:  # To read a loss is to wait for the GPU.
                log_losses(trial, losses)
                losses, logged_at = [], time.monotonic()
    log_losses(trial, losses)

    state: dict[str, Any] = {
        "model": model.state_dict(),
        "optimizer": optimizer.state_dict(),
        "fits": model.fits,
    }
    state |= {"logged": model.logged} if model.logged else {}
    torch.save(state, trial.checkpoint_dir / "model.pt")
    return score(model, trial, "val")[0]


def evaluate(trial: Trial) -> dict[str, float]:
    """Score the winner on the test split, and save maps of it for the report."""
    metrics, maps = score(winner(trial), trial, "test")
    np.savez(trial.checkpoint_dir / "maps.npz", **maps)
    return metrics


def load(trial: Trial) -> Callable[[np.ndarray], np.ndarray]:
    """The predictor: from pointers to forecasts. NaN where a transform hides a cell throughout."""
    model, data = winner(trial), trial.data
    hidden = np.zeros((len(data.targets), *data.target.lat.shape), bool)
    if ":" in data.variant["transform"]:
        hidden, known = ~hidden, hidden
        for pointers in data.val.pointer_batches(32):
            hidden &= np.isnan(data.gather_targets(pointers)).reshape(-1, *hidden.shape).all(0)
            known |= ~np.isnan(data.truth(pointers)).reshape(-1, *hidden.shape).all(0)
        hidden &= known

    @torch.no_grad()
    def predict(pointers: np.ndarray) -> np.ndarray:
        forecast = model.physical(Batch(data, pointers, trial.device)).cpu().numpy()
        forecast[:, :, hidden] = np.nan
        return forecast if data.horizon else forecast[:, 0]

    predict.physical = True  # type: ignore[attr-defined]
    return predict


def log_losses(trial: Trial, losses: list[torch.Tensor]) -> None:
    for loss in torch.stack(losses).tolist() if losses else ():
        trial.log(train_loss=loss)


def to_device(values: np.ndarray, device: str) -> torch.Tensor:
    """Without waiting for the GPU, which can then work while the next batch is read."""
    return torch.as_tensor(values).to(device, non_blocking=True)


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


def winner(trial: Trial) -> "Forecaster":
    model = Forecaster(trial.data, read_params(trial)["width"]).to(trial.device)
    restore(model, trial)
    return model


def restore(model: "Forecaster", trial: Trial) -> dict[str, Any] | None:
    """Load the source's weights. Returns the optimizer's state, if that fits too."""
    assert trial.source
    state = torch.load(trial.source.checkpoint_dir / "model.pt", map_location=trial.device)
    for name in {*model.fits, *state["fits"]}:
        if state["fits"].get(name) != model.fits.get(name):
            raise FirnlineError(
                f"The checkpoint has {name} {state['fits'].get(name)} and this trial "
                f"{model.fits.get(name)}. Keep it with the weights: `mutate: false` on the param, "
                "or the same setting in both windows."
            )
    saved, own = state["model"], model.state_dict()
    is_alike = {k: v.shape for k, v in saved.items()} == {k: v.shape for k, v in own.items()}
    if "by_step" in own and "by_step" in saved:
        shared = min(len(own["by_step"]), len(saved["by_step"]))
        own["by_step"][:shared] = saved["by_step"][:shared]
    # These follow from the windows at hand.
    kept = {"by_step", "seen"} | ({"scale"} if state.get("logged", []) != model.logged else set())
    model.load_state_dict(own | {k: v for k, v in saved.items() if k not in kept})
    return state["optimizer"] if is_alike else None


def seen_targets(data: Windows) -> list[bool]:
    """A target that is not among the inputs must be forecast without its own past."""
    return [data.target is data and name in data.inputs for name in data.targets]


def read_truth(data: Windows, pointers: np.ndarray, device: str) -> torch.Tensor:
    """(batch, lead, target, y, x) in physical units. A cell that a transform masks stays masked."""
    truth = data.truth(pointers)
    if ":" in data.variant["transform"]:
        truth = np.where(np.isnan(data.gather_targets(pointers)), np.nan, truth)
    return to_device(truth if data.horizon else truth[:, None], device)


@lru_cache(maxsize=4)
def neighbours(data: Windows) -> tuple[np.ndarray, np.ndarray]:
    """For each cell of the targets' grid: its nearest cells of the inputs', and their shares."""

    def places(fields: Any) -> np.ndarray:
        lat, lon = np.radians(fields.lat).ravel(), np.radians(fields.lon).ravel()
        return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], 1)

    ours, theirs = places(data), places(data.target)
    if np.isnan(ours).any() or np.isnan(theirs).any():  # Without positions, take the area's mean.
        cells = np.broadcast_to(np.arange(len(ours)), (len(theirs), len(ours)))
        return cells, np.broadcast_to(data.weights.ravel(), cells.shape)
    distances, cells = KDTree(ours).query(theirs, range(1, min(4, len(ours)) + 1))
    return cells, (1 / (distances + 1e-9) ** 2).astype(np.float32)


class Batch:
    """Windows as tensors on the targets' grid. Only `inputs` and `forcings` are transformed."""

    def __init__(self, data: Windows, pointers: np.ndarray, device: str) -> None:
        tensor = partial(to_device, device=device)
        steps, inputs = pointers[:, None] + np.arange(1 - data.length, 1), data.gather(pointers)
        climatology = tensor(data.target_climatology(pointers))
        self.climatology = climatology if data.horizon else climatology[:, None]
        self.forcings = tensor(data.forcings(pointers))  # (batch, step, forcing)
        if data.target is data:
            self.past = tensor(data.frames(steps, data.targets))  # (batch, length, target, y, x)
            self.past_climatology = tensor(data.climatology(steps, data.targets))
            if ":" in data.variant["transform"] and all(seen_targets(data)):
                masked = np.isnan(inputs[:, :, [data.inputs.index(n) for n in data.targets]])
                self.past[tensor(masked)] = torch.nan
        else:
            self.past = self.past_climatology = self.climatology[:, :1]
            if moving := [name for name in data.inputs if name in data.channels]:
                scale = np.array([data.std[name] for name in moving], np.float32)[:, None, None]
                anomalies = (data.frames(steps, moving) - data.climatology(steps, moving)) / scale
                anomalies[np.isnan(inputs[:, :, [data.inputs.index(n) for n in moving]])] = np.nan
                inputs = np.concatenate([inputs, anomalies], axis=2)
            cells, shares = neighbours(data)
            near = inputs.reshape(*inputs.shape[:3], -1)[..., cells]
            shares = shares * ~np.isnan(near)
            inputs = (np.nan_to_num(near) * shares).sum(-1) / np.maximum(shares.sum(-1), 1e-30)
            inputs = inputs.reshape(*inputs.shape[:3], *data.target.lat.shape)
        self.inputs = tensor(inputs)  # (batch, length, input, y, x)

    def forcing_maps(self, leads: int) -> torch.Tensor:
        """Those of the target steps, and the first of those less the last input's."""
        last_input = self.forcings[:, self.inputs.shape[1] - 1]
        ahead = self.forcings[:, -leads:]
        flat = torch.cat([ahead.flatten(1), ahead[:, 0] - last_input], dim=1)
        return flat[:, :, None, None].expand(-1, -1, *self.inputs.shape[3:])


class Forecaster(nn.Module):
    scale: torch.Tensor
    seen: torch.Tensor
    centre: torch.Tensor

    def __init__(self, data: Windows, width: int) -> None:
        super().__init__()
        self.fits: dict[str, Any] = {"width": width, "inputs": data.inputs, "targets": data.targets}
        more = {
            "horizon": data.horizon,
            "forcings": data.forcing_names,
            "per_station": data.per_station,
        }
        self.fits |= {name: value for name, value in more.items() if value}
        self.leads, target, transform = data.horizon or 1, data.target, data.variant["transform"]

        def per_target(values: list[Any]) -> torch.Tensor:
            return torch.tensor(values, dtype=torch.float32)[:, None, None]

        by_name = (
            transform if isinstance(transform, dict) else dict.fromkeys(data.targets, transform)
        )
        self.logged = [
            n
            for n, name in enumerate(data.targets)
            if by_name.get(name, "").split("+")[0] == "log1p"
        ]
        mean, std = (
            per_target([own[n] for n in data.targets]) for own in (target.mean, target.std)
        )
        std[self.logged] = (self.warp(mean + std) - self.warp(mean))[self.logged]
        self.register_buffer("scale", std)
        self.register_buffer("seen", per_target(seen_targets(data)))
        outputs = self.leads * len(data.targets)
        self.mean_share = nn.Parameter(torch.ones(outputs, 1, 1))
        # From one day to the next, a gauge's last value says more than its window's mean.
        persists = target.grid == "points" and data.step.total_seconds() <= 86_400
        self.last_share = nn.Parameter(torch.full((outputs, 1, 1), float(persists)))
        inputs = len(data.inputs) + (target is not data) * len({*data.inputs} & {*data.channels})
        features = 3 * inputs + (self.leads + 1) * len(data.forcing_names)
        size = 1 if target.grid == "points" else 3  # Stations next in a list are not neighbours.
        head = nn.Conv2d(width, outputs, 1)
        for weights in head.parameters():
            nn.init.zeros_(weights)  # Training starts from the simple forecast.
        self.network = nn.Sequential(
            nn.Conv2d(features, width, size, padding="same"), nn.ReLU(), head
        )
        self.by_step = self.climatology_share = None
        if data.per_station:  # A short record gives a noisy climatology, which it may tone down.
            self.climatology_share = nn.Parameter(torch.zeros(outputs, 1, 1))
            self.register_buffer("centre", self.warp(mean), persistent=False)
        if target.grid == "points" or target is not data:
            self.by_step = nn.Parameter(torch.zeros(data.length, inputs, width + outputs))

    def warp(
        self, values: torch.Tensor, function: Any = lambda x: x.clamp(min=0).log1p()
    ) -> torch.Tensor:
        """(..., target, y, x), with the targets whose transform is log1p in that scale."""
        if not self.logged:
            return values
        warped = values.clone()
        warped[..., self.logged, :, :] = function(values[..., self.logged, :, :])
        return warped

    def forward(self, batch: Batch) -> torch.Tensor:
        """(batch, lead, target, y, x), in the scale of `warp`."""
        inputs, anomalies = batch.inputs, self.warp(batch.past) - self.warp(batch.past_climatology)
        mean = inputs.nanmean(1)
        recent = inputs[:, inputs.shape[1] // 2 :].nanmean(1)
        features = [mean, recent - mean, inputs[:, -1] - mean, batch.forcing_maps(self.leads)]
        first, activation, head = self.network
        hidden = first(torch.cat(features, dim=1).nan_to_num())
        if self.by_step is None:
            learnt = head(activation(hidden))
        else:
            steps = torch.einsum("bliyx,lio->boyx", inputs.flip(1).nan_to_num(), self.by_step)
            width = hidden.shape[1]
            learnt = head(activation(hidden + steps[:, :width])) + steps[:, width:]
        lasting = anomalies.nanmean(1, keepdim=True).nan_to_num()
        latest = (anomalies[:, -1:] - lasting).nan_to_num()
        shares = [
            share.unflatten(0, (self.leads, -1)) for share in (self.mean_share, self.last_share)
        ]
        simple = self.seen * (shares[0] * lasting + shares[1] * latest)
        usual = self.warp(batch.climatology)
        if self.climatology_share is not None:
            share = self.climatology_share.unflatten(0, (self.leads, -1))
            usual = usual + share * (usual - self.centre)
        return usual + simple + self.scale * learnt.unflatten(1, (self.leads, -1))

    def physical(self, batch: Batch) -> torch.Tensor:
        return self.warp(self(batch), lambda x: x.clamp(min=0).expm1())


class Linear:
    """Ridge regression of each cell's anomaly on its own window. All cells share the weights."""

    def __init__(self, data: Windows) -> None:
        self._leads, self._seen = data.horizon or 1, seen_targets(data)
        rng, cells = np.random.default_rng(0), data.target.lat.size
        columns = self._rows(Batch(data, data.train.pointers[:1], "cpu")).shape[2]
        pointers = rng.permutation(np.asarray(data.train.pointers))[
            : max(LINEAR_VALUES // (columns * min(cells, 16)), 1)
        ]
        each = int(np.clip(LINEAR_VALUES // (columns * len(pointers)), 1, cells))
        xs, ys = [], []
        for part in np.array_split(
            pointers, -(-len(pointers) // int(np.clip(100_000 // cells, 1, 1024)))
        ):
            batch, chosen = Batch(data, part, "cpu"), rng.permutation(cells)[:each]
            xs.append(self._rows(batch)[:, chosen].flatten(0, 1))
            anomalies = read_truth(data, part, "cpu") - batch.climatology
            ys.append(anomalies.flatten(1, 2).flatten(2)[:, :, chosen].mT.flatten(0, 1))
        x, y = torch.cat(xs).double(), torch.cat(ys).double()
        self._mean, self._std = (
            x.nanmean(0).nan_to_num(),
            (x - x.nanmean(0)).square().nanmean(0).sqrt().nan_to_num(),
        )
        self._std[self._std <= 1e-6 * self._mean.abs()] = torch.inf
        x, solutions = self._scaled(x), []
        whole = x.T @ x
        for column in y.T:
            masked = x[column.isnan()]
            gram = whole - masked.T @ masked + torch.eye(len(whole))
            solutions.append(torch.linalg.solve(gram, x.T @ column.nan_to_num()))
        self._weights = torch.stack(solutions, dim=1)

    def __call__(self, batch: Batch) -> torch.Tensor:
        anomalies = (self._scaled(self._rows(batch).cpu()) @ self._weights).mT
        return batch.climatology + anomalies.reshape(batch.climatology.shape).to(
            batch.inputs.device
        )

    def _rows(self, batch: Batch) -> torch.Tensor:
        """(batch, cell, feature)"""
        parts = [batch.inputs, batch.climatology, batch.past_climatology[:, :, self._seen]]
        maps = [part.flatten(1, 2) for part in parts] + [batch.forcing_maps(self._leads)]
        return torch.cat(maps, dim=1).flatten(2).mT

    def _scaled(self, rows: torch.Tensor) -> torch.Tensor:
        return nn.functional.pad(((rows - self._mean) / self._std).nan_to_num(), (0, 1), value=1)


_fitted: dict[str, Linear] = {}


def baselines(data: Windows, batch: Batch) -> dict[str, torch.Tensor]:
    """Those that use the targets' past are left out where the model may not use it."""
    if data.identity not in _fitted:  # Once in each process: it depends on the windows alone.
        _fitted[data.identity] = Linear(data)
    guesses = {"climatology": batch.climatology, "linear": _fitted[data.identity](batch)}
    if all(seen_targets(data)):
        past = {"persistence": batch.past[:, -1:], "window_mean": batch.past.nanmean(1, True)}
        guesses |= {name: torch.where(v.isnan(), batch.climatology, v) for name, v in past.items()}
    return {name: guesses[name] for name in BASELINES if name in guesses}


@torch.no_grad()
def score(model: Forecaster, trial: Trial, split: str) -> tuple[dict[str, float], dict[str, Any]]:
    """Area-weighted RMSE and ACC over all windows and unmasked cells of a split, and maps."""
    data, target = trial.data, trial.data.target
    sums: dict[str, Any] = {}  # Over windows, each (lead, target, y, x).
    for pointers in getattr(data, split).pointer_batches(read_params(trial)["batch_size"]):
        batch, truth = (
            Batch(data, pointers, trial.device),
            read_truth(data, pointers, trial.device).double(),
        )
        guesses = {"model": model.physical(batch), **baselines(data, batch)}
        f, o = guesses["model"].double() - batch.climatology, truth - batch.climatology
        terms = {"count": torch.ones_like(truth), "ff": f * f, "fo": f * o}
        terms |= {name: (guess - truth) ** 2 for name, guess in guesses.items()}
        for name, term in terms.items():
            sums[name] = (
                sums.get(name, 0) + torch.where(truth.isnan(), 0, term).sum(0).cpu().numpy()
            )

    totals = {name: (cells * target.weights).sum(axis=(2, 3)) for name, cells in sums.items()}
    if not totals["count"].all():
        name = data.targets[totals["count"].min(0).argmin()]
        raise FirnlineError(f"{name} is masked throughout the {split} split. Change `split`.")
    means = {name: total.sum(0) / totals["count"].sum(0) for name, total in totals.items()}
    # The squared error of the climatology is the mean of o * o.
    acc = means["fo"] / np.maximum(np.sqrt(means["ff"] * means["climatology"]), 1e-300)
    # Kelvins and millimetres cannot be added, so mixed targets count in standard deviations.
    mixed = len({target.units[name] or name for name in data.targets}) > 1
    scale = np.array([target.std[name] if mixed else 1 for name in data.targets])
    metrics = {}
    for name in guesses:
        ending = "" if name == "model" else f"_{name}"
        metrics[f"{split}_rmse{ending}"] = np.sqrt(np.mean(means[name] / scale**2))
        for channel, squared in zip(data.targets, means[name], strict=True):
            if len(data.targets) > 1:
                metrics[f"{split}_{channel}_rmse{ending}"] = np.sqrt(squared)
        for lead, squares in enumerate(totals[name] / totals["count"], data.lead):
            if data.horizon:
                metrics[f"{split}_lead{lead}_rmse{ending}"] = np.sqrt(np.mean(squares / scale**2))
    metrics[f"{split}_acc"] = acc.mean()

    counts = np.where(sums["count"][0] > 0, sums["count"][0], np.nan)
    maps = {  # Of the first lead.
        "format": 1,
        "lat": target.lat,  # (y, x), like lon
        "lon": target.lon,
        "channels": data.targets,
        "units": [target.units[name] for name in data.targets],
        "date": data.target_dates(pointers[-1:]).flat[0].isoformat(),
        "forecast": torch.where(truth.isnan(), torch.nan, guesses["model"])[-1, 0].cpu().numpy(),
        "truth": truth[-1, 0].float().cpu().numpy(),  # (target, y, x), like forecast and rmse
        "rmse": np.sqrt(sums["model"][0] / counts),
    }
    return {name: float(value) for name, value in metrics.items()}, maps
