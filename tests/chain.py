"""A trainer whose weights are a hash of all that they went through: an oracle for lineage."""

import hashlib
import json


def link(previous, trial_id, generation, params, variant):
    text = json.dumps([previous, trial_id, generation, params, variant], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def train(trial):
    previous = (trial.source.checkpoint_dir / "weights").read_text() if trial.source else ""
    weights = link(previous, trial.id, trial.generation, trial.params, trial.variant)
    (trial.checkpoint_dir / "weights").write_text(weights)
    return {"loss": int(weights[:8], 16) / 2**32}


def rebuilt(lineage, start=""):
    """Every healthy checkpoint's weights, from lineage.json alone."""
    weights = {None: start}
    for c in lineage["checkpoints"]:
        if c["status"] == "ok":
            previous = weights[c["parent_id"]]
            weights[c["id"]] = link(
                previous, c["trial_id"], c["generation"], c["params"], c["variant"]
            )
    del weights[None]
    return weights


def stored(lineage, folder):
    healthy = (c for c in lineage["checkpoints"] if c["status"] == "ok")
    return {c["id"]: (folder / c["path"] / "weights").read_text() for c in healthy}


def history(lineage):
    """What must be equal between two runs. Paths are left out, since they count attempts."""
    checkpoints = [{k: v for k, v in c.items() if k != "path"} for c in lineage["checkpoints"]]
    return checkpoints, lineage["exploits"], lineage["best"]


SWEEP = {
    "trainer": "chain.py:train",
    "scheduler": "pbt",
    "population": 4,
    "generations": 3,
    "metric": "loss",
    "mode": "min",
    "params": {"lr": {"loguniform": [1e-4, 1e-1]}, "act": {"choice": ["relu", "tanh"]}},
}
