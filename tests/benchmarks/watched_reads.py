"""What recording a call's files costs: python -m tests.benchmarks.watched_reads [READER ...]

A function reads 100,000 synthetic files of about 2 KB of values, in 1,000 folders outside
`inputs:`. It does so as a sweep's call in a real job, and meanwhile by itself. A third process
gives the floor of any such record: an audit hook that does nothing, and one `stat` for each file.
Each side is a fresh process, whose time is all its CPU time, less that of one that reads a single
file. All three take turns on one core, so that a change in the machine's speed meets them all. Each
starts at another file, or it would find the other's in the processor's cache. Figures are sums of
rounds.
"""

import os
import sys
import tempfile
from pathlib import Path

import netCDF4
import numpy as np
import torch

from tests.campaigns import Campaign

FILES, FOLDERS = 100_000, 1000
ROUNDS = {"np.load": 4, "torch.load": 3, "netCDF4": 2, "read": 5}
READERS = {
    "np.load": "from numpy import load as read",
    "torch.load": "from torch import load as read",
    "netCDF4": """
    import netCDF4

    def read(path):
        with netCDF4.Dataset(path) as file:
            return file["values"][:]
    """,
    "read": """
    def read(path):
        with open(path, "rb") as file:
            return file.read()
    """,
}
TRAINER = f"""
    from reader import read

    def train(trial):
        data, count, first = trial.params["data"], trial.params["count"], trial.params["first"]
        for number in range(first, first + count):
            read(f"{{data}}/{{number % {FOLDERS}}}/{{number % {FILES}}}.data")
        (trial.checkpoint_dir / "weights").write_text(str(trial.generation))
        return {{"loss": 1}}
"""
ALONE = f"""
    import os, pathlib, sys, types
    from t import train

    data, count, is_floor = sys.argv[1], int(sys.argv[2]), len(sys.argv) > 3
    if is_floor:
        sys.addaudithook(lambda event, arguments: None)
    params = {{"data": data, "count": count, "first": {FILES // 3} * (1 + is_floor)}}
    train(types.SimpleNamespace(params=params, checkpoint_dir=pathlib.Path(), generation=1))
    for folder in range(min({FOLDERS}, count)) if is_floor else ():
        descriptor = os.open(f"{{data}}/{{folder}}", os.O_RDONLY)
        for entry in os.scandir(descriptor):
            entry.stat()
        os.close(descriptor)
"""


def content_for(reader, path):
    if reader == "torch.load":
        torch.save(torch.zeros(512), path)
    elif reader == "netCDF4":
        with netCDF4.Dataset(path, "w") as file:
            file.createDimension("x", 256)
            file.createVariable("values", "f8", "x")[:] = 0
    else:
        with path.open("wb") as file:
            np.save(file, np.zeros(256))
    return path.read_bytes()


def write_data(data, reader):
    for folder in range(FOLDERS):
        (data / str(folder)).mkdir(parents=True)
    content = content_for(reader, data / "model.data")
    for number in range(FILES):
        (data / f"{number % FOLDERS}/{number}.data").write_bytes(content)
    os.sync()


def seconds(campaign, seed, **params):
    """Alone, at least, and as a job."""
    sweep = {"trainer": "t.py:train", "params": params | {"first": 0}, "seed": seed}
    campaign.configure(sweeps={"s": sweep})
    [job] = campaign.launch().planned[0].batch_jobs()
    alone = [sys.executable, "alone.py", params["data"], params["count"]]
    processes = [campaign.spawn(*command) for command in (alone, [*alone, "floor"], job.command)]
    endings = [os.wait4(process.pid, 0) for process in processes]
    assert not any(status for _, status, _ in endings)
    return np.array([usage.ru_utime + usage.ru_stime for _, _, usage in endings])


def measure(scratch, reader):
    campaign = Campaign.create(scratch / "campaign")
    campaign.write("reader.py", READERS[reader])
    campaign.write("t.py", TRAINER)
    campaign.write("alone.py", ALONE)
    write_data(data := scratch / "data", reader)
    rounds = []
    for seed in range(ROUNDS[reader]):
        few = seconds(campaign, seed, data=str(data), count=1)
        for path in data.glob("*/*"):  # The system may have dropped it from its cache.
            path.read_bytes()
        rounds.append(seconds(campaign, seed, data=str(data), count=FILES) - few)
    alone, floor, call = np.sum(rounds, axis=0)
    each = ", ".join(f"{job / plain - 1:+.1%}" for plain, _, job in rounds)
    size = (campaign.folders("s")[-1] / "dependencies.json").stat().st_size
    print(
        f"{reader}: {alone:.1f} s alone, {call:.1f} s as a job ({call / alone - 1:+.1%}; "
        f"rounds {each}), with a floor of {floor / alone - 1:+.1%}; a record of {size} bytes",
        flush=True,
    )


if __name__ == "__main__":
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    for name in sys.argv[1:] or ROUNDS:
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder), name)
