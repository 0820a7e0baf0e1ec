"""`trial.log`, and the curves that are read back."""

import json
import math
import multiprocessing
import pickle
import subprocess
import sys
import threading
import time
import warnings

import numpy as np
import pytest
import torch

from firnline import Trial
from firnline.train.calls import curve_writer
from firnline.train.calls.current import running
from firnline.train.lineage import curve_file
from firnline.train.lineage.curve_file import read_points
from firnline.train.lineage.curves import read_curves
from tests import chain
from tests.campaigns import wait_for
from tests.train.runs.boards import scalars
from tests.train.runs.in_process import finished, train


def attempt(run, name="g0001-a1"):
    stem = run / "trials/t00" / name
    stem.parent.mkdir(parents=True, exist_ok=True)
    for suffix in (".log", ".watch"):
        stem.with_suffix(suffix).touch()
    places = {"checkpoint_dir": stem, "work_dir": run, "curve_file": stem.with_suffix(".curve")}
    return Trial(id="t00", generation=1, params={}, seed=0, **places)


@pytest.fixture
def trial(tmp_path):
    with running(trial := attempt(tmp_path)):
        yield trial


def plain(curves):
    return {name: [point[:2] for point in points] for name, points in curves.items()}


def logged(trial):
    return plain(read_points(trial.curve_file))


def test_every_way_to_give_a_step_and_a_number(trial):
    with warnings.catch_warnings(action="error"):
        trial.log(7, a=torch.ones((), requires_grad=True) * 2, b=np.float32(0.5), c=np.array([3]))
    trial.log(step=torch.tensor(8), a=True, self=1)
    trial.log({"train/a": 4, "step": 9})
    trial.log({"nested": {"a": 5}}, step=0.5)
    trial.log(counted=1)
    trial.log(counted=2, absent=None)
    assert logged(trial) == {
        "a": [(7, 2), (8, 1)],
        "b": [(7, 0.5)],
        "c": [(7, 3)],
        "self": [(8, 1)],
        "train/a": [(9, 4)],
        "nested/a": [(0.5, 5)],
        "counted": [(1, 1), (2, 2)],
    }
    assert not trial.curve_file.with_suffix(".watch").read_text()


def test_what_is_no_number_is_told_once_and_raises_nothing(trial):
    for _ in range(2):
        trial.log("first", text="3", image=torch.ones(2), loss=math.inf, **{"x" * 201: 1})
    [(name, points)] = logged(trial).items()
    assert name == "loss" and [step for step, value in points if math.isnan(value)] == [1, 2]
    events = trial.curve_file.with_suffix(".watch").read_text().splitlines()
    said = [json.loads(line)["text"] for line in events]
    assert len(said) == 4 and "'image'" in said[2] and "200 characters" in said[3]


def test_a_file_that_cannot_be_written_costs_only_the_curve(trial):
    trial.curve_file.mkdir()
    trial.log(loss=1)
    trial.curve_file.rmdir()
    trial.log(loss=2)
    assert logged(trial) == {"loss": [(2, 2)]}


def test_threads_and_children_log_to_the_same_curves(trial):
    def work(name):
        for _ in range(200):
            trial.log(**{name: 1})

    workers = [threading.Thread(target=work, args=["shared"]) for _ in range(3)]
    workers += [multiprocessing.get_context("fork").Process(target=work, args=[n]) for n in "ab"]
    for each in workers:
        each.start()
    for each in workers:
        each.join()
    steps = {name: [step for step, _ in points] for name, points in logged(trial).items()}
    assert steps == {"shared": [*range(1, 601)], "a": [*range(1, 201)], "b": [*range(1, 201)]}


def test_another_rank_has_curves_of_its_own(trial, monkeypatch):
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    for rank in 0, 1:
        monkeypatch.setattr(torch.distributed, "get_rank", lambda rank=rank: rank)
        trial.log(5, loss=rank)
    assert logged(trial) == {"loss": [(5, 0)], "loss/rank1": [(5, 1)]}


def test_a_rank_keeps_its_name_after_its_group_has_ended(trial, monkeypatch):
    monkeypatch.setattr(torch.distributed, "get_rank", lambda: 1)
    for is_initialized in True, False:
        monkeypatch.setattr(torch.distributed, "is_initialized", lambda now=is_initialized: now)
        trial.log(loss=1)
    assert logged(trial) == {"loss/rank1": [(1, 1), (2, 1)]}


def test_a_pickled_trial_logs_only_while_its_call_lasts(trial):
    copy = pickle.loads(pickle.dumps(trial))
    copy.log(loss=1)
    trial.curve_file.with_suffix(".watch").unlink()
    copy.log(loss=2, note="text")
    assert logged(trial) == {"loss": [(1, 1)]}


def test_a_long_curve_is_thinned_evenly_and_a_rare_one_stays_whole(trial, monkeypatch):
    monkeypatch.setattr(curve_file, "MOST_BYTES", 40_000)
    monkeypatch.setattr(curve_writer, "_HOLD_SECONDS", 0.01)
    for step in range(50_001):
        trial.log(step, loss=-step)
        if not step % 1000:
            trial.log(step, rare=step)
    wait_for(lambda: logged(trial)["loss"][-1] == (50_000, -50_000), seconds=20)
    curves = logged(trial)
    steps = [step for step, value in curves["loss"] if value == -step]
    assert trial.curve_file.stat().st_size <= 40_000 and len(curves["rare"]) == 51
    assert steps[0] == 0 and 0 < min(np.diff(steps)) <= max(np.diff(steps)) < 500


