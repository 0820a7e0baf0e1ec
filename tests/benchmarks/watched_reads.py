"""What recording a call's files costs: python -m tests.benchmarks.watched_reads

A function reads 100,000 synthetic files of 2 KB in 1,000 folders outside `inputs:`. It does so as a
sweep's call, and meanwhile by itself in a process that was never watched. The call's time is all
the job's CPU time, less that of a job that reads one file. Each figure is the sum of two rounds.
The last is of one round, for a run of ten such calls.
"""

import runpy
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from tests.campaigns import Campaign
from tests.train.runs.in_process import finished

FILES, FOLDERS, ROUNDS = 100_000, 1000, 2
RUN = {"scheduler": "random", "population": 1, "generations": 10, "metric": "loss", "mode": "min"}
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
        if trial.source:
            (trial.source.checkpoint_dir / "weights").read_text()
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
    train(SimpleNamespace(params=params, source=None, checkpoint_dir=file.parent, generation=1))
    return time.process_time() - start


def seconds_as_job(campaign, params, seed, **sweep):
    start = time.process_time()
    finished(campaign, trainer="t.py:train", params=params, seed=seed, **sweep)
    return time.process_time() - start


def main(scratch, unwatched):
    campaign = Campaign.create(scratch / "campaign")
    file = campaign.write("t.py", TRAINER)
    write_data(scratch / "data")
    one = {"data": str(scratch / "data"), "count": 1, "reader": "read"}
    unwatched.submit(seconds_alone, file, one).result()  # It starts before any watch.
    seconds_as_job(campaign, one, ROUNDS)
    lines = []
    for reader, sweep in ("np.load", {}), ("read", {}), ("read", RUN):
        calls = sweep.get("generations", 1)
        alone = call = 0.0
        for seed in range(1 if sweep else ROUNDS):
            params = one | {"reader": reader}
            call -= seconds_as_job(campaign, params, seed, **sweep)
            meanwhile = unwatched.map(
                seconds_alone, [file] * calls, [params | {"count": FILES}] * calls
            )
            call += seconds_as_job(campaign, params | {"count": FILES}, seed, **sweep)
            alone += sum(meanwhile)
        size = (campaign.folders("s")[-1] / "dependencies.json").stat().st_size
        lines.append(
            f"{reader}, {calls} call(s): {alone:.1f} s alone, {call:.1f} s as a job "
            f"({call / alone - 1:+.1%}); a record of {size} bytes"
        )
    print(*lines, sep="\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as pool:
        main(Path(folder), pool)
