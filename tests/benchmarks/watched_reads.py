"""What recording a call's files costs: python -m tests.benchmarks.watched_reads

A function reads 100,000 synthetic files of 2 KB in 1,000 folders outside `inputs:`. It does so as a
sweep's call in a real job, and meanwhile by itself. A third process gives the floor of any such
record: an audit hook that does nothing, and one `stat` for each file. Each side is a fresh process,
whose time is all its CPU time, less that of one that reads a single file. All three take turns on
one core, so that a change in the machine's speed meets them all. Figures are sums of five rounds.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np

from tests.campaigns import Campaign

FILES, FOLDERS, ROUNDS = 100_000, 1000, 5
TRAINER = f"""
    import numpy as np

    def read_bytes(path):
        with open(path, "rb") as file:
            return file.read()

    def train(trial):
        data, count = trial.params["data"], trial.params["count"]
        read = {{"np.load": np.load, "read": read_bytes}}[trial.params["reader"]]
        for number in range(count):
            read(f"{{data}}/{{number % {FOLDERS}}}/{{number}}.npy")
        (trial.checkpoint_dir / "weights").write_text(str(trial.generation))
        return {{"loss": 1}}
"""
ALONE = f"""
    import os, pathlib, sys, types
    from t import train

    data, reader, count, is_floor = *sys.argv[1:3], int(sys.argv[3]), len(sys.argv) > 4
    if is_floor:
        sys.addaudithook(lambda event, arguments: None)
    params = {{"data": data, "reader": reader, "count": count}}
    train(types.SimpleNamespace(params=params, checkpoint_dir=pathlib.Path(), generation=1))
    for folder in range(min({FOLDERS}, count)) if is_floor else ():
        descriptor = os.open(f"{{data}}/{{folder}}", os.O_RDONLY)
        for entry in os.scandir(descriptor):
            entry.stat()
        os.close(descriptor)
"""


def write_data(data):
    for folder in range(FOLDERS):
        (data / str(folder)).mkdir(parents=True)
    np.save(data / "model.npy", np.zeros(256))
    content = (data / "model.npy").read_bytes()
    for number in range(FILES):
        (data / f"{number % FOLDERS}/{number}.npy").write_bytes(content)


def seconds(campaign, seed, **params):
    """Alone, at least, and as a job."""
    sweep = {"trainer": "t.py:train", "params": params, "seed": seed}
    campaign.configure(sweeps={"s": sweep})
    [job] = campaign.launch().planned[0].batch_jobs()
    alone = [sys.executable, "alone.py", params["data"], params["reader"], params["count"]]
    processes = [campaign.spawn(*command) for command in (alone, [*alone, "floor"], job.command)]
    endings = [os.wait4(process.pid, 0) for process in processes]
    assert not any(status for _, status, _ in endings)
    return np.array([usage.ru_utime + usage.ru_stime for _, _, usage in endings])


def main(scratch):
    campaign = Campaign.create(scratch / "campaign")
    campaign.write("t.py", TRAINER)
    campaign.write("alone.py", ALONE)
    write_data(data := scratch / "data")
    lines = []
    for reader in "np.load", "read":
        rounds = []
        for seed in range(ROUNDS):
            few = seconds(campaign, seed, data=str(data), reader=reader, count=1)
            rounds.append(seconds(campaign, seed, data=str(data), reader=reader, count=FILES) - few)
        alone, floor, call = np.sum(rounds, axis=0)
        each = ", ".join(f"{job / plain - 1:+.1%}" for plain, _, job in rounds)
        size = (campaign.folders("s")[-1] / "dependencies.json").stat().st_size
        lines.append(
            f"{reader}: {alone:.1f} s alone, {call:.1f} s as a job ({call / alone - 1:+.1%}; "
            f"rounds {each}), with a floor of {floor / alone - 1:+.1%}; a record of {size} bytes"
        )
    print(*lines, sep="\n")


if __name__ == "__main__":
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
