"""`firnline watch`, with the jobs in this process."""

import fcntl
import math
import os
import pty
import re
import select
import signal
import struct
import subprocess
import termios
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from firnline.cli import main
from firnline.compute.batch import waits
from firnline.compute.batch.submission import SubmissionFiles
from firnline.core.locking import guard
from firnline.planning.claims import launched
from firnline.results.watch.drawing import chart, sparkline
from firnline.results.watch.screen import Screen
from firnline.results.watch.sweeps import Watcher
from firnline.results.watch.time_left import time_left
from firnline.train.calls import pool
from firnline.train.lineage.curve_file import Point
from tests import chain, quick
from tests.campaigns import BIN, wait_for
from tests.compute.lsf.launches import Launch

TRAINER = """
    import chain

    def train(trial):
        metrics = chain.train(trial)
        for step in range(4):
            trial.log(step, loss=metrics["loss"] + 3 - step, **{"\\x1b[2Jrate[bold]": step})
        return metrics

    def fit(trial):
        trial.log(loss=9)
        loss = {2: 3 * trial.seed, 3: 2}.get(trial.params["lr"], 1)
        trial.log(loss=loss)
        return {"loss": loss}
"""
PBT = chain.SWEEP | {"trainer": "logs.py:train"}
GRID = {"trainer": "logs.py:fit", "metric": "loss", "mode": "min", "accept": ["unused-param"]}
GRID["grid"] = {"params.lr": [1, 2, 3], "seed": [0, 1]}


@pytest.fixture
def watch(campaign, capfd, monkeypatch):
    campaign.write("logs.py", TRAINER)
    monkeypatch.chdir(campaign.path)
    monkeypatch.setenv("COLUMNS", "40")  # It does not cut what goes into a pipe.

    def printed(*words, status=0):
        capfd.readouterr()
        assert main(["watch", *words]) == status
        return "".join(capfd.readouterr())

    return printed


def during_calls(campaign, monkeypatch, look, **sweeps):
    """What `look` gives just before each call is recorded."""
    seen, perform = [], pool.perform

    def performed(*arguments):
        outcome = perform(*arguments)
        seen.append(look())
        return outcome

    monkeypatch.setattr(pool, "perform", performed)
    campaign.configure(sweeps=sweeps)
    with launched(campaign.plan(), print) as planned:
        quick.finish(campaign, planned=planned)
    return seen


def test_a_population_as_it_trains_and_afterwards(campaign, watch, monkeypatch):
    watcher = Watcher(campaign.results)
    screen = Screen(Console())

    def look():
        lines = [line.plain for line in screen.lines(watcher.look(), 160, None)]
        assert lines[1:] == watch().splitlines()[1:]  # What it remembers is never out of date.
        return "\n".join(lines)

    seen = during_calls(campaign, monkeypatch, look, s=PBT)
    [lineage] = campaign.lineages("s")
    assert "s  running, generation 1/3, 0 of 12 calls done  time left not known yet" in seen[0]
    assert "as last logged" in seen[0] and "3 trials wait for a free slot" in seen[0]
    assert "loss by step" in seen[0] and "█▆▃▁" in seen[0]
    best = min(lineage["checkpoints"][:11], key=lambda each: each["metrics"]["loss"])
    leader = f"{best['trial_id']} in generation {best['generation']}"
    assert f"leader: {leader}, with loss {best['metrics']['loss']:.4g}\n" in seen[-1]
    assert "11 of 12 calls done  about " in seen[-1] and seen[-1].count(" running ") == 1
    exploit = lineage["exploits"][-1]
    assert f"took {exploit['source_trial_id']} after {exploit['generation'] - 1}" in seen[-1]
    assert r"another curve: \x1b[2Jrate[bold]" in seen[-1] and "\x1b" not in seen[-1]
    assert watch().startswith("No sweep is running.\n\ns  finished")
    assert "▁▃▆█" in watch("s", "--metric", "\x1b[2Jrate[bold]")
    assert "No curve is called 'los' so far" in watch("s", "--metric", "los")

    for file in campaign.results.rglob("*.curve"):  # As an earlier release left it.
        file.unlink()
    assert "loss by generation" in watch("s")


def test_a_grid_is_led_by_a_settings_mean_and_other_sweeps_are_left_out(
    campaign, watch, monkeypatch
):
    quick.finish(campaign, sweeps={"before": GRID | {"grid": {"params.lr": [7]}}})
    seen = during_calls(campaign, monkeypatch, watch, s=GRID)
    assert "6 runs: 1 running, 2 waiting, 3 finished  about" in seen[3]
    assert "2 runs wait for room under the launch's --jobs or --cores" in seen[3]
    assert "leader: lr=2, with loss 0, the mean of 1 of its 2 runs" in seen[3]
    assert "leader: lr=1, with loss 1, the mean of 2 of its 2 runs" in seen[-1]
    assert "before" not in "".join(seen) and "before  finished" in watch("before")
    assert "2 runs: 2 finished" in watch("s/lr=3")
    assert "does not exist" in watch("z", status=1)
    next(campaign.folders("s")[0].glob("ledger/*.json")).write_text("{")
    assert "cannot be read" in watch("s") and "5 runs: 5 finished" in watch("s")


def test_a_failed_call_is_shown_before_its_generation_ends(campaign, watch, monkeypatch):
    campaign.write("fails.py", "def train(trial): return {'loss': 1 / (trial.id != 't00')}")
    sweep = PBT | {"trainer": "fails.py:train", "generations": 1, "accept": ["unused-param"]}
    sweep |= {"scheduler": "tpe"}
    seen = during_calls(campaign, monkeypatch, watch, s=sweep)
    assert re.search(r"t00 +failed", seen[1]) and re.search(r"t01 +running", seen[1])
    assert not list(campaign.results.rglob("*.failed"))


