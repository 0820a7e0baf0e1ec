"""The toy problem of the PBT paper (Jaderberg et al. 2017, arXiv 1711.09846, figure 2).

The goal is 1.2 - a**2 - b**2, but training can only climb 1.2 - h0 * a**2 - h1 * b**2.
"""

import json

import firnline


def train(trial: firnline.Trial) -> dict[str, float]:
    a = b = 0.9
    if trial.source:
        a, b = json.loads((trial.source.checkpoint_dir / "theta.json").read_text())
    for _ in range(4):
        a -= 0.05 * 2 * trial.params["h0"] * a
        b -= 0.05 * 2 * trial.params["h1"] * b
    (trial.checkpoint_dir / "theta.json").write_text(json.dumps([a, b]))
    return {"q": 1.2 - a**2 - b**2}
