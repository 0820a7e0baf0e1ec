import math
import subprocess
import sys

from firnline.train.lineage.curve_file import Point, append_points
from firnline.train.runs.tensorboard import Board
from tests.train.runs.boards import scalars
from tests.train.runs.in_process import finished

SCRIPT = """
import sys
import firnline.train.runs.tensorboard
print(sorted({"numpy", "tensorboardX", "torch", "google.protobuf"} & set(sys.modules)))
"""


def test_writing_metrics_imports_nothing_heavy():
    assert subprocess.check_output([sys.executable, "-c", SCRIPT], text=True) == "[]\n"


def log(run, attempt, name, *points):
    stem = run / "trials/t00" / attempt
    stem.parent.mkdir(parents=True, exist_ok=True)
    stem.with_suffix(".log").touch()
    append_points(stem.with_suffix(".curve"), {name: [Point(*each, 1.5) for each in points]})


def test_a_running_call_is_followed_and_its_retry_replaces_it(tmp_path):
    board = Board(tmp_path)
    log(tmp_path, "g0001-a1", "loss", (0, 9.0))
    board.update({})
    [file] = tmp_path.glob("tensorboard/t00/*")
    log(tmp_path, "g0001-a1", "loss", (1, 8.0))
    board.update({})
    assert scalars(tmp_path) == {"t00": {"loss": [(0, 9), (1, 8)]}}
    assert file.exists()
    log(tmp_path, "g0001-a2", "loss", (0, 0.5))
    board.update({})
    assert scalars(tmp_path) == {"t00": {"loss": [(0, 0.5)]}}
    assert next(tmp_path.glob("tensorboard/t00/*")).name > file.name


def test_odd_names_steps_and_values(tmp_path):
    name = "é/" + "x" * 150
    log(tmp_path, "g0001-a1", name, (-3, 1e300), (2**40, math.nan))
    Board(tmp_path).update({})
    first, (step, value) = scalars(tmp_path)["t00"][name]
    assert first == (-3, math.inf) and step == 2**40 and math.isnan(value)


LIVE = """
import time

def train(trial):
    for step in range(3):
        trial.log(step, loss=1 / 2**step)
    board = trial.checkpoint_dir.parents[2] / "tensorboard" / trial.id
    deadline = time.monotonic() + 60
    while not any(board.glob("*")) and time.monotonic() < deadline:
        time.sleep(0.05)
    (trial.checkpoint_dir / "weights").write_text("w")
    return {"loss": 0.125, "was_live": any(board.glob("*"))}
"""


def test_the_files_are_written_while_the_call_runs(campaign):
    (campaign.path / "live.py").write_text(LIVE)
    finished(campaign, trainer="live.py:train", params={"lr": 0.5})
    assert scalars(campaign.folders("s")[0])["t00"] == {
        "loss": [(0, 1), (1, 0.5), (2, 0.25)],
        "by_generation/loss": [(1, 0.125)],
        "was_live": [(1, 1)],
        "params/lr": [(1, 0.5)],
    }