def test_each_task_has_its_own_leader(campaign, watch):
    grid = {"params.lr": [1, 2], "params.depth": [4, 5]}
    quick.finish(campaign, sweeps={"s": GRID | {"grid": grid, "task": ["params.depth"]}})
    assert all(f"leader for depth={n}: depth={n},lr=2, with loss 0" in watch() for n in (4, 5))


def test_what_pends_and_why_without_asking_the_batch_system(campaign, watch, lsf, monkeypatch):
    monkeypatch.setattr(waits, "FIRST_NOTE_SECONDS", 0)
    later = PBT | {"init_from": "first"}
    campaign.configure(sweeps={"s": GRID, "first": PBT, "later": later})
    assert watch("s") == "No sweep is launched.\n"
    lsf.hold()
    with launched(campaign.plan(), print) as planned:
        jobs = [each.batch_job() for each in planned.planned if each.plan.name != "later"]
        driver = Launch(campaign.path, *jobs)
        try:
            wait_for(lambda: len(list(campaign.results.rglob("*.reason"))) == 2)
            lsf.wait_for_polls(3)
        finally:
            driver.stop()
        assert sum("-p" in call for call in lsf.calls("bjobs")) == 2
        monkeypatch.setattr(subprocess, "Popen", None)
        shown = watch()
        monkeypatch.undo()
    assert "6 jobs are pending in LSF" in shown and "1 run waits for sweeps/first: 1 job" in shown
    assert shown.count("Job slot limit reached: 3 hosts; Not enough memory: 1 host") == 3
    assert SubmissionFiles.latest(jobs[0].folder).read().state == "PEND"


def test_time_left_follows_the_pace_of_calls_that_overlap():
    def ago(seconds):
        return (datetime.now(UTC) - timedelta(seconds=seconds)).isoformat()

    def run(name, state, starts):
        records = {n: SimpleNamespace(start=ago(s), seconds=100) for n, s in enumerate(starts)}
        return SimpleNamespace(
            folder=name,
            state=state,
            is_due=True,
            records=records,
            launched=SimpleNamespace(widths=[2] * 5),
            activity=SimpleNamespace(since=ago(130)),
        )

    resumed = run("a", "running", [9000, 9000, 130, 130])
    assert time_left([resumed]) == pytest.approx(3 * 100 - 30, abs=5)
    assert time_left([resumed, run("b", "pending", [])]) == pytest.approx(270 + 500, abs=5)
    assert time_left([run("a", "running", [])]) is None


def test_every_size_of_screen_is_kept_to(campaign, watch):
    grid = {"params.lr": [1], "params.name": ["雪" * 40, "\x1b[31m\n"], "seed": [0]}
    quick.finish(campaign, sweeps={"s": PBT, "t": GRID | {"grid": grid}})
    look = Watcher(campaign.results, lambda folder: True).look()
    look = replace(look, sweeps=look.sweeps * 2)
    for width in 1, 12, 39, 40, 80, 300:
        for height in 1, 2, 7, 24, 90:
            lines = Screen(Console()).lines(look, width, height)
            assert 0 < len(lines) <= height
            assert all(line.cell_len <= width and line.plain.isprintable() for line in lines)
    assert any("└0 ─" in line.plain for line in lines)


@given(st.lists(st.lists(st.tuples(st.integers(-(2**70), 2**70), st.floats())), max_size=4))
def test_any_points_can_be_drawn(curves):
    curves = [
        [Point(step, value if math.isfinite(value) else math.nan, 0) for step, value in points]
        for points in curves
    ]
    assert len(chart([(points, "red") for points in curves], 40, 6)) == 6
    assert all(len(sparkline(points, 5)) == min(len(points), 5) for points in curves)


def test_a_trial_that_diverges_does_not_flatten_the_others():
    curves = [([Point(0, 2, 0), Point(1, end, 0)], "red") for end in (0.0, 1.0, 1.5, 1e9)]
    assert chart(curves, 40, 6)[0].plain.split()[0] == "2"


def test_in_a_terminal_it_refreshes_until_the_sweep_ends_or_ctrl_c(campaign, watch):
    campaign.configure(sweeps={"s": PBT})
    [run] = campaign.launch().planned
    calls = run.folder.path / "trials/t00"
    calls.mkdir(parents=True)
    (calls / "g0001-a1.log").touch()
    run.folder.job().path.mkdir(parents=True, exist_ok=True)
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))

    def start():
        environment = campaign.environment({"TERM": "xterm"})
        return subprocess.Popen([BIN / "firnline", "watch"], stdout=theirs, env=environment)

    def await_text(text):
        shown, deadline = b"", time.monotonic() + 120
        while text.encode() not in shown:
            assert select.select([ours], [], [], deadline - time.monotonic())[0], shown
            shown += os.read(ours, 1 << 16)

    with guard.hold(run.folder.job().guard):
        process = start()
        await_text("generation 1/3")
        process.send_signal(signal.SIGINT)
        await_text("\x1b[?1049l")  # Back to the usual screen.
        assert process.wait() == 0
        process = start()
        await_text("generation 1/3")
        (calls / "g0001-a1.curve").write_text('["loss",1,0.5,0.0]\n["loss",2,0.25,0.0]\n')
        await_text("loss 0.25")
    await_text("\x1b[?1049l")
    assert process.wait() == 0
