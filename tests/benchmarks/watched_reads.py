"""What recording a call's files costs: python -m tests.benchmarks.watched_reads

A function reads 100,000 synthetic files of 2 KB in 1,000 folders outside `inputs:`. It does so as a
sweep's call, and meanwhile by itself in a process that was never watched. The call's time is all
the job's CPU time, less that of a job that reads one file. A third process gives the floor of any
such record: an audit hook that does nothing, and one `stat` for each file. All three take turns on
one core, so that a change in the machine's speed meets them all. Figures are sums of three rounds.
"""

import os
import runpy
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from tests.campaigns import Campaign
from tests.train.runs.in_process import finished

FILES, FOLDERS, ROUNDS = 100_000, 1000, 3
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


def write_data(data):
    for folder in range(FOLDERS):
        (data / str(folder)).mkdir(parents=True)
    np.save(data / "model.npy", np.zeros(256))
    content = (data / "model.npy").read_bytes()
    for number in range(FILES):
        (data / f"{number % FOLDERS}/{number}.npy").write_bytes(content)


def seconds_alone(file, params):
    train, start = runpy.run_path(file)["train"], time.process_time()
    train(SimpleNamespace(params=params, checkpoint_dir=file.parent, generation=1))
    return time.process_time() - start


def hear_nothing():
    sys.addaudithook(lambda event, arguments: None)


def seconds_at_least(file, params):
    seconds, start = seconds_alone(file, params), time.process_time()
    for folder in range(min(FOLDERS, params["count"])):
        descriptor = os.open(f"{params['data']}/{folder}", os.O_RDONLY)
        for entry in os.scandir(descriptor):
            entry.stat()
        os.close(descriptor)
    return seconds + time.process_time() - start


def seconds_as_job(campaign, params, seed):
    start = time.process_time()
    finished(campaign, trainer="t.py:train", params=params, seed=seed)
    return time.process_time() - start


def main(scratch, unwatched, hooked):
    campaign = Campaign.create(scratch / "campaign")
    file = campaign.write("t.py", TRAINER)
    write_data(scratch / "data")
    one = {"data": str(scratch / "data"), "count": 1, "reader": "read"}
    for pool in unwatched, hooked:  # They start before any watch.
        pool.submit(seconds_alone, file, one).result()
    seconds_as_job(campaign, one, ROUNDS)
    lines = []
    for reader in "np.load", "read":
        alone = floor = call = 0.0
        for seed in range(ROUNDS):
            call -= seconds_as_job(campaign, one | {"reader": reader}, seed)
            params = one | {"reader": reader, "count": FILES}
            plain = unwatched.submit(seconds_alone, file, params)
            least = hooked.submit(seconds_at_least, file, params)
            call += seconds_as_job(campaign, params, seed)
            alone, floor = alone + plain.result(), floor + least.result()
        size = (campaign.folders("s")[-1] / "dependencies.json").stat().st_size
        lines.append(
            f"{reader}: {alone:.1f} s alone, {call:.1f} s as a job ({call / alone - 1:+.1%}), "
            f"with a floor of {floor / alone - 1:+.1%}; a record of {size} bytes"
        )
    print(*lines, sep="\n")


if __name__ == "__main__":
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1) as unwatched,
        ProcessPoolExecutor(1, initializer=hear_nothing) as hooked,
    ):
        main(Path(folder), unwatched, hooked)
