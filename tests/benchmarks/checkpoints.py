"""What guarding a run costs: python -m tests.benchmarks.checkpoints

Bytes are those that the kernel counts as read by the job's process, in a run of 4 trials and 4
generations whose trainer writes 16 MB and reads nothing, less those of a run that writes one byte.
Inodes are those below a run's folder, but for each call's checkpoint, log and records. Their
run accepts no check, and reads nothing outside `inputs:`. Its job runs in this process, so it
leaves no record of its cost.
"""

import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import psutil

from tests import chain
from tests.campaigns import Campaign
from tests.train.runs.in_process import finished

SIZE, INPUTS = 16 << 20, 1000
SWEEP = chain.SWEEP | {"scheduler": "random", "generations": 4, "trainer": "writer.py:train"}
SWEEP["accept"] = ["not-resumed", "not-trained"]  # It only writes.
WRITER = """
    def train(trial):
        (trial.checkpoint_dir / "weights").write_bytes(bytes(trial.params["size"]))
        return {"loss": trial.seed}
"""
RESUMING = SWEEP | {"trainer": "chain.py:train", "accept": []}
_OWN = re.compile(r"(ledger|decisions)/|trials/t\d+/g\d+-a\d+($|[./])")


def bytes_read(campaign, size):
    before = psutil.Process().io_counters().read_chars
    calls = len(finished(campaign, **SWEEP | {"params": {"size": size}})["checkpoints"])
    return (psutil.Process().io_counters().read_chars - before) / calls


def other_inodes(campaign, **sweep):
    finished(campaign, **sweep, inputs="data")
    run = campaign.folders("s")[-1]
    others = (path for path in run.rglob("*") if not _OWN.match(str(path.relative_to(run))))
    return len({os.lstat(path).st_ino for path in others})


def main():
    with tempfile.TemporaryDirectory() as name:
        campaign = Campaign(Path(name).resolve())
        campaign.write("writer.py", WRITER)
        shutil.copy(chain.__file__, campaign.path)
        bytes_read(campaign, 2)  # Its imports are read once.
        ratio = (bytes_read(campaign, SIZE) - bytes_read(campaign, 1)) / SIZE
        for index in range(INPUTS):
            campaign.write(f"data/{index}.csv", "1")
        single = other_inodes(campaign, command=["sh", "-c", "cat data/* > model.txt"])
        population = other_inodes(campaign, **RESUMING)
    print(f"bytes read for each byte of checkpoint: {ratio:.3f} (target 1.1)")
    print(
        f"other inodes with {INPUTS} inputs: one call {single}, 4 trials {population} (target 30)"
    )
    sys.exit(ratio > 1.1 or max(single, population) > 30)


if __name__ == "__main__":
    main()
