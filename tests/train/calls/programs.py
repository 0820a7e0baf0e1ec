"""Programs as people write them, with no thought of Firnline."""

COSINE = """
    import argparse, os, torch

    parser = argparse.ArgumentParser()
    parser.add_argument("--lr", type=float)
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--resume")
    parser.add_argument("--amp", action="store_true")
    args = parser.parse_args()

    model = torch.nn.Linear(2, 1)
    optimizer = torch.optim.AdamW(model.parameters(), lr=args.lr)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=10)
    start = 0
    if args.resume:
        state = torch.load(args.resume)
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        schedule.load_state_dict(state["schedule"])
        start = state["epoch"]
    for epoch in range(start, args.epochs):
        loss = model(torch.ones(2)).square().sum()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"epoch {epoch} rate {schedule.get_last_lr()[0]} loss {loss.item()} amp {args.amp}")
        schedule.step()
    if os.environ.get("RANK", "0") == "0":
        state = {"model": model, "optimizer": optimizer, "schedule": schedule}
        state = {name: each.state_dict() for name, each in state.items()}
        torch.save(state | {"epoch": args.epochs}, args.resume or "last.pt")
"""

LIGHTNING = """
    import argparse, lightning, torch

    class Net(lightning.LightningModule):
        def __init__(self, lr):
            super().__init__()
            self.save_hyperparameters()
            self.layer = torch.nn.Linear(2, 1)

        def training_step(self, batch, index):
            loss = self.layer(batch).square().sum()
            rate = self.trainer.optimizers[0].param_groups[0]["lr"]
            print(f"epoch {self.current_epoch} rate {rate} loss {loss.item()}")
            return loss

        def configure_optimizers(self):
            optimizer = torch.optim.AdamW(self.parameters(), lr=self.hparams.lr)
            return [optimizer], [torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=10)]

    parser = argparse.ArgumentParser()
    parser.add_argument("--lr", type=float)
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--resume")
    args = parser.parse_args()
    trainer = lightning.Trainer(max_epochs=args.epochs, enable_progress_bar=False)
    trainer.fit(Net(args.lr), torch.utils.data.DataLoader(torch.ones(1, 2)), ckpt_path=args.resume)
"""

WEIGHT_AS_LOSS = """
    import torch

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.zeros(1))

        def forward(self, x):
            self.before = self.weight.item()
            return {"loss": self.weight.sum()}
"""
HUGGING_FACE = f"""{WEIGHT_AS_LOSS}
    from transformers import HfArgumentParser, Trainer, TrainingArguments

    [args] = HfArgumentParser(TrainingArguments).parse_args_into_dataclasses()
    model = Model()
    trainer = Trainer(model, args, train_dataset=[dict(x=1.0)] * 64)
    trainer.train(resume_from_checkpoint=args.resume_from_checkpoint)
    print("weight", model.weight.item(), "moved", model.before - model.weight.item())
"""

PBT = {"scheduler": "pbt", "population": 2, "generations": 2, "metric": "loss", "mode": "min"}
