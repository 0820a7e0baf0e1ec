"""The report of a grid of many runs: its size, the time to make it, and the time to use it.

The runs are real ones of a trivial trainer, and each logs a curve of 200 points. A step in the
browser lasts until its page is drawn. Its time is the CPU time of all of Chromium's processes, and
is the median of three turns.
"""

import argparse
import contextlib
import statistics
import tempfile
from pathlib import Path

import psutil

from tests.benchmarks.results import finished, seconds
from tests.results.report.browser import SCREENS, Reader, started

TRAINER = """
    def train(trial):
        loss = trial.params["lr"] + trial.params["width"] / 7 + trial.seed / 100
        for step in range(1, 201):
            trial.log(step, loss=loss + 1 / step)
        return {"loss": loss}
"""


def browsers_cpu():
    used = {}
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.name() != "chromedriver":
                used[process.pid] = sum(process.cpu_times()[:2])
    return used


def visit(reader, runs):
    """The seconds of each step."""
    taken = {}

    @contextlib.contextmanager
    def step(name):
        before = browsers_cpu()
        yield
        taken[name] = sum(cpu - before.get(pid, 0) for pid, cpu in browsers_cpu().items())

    with step("open"):
        reader.open()
        reader.settle()
    with step("list all runs"):
        reader.press(reader.one("nav [data-category=Runs] > a"))
    assert len(reader.texts(".list a")) == runs
    with step("type a search"):
        reader.one("#search").send_keys("lr=0 seed=1")
        reader.until(lambda: len(reader.texts(".list a")) == 4)
    for box in reader.all(".list input")[:2]:
        reader.press(box)
    with step("compare two"):
        reader.press(reader.one(".stays button"))
        assert len(reader.chart()) > 200
    with step("a run with its curve"):
        reader.press(reader.one(".sides a"))
        assert len(reader.chart()) > 100
    assert reader.errors() == []
    return taken


def measure(campaign, runs):
    _, planning = seconds(campaign.snakemake, "-n", "--quiet")
    _, making = seconds(campaign.snakemake, "--report", "report.html")
    file = campaign.path / "report.html"
    print(f"{runs:,} runs: {file.stat().st_size / 1e6:.1f} MB, made in {making:.1f} s of CPU")
    print(f"which is {making / planning:.1f} times a dry run")
    with started() as driver:
        for screen in SCREENS:
            turns = [visit(Reader(driver, file, screen), runs) for _ in range(3)]
            times = (f"{n} {statistics.median(t[n] for t in turns):.2f} s" for n in turns[0])
            print(f"{screen}: {', '.join(times)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000, help="a multiple of 20")
    runs = parser.parse_args().runs
    with tempfile.TemporaryDirectory() as folder:
        measure(finished(Path(folder, "campaign"), runs, TRAINER), runs)


if __name__ == "__main__":
    main()
