"""What `metrics_from:` matches, seen piece by piece as a program writes it."""

import json
import tracemalloc
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tensorboardX import SummaryWriter

from firnline.train.calls import following
from firnline.train.calls.following import FileFollower, OutputFollower
from firnline.train.settings.commands import MetricFile

OUTPUT = (
    "loss 0.125\r\n\x1b[32mloss 1e-05\x1b[0m\nloss nan\n\rloss 12.5\rloss -3\n"
    + "é" * 3000
    + "\nval\n  0.75\n"
    + "filler\n" * 700
    + "val\n  0.5\nloss 7"
).encode()


@given(st.lists(st.integers(0, 80) | st.integers(0, len(OUTPUT)), max_size=12))
def test_each_match_is_seen_once_wherever_the_output_pauses(tmp_path_factory, pauses):
    log = tmp_path_factory.getbasetemp() / "pauses.log"
    follower = OutputFollower(log, {"loss": r"^loss ([0-9.]+)", "val": r"val\n +(\S+)"})
    seen = {"loss": [], "val": []}
    for end in [*sorted(pauses), None]:
        log.write_bytes(OUTPUT[:end])
        for name, _, text in follower.news(is_last=end is None):
            seen[name].append(text)
    assert seen == {"loss": ["0.125", "1e-05", "nan", "12.5", "-3", "7"], "val": ["0.75", "0.5"]}


def test_a_flood_of_output_takes_little_memory_and_only_its_end_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(following, "MOST_BEHIND", 20 << 20)
    with (log := tmp_path / "log").open("wb") as file:
        file.write(b"loss 1\n" + b"x" * (21 << 20) + b"\nloss 2\n")
    tracemalloc.start()
    seen = list(OutputFollower(log, {"loss": r"loss (\S+)"}).news(is_last=True))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert seen == [("loss", None, "2")] and peak < 5 << 20


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


def follow(work, source=None):
    """Each call of what it returns gives the steps and values that are new."""
    trial = SimpleNamespace(work_dir=work, checkpoint_dir=work.parent / "saved", source=None)
    record = None
    if source:
        trial.source = SimpleNamespace(checkpoint_dir=source.parent)
        record = SimpleNamespace(files=[source.name])
    call = SimpleNamespace(trial=trial, source_record=record)
    follower = FileFollower(call, "m", MetricFile(file="**", name="loss"))
    return lambda is_last=False: [(step, float(v)) for _, step, v in follower.news(is_last)]


def test_a_table_that_grows_in_pieces_and_gains_a_column(work):
    (table := work / "log.csv").write_text("step,loss\n1,9\n")
    news = follow(work)
    assert news() == []
    table.write_text("step,loss\n1,9\n2,0.5\n3,0.2")
    assert news() == [(2, 0.5)]
    table.write_text("step,loss,val\n1,9,\n")
    assert news() == []
    table.write_text("step,loss,val\n1,9,\n2,0.5,\n3,0.25,\n3,,7\n4,0.125")
    assert news() == [(3, 0.25)]
    assert news(is_last=True) == [(4, 0.125)]


def test_a_history_that_each_checkpoint_repeats(work, tmp_path):
    def save(folder, steps):
        folder.mkdir()
        history = [{"loss": 1 / step, "step": step} for step in steps]
        (folder / "trainer_state.json").write_text(json.dumps({"log_history": history}))
        return folder / "trainer_state.json"

    news = follow(work, source=save(tmp_path / "source", [1]))
    save(work / "checkpoint-2", [1, 2])
    save(work / "checkpoint-4", [1, 2, 4])
    assert news() == [(2, 0.5), (4, 0.25)]
    save(work / "checkpoint-8", [1, 2, 4, 8])
    assert news(is_last=True) == [(8, 0.125)]


def test_a_single_value_that_is_written_anew(work):
    news, file = follow(work), work / "result.json"
    for text, new in (
        ('{"loss": 2}', [(None, 2)]),
        ('{"loss": 1', []),
        ('{"loss": 1.5}', [(None, 1.5)]),
    ):
        file.write_text(text)
        assert news() == new


def test_events_keep_their_steps(work):
    news = follow(work)
    with SummaryWriter(str(work)) as writer:
        writer.add_scalar("loss", 0.5, 100)
        writer.add_scalar("loss", 0.25, 200)
    assert news() == [(100, 0.5), (200, 0.25)] and news(is_last=True) == []
