"""Ray Data cuts per-user sequences once for each window length, and Ray Train learns from them."""

import tempfile
from pathlib import Path

import ray
import ray.train.torch
import torch
from ray.train import Checkpoint, ScalingConfig
from ray.train.torch import TorchTrainer
from sequences import cut

import firnline


def build(settings: dict, out_dir: Path) -> None:
    events = ray.data.read_csv("config/examples/synthetic_events.csv")
    windows = events.groupby("user", num_partitions=2).map_groups(
        cut, fn_args=(settings["length"],), batch_format="numpy"
    )
    # One sorted file for each split, so that every call reads the rows in the same order.
    table = windows.to_pandas().sort_values(["day", "user"], ignore_index=True)
    table["history"] = [list(map(float, row)) for row in table["history"]]
    table[table["day"] < 48].to_parquet(out_dir / "train.parquet")
    table[table["day"] >= 48].to_parquet(out_dir / "val.parquet")


def features(batch: dict) -> torch.Tensor:
    """Two at any length, so that the weights survive a change of variant."""
    history = torch.tensor([list(row) for row in batch["history"]], dtype=torch.float32)
    return torch.stack([history[:, -1], history.mean(dim=1)], dim=1) / 100


def errors(model: torch.nn.Module, batch: dict) -> torch.Tensor:
    return model(features(batch))[:, 0] - torch.tensor(batch["next"]) / 100


def loop(config: dict) -> None:
    """Plain Ray Train. The checkpoint that it finds is the call's source."""
    model = torch.nn.Linear(2, 1, bias=False)
    if checkpoint := ray.train.get_checkpoint():
        with checkpoint.as_directory() as folder:
            model.load_state_dict(torch.load(Path(folder, "model.pt")))
    shared = ray.train.torch.prepare_model(model)
    optimizer = torch.optim.SGD(shared.parameters(), lr=config["lr"])
    for batch in ray.train.get_dataset_shard("train").iter_batches(batch_size=8):
        optimizer.zero_grad()
        errors(shared, batch).square().mean().backward()
        optimizer.step()

    with torch.no_grad():
        held_out = ray.train.get_dataset_shard("val").iter_batches()
        rmse = 100 * torch.cat([errors(model, batch) for batch in held_out]).square().mean().sqrt()
    with tempfile.TemporaryDirectory() as folder:
        torch.save(model.state_dict(), Path(folder, "model.pt"))
        is_first = ray.train.get_context().get_world_rank() == 0
        saved = Checkpoint.from_directory(folder) if is_first else None
        ray.train.report({"val_rmse": rmse.item()}, checkpoint=saved)


def train(trial: firnline.Trial) -> dict[str, float]:
    files = {split: str(trial.data_dir / f"{split}.parquet") for split in ("train", "val")}
    trainer = TorchTrainer(
        loop,
        train_loop_config=trial.params,
        scaling_config=ScalingConfig(num_workers=2),
        datasets={s: ray.data.read_parquet(f, override_num_blocks=4) for s, f in files.items()},
        dataset_config=ray.train.DataConfig(datasets_to_split=["train"]),
    )
    return trainer.fit().metrics