def test_a_slow_file_system_is_written_to_rarely(tmp_path, monkeypatch):
    def slow(*arguments):
        writes.append(time.sleep(0.3))
        curve_file.append_points(*arguments)

    writes = []
    monkeypatch.setattr(curve_writer, "append_points", slow)
    with running(trial := attempt(tmp_path)):
        for _ in range(100):
            trial.log(loss=1)
    assert len(writes) < 10 and len(logged(trial)["loss"]) == 100


KILLED = """
import os, pathlib, sys, firnline
here = pathlib.Path(sys.argv[1])
trial = firnline.Trial(
    id="t00", generation=1, params={}, seed=0, checkpoint_dir=here, work_dir=here, curve_file=here
)
for step in range(20):
    trial.log(step, loss=step)
os.kill(os.getpid(), 9)
"""


def test_a_kill_and_a_torn_line_lose_nothing_before_them(trial):
    assert subprocess.call([sys.executable, "-c", KILLED, trial.curve_file]) == -9
    with trial.curve_file.open("ab") as file:
        file.write(b'["loss",20,2\0\0\xff')
    assert logged(trial) == {"loss": [(step, step) for step in range(20)]}


@pytest.mark.parametrize(
    ("again", "kept"),
    [([0, 1], []), ([2, 3], [(0, 9), (1, 9)]), ([None], [])],
    ids=["from the start", "from its own save", "without steps"],
)
def test_a_retry_keeps_only_what_it_goes_on_from(tmp_path, again, kept):
    with running(first := attempt(tmp_path)):
        for step in range(4):
            first.log(None if again == [None] else step, loss=9, abandoned=9)
    with running(second := attempt(tmp_path, "g0001-a2")):
        assert read_curves(tmp_path) == []
        for step in again:
            second.log(step, loss=1)
    [call] = read_curves(tmp_path)
    assert plain(call.curves) == {"loss": kept + [(1 if s is None else s, 1) for s in again]}


LOGGING = """
    import chain

    def train(trial):
        metrics = chain.train(trial)
        for step in range(3):
            trial.log(step, anew=metrics["loss"])
            trial.log(10 * trial.generation + step, overall=metrics["loss"])
        trial.log(counted=metrics["loss"], note="text")
        return metrics

    def test(trial):
        trial.log(anew=-1)
        return {"test_loss": 1}
"""


def test_a_populations_curves_follow_the_weights_and_change_nothing(campaign):
    campaign.write("logs.py", LOGGING)
    silent = finished(campaign, **chain.SWEEP)
    sweep = chain.SWEEP | {"trainer": "logs.py:train"}
    lineage = finished(campaign, **sweep)
    assert lineage["exploits"] and lineage["checkpoints"] == silent["checkpoints"]
    assert any("'note'" in warning for warning in lineage["warnings"])
    assert finished(campaign, **sweep, evaluate="logs.py:test")["taken_over"]
    without, original, taken = campaign.folders("s")
    assert read_curves(without) == [] and read_curves(taken) == read_curves(original)
    boards = scalars(taken)
    for call, record in zip(read_curves(taken), lineage["checkpoints"], strict=True):
        generation, loss = record["generation"], record["metrics"]["loss"]
        assert (call.id, call.parent_id) == (record["id"], record["parent_id"])
        assert plain(call.curves) == {
            "anew": [(3 * (generation - 1) + step, loss) for step in range(3)],
            "overall": [(10 * generation + step, loss) for step in range(3)],
            "counted": [(generation, loss)],
        }
        shown = boards[call.trial_id]["anew"][3 * generation - 1]
        assert shown == (3 * generation - 1, pytest.approx(loss))


def test_a_failed_call_keeps_its_curve(campaign):
    campaign.write("fit.py", "def train(trial): trial.log(loss=3); raise ValueError")
    assert train(campaign, trainer="fit.py:train")[0] == 1
    assert scalars(campaign.folders("s")[0]) == {"t00": {"loss": [(1, 3)]}}


PROGRAM = """
    import firnline
    with open("log.csv", "w") as file:
        print("epoch,val", file=file)
        for epoch in range(3):
            print(f"loss {1 / 2**epoch}")
            print(f"{epoch},{epoch + 5}", file=file)
    for _ in range(4097):
        firnline.current_trial().log(own=1)
"""


def test_a_program_prints_writes_and_logs(campaign):
    campaign.write("fit.py", PROGRAM)
    sources = {"loss": r"loss (\S+)", "val": {"file": "*.csv"}}
    lineage = finished(campaign, command="python fit.py", metrics_from=sources)
    assert lineage["checkpoints"][0]["metrics"] == {"loss": 0.25, "val": 7}
    [call] = read_curves(campaign.folders("s")[0])
    curves = plain(call.curves)
    assert curves.pop("own")[-1] == (4097, 1)
    assert curves == {"loss": [(1, 1), (2, 0.5), (3, 0.25)], "val": [(0, 5), (1, 6), (2, 7)]}
    assert not list(campaign.results.glob("outputs/*"))
    assert ".curve" not in "".join(f.read_text() for f in campaign.results.rglob("depend*.json"))


TUNED = """
    from ray import tune

    def function(config):
        for step in range(3):
            tune.report({"loss": step, "by": {"part": 1}, "name": "text"})

    class Class(tune.Trainable):
        def step(self):
            return {"loss": self.iteration, "by": {"part": 1}, "done": self.iteration == 2}
"""


@pytest.mark.parametrize("name", ["function", "Class"])
def test_every_report_of_tune_code_is_a_point(campaign, name):
    campaign.write("tuned.py", TUNED)
    assert not finished(campaign, tune=f"tuned.py:{name}")["warnings"]
    [call] = read_curves(campaign.folders("s")[0])
    assert plain(call.curves) == {
        "loss": [(1, 0), (2, 1), (3, 2)],
        "by/part": [(1, 1), (2, 1), (3, 1)],
    }
