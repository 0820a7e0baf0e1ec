"""Per-user sequences cut from a table with Ray Data, and a small model that trains on them."""

from pathlib import Path

import numpy as np

import firnline

Rows = dict[str, np.ndarray]


def cut(events: Rows, length: int) -> Rows:
    """One user's windows. Targets start on day 16 at any length, so that scores compare."""
    order = np.argsort(events["day"])
    days, minutes = events["day"][order], events["minutes"][order].astype("float32")
    targets = range(16, len(days))
    history = np.stack([minutes[target - length : target] for target in targets])
    return {"user": events["user"][16:], "day": days[16:], "history": history, "next": minutes[16:]}


def build(settings: dict, out_dir: Path) -> None:
    import ray  # Firnline has started it, on this job's CPUs.

    events = ray.data.read_csv("config/examples/synthetic_events.csv")
    windows = events.groupby("user", num_partitions=2).map_groups(
        cut, fn_args=(settings["length"],), batch_format="numpy"
    )
    rows = sorted(windows.take_all(), key=lambda row: (row["user"], row["day"]))
    columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    np.savez(out_dir / "windows.npz", **columns)


def train(trial: firnline.Trial) -> dict[str, float]:
    data = np.load(trial.data_dir / "windows.npz")
    history, target, held_out = data["history"], data["next"], data["day"] >= 48
    # Two features at any length, so that the weights survive a change of variant.
    features = np.stack([history[:, -1], history.mean(axis=1)], axis=1)
    weights = np.load(trial.source.checkpoint_dir / "w.npy") if trial.source else np.zeros(2)
    x, y = features[~held_out], target[~held_out]
    for _ in range(20):
        weights -= trial.params["lr"] * x.T @ (x @ weights - y) / (x**2).sum()
    np.save(trial.checkpoint_dir / "w.npy", weights)
    return {"val_rmse": np.sqrt(np.mean((features[held_out] @ weights - target[held_out]) ** 2))}
