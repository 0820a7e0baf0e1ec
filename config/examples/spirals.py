"""An ordinary training script that knows nothing of Firnline: two synthetic spirals, one MLP."""

import argparse
from pathlib import Path

import torch
from torch import nn


def spirals(count: int, seed: int) -> tuple[torch.Tensor, torch.Tensor]:
    generator = torch.Generator().manual_seed(seed)
    labels = torch.arange(count) % 2
    radius = torch.rand(count, generator=generator)
    angle = 7 * radius + torch.pi * labels
    points = radius[:, None] * torch.stack([angle.cos(), angle.sin()], dim=1)
    return points + 0.02 * torch.randn(count, 2, generator=generator), labels


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--lr", type=float, default=0.01)
    parser.add_argument("--epochs", type=int, default=200, help="the epoch to stop at")
    parser.add_argument("--out", type=Path, default=Path())
    parser.add_argument("--resume", type=Path)
    parser.add_argument("--test", action="store_true")
    args = parser.parse_args()

    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Linear(2, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 2)
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=args.lr)
    done = 0
    if args.resume:
        state = torch.load(args.resume)
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        optimizer.param_groups[0]["lr"] = args.lr  # Loading brought back the old rate.
        done = state["epoch"]

    def loss(points: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return nn.functional.cross_entropy(model(points), labels)

    if args.test:
        print(f"test_loss: {loss(*spirals(512, seed=2)):.6f}")
        return
    train, val = spirals(512, seed=0), spirals(512, seed=1)
    for epoch in range(done + 1, args.epochs + 1):
        optimizer.zero_grad()
        loss(*train).backward()
        optimizer.step()
        print(f"epoch {epoch} val_loss: {loss(*val):.6f}")
    state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epoch": args.epochs}
    torch.save(state, args.out / "checkpoint.pth.tar")


if __name__ == "__main__":
    main()
