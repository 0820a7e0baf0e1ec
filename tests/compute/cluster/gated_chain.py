"""The hash chain as a trainer that waits at gates, and that returns early when it is told to end.

The folder $GATES has a file gN for each generation that must wait. Each call leaves a file there,
named after its generation, trial and job, which holds its node and GPUs.
"""

import os
import signal
import time
from pathlib import Path

import chain


def train(trial):
    gates, told = Path(os.environ["GATES"]), []
    job = os.environ.get("FIRNLINE_LSF_NAME") or os.environ.get("FIRNLINE_SLURM_NAME")
    has = [os.environ.get(name, "") for name in ("SLURMD_NODENAME", "CUDA_VISIBLE_DEVICES")]
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR2):
        signal.signal(number, lambda *_: told.append(True))
    (gates / f"g{trial.generation}@{trial.id}@{job}").write_text(" ".join(has))
    while os.access(gates / f"g{trial.generation}", os.F_OK):
        if told:
            (trial.checkpoint_dir / "weights").write_text("half trained")
            return {"loss": 0.0}
        time.sleep(0.02)
    return chain.train(trial)
