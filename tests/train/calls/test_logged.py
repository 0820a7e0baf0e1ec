"""Metrics in the files that real loggers leave."""

import json
import math
import os
import shutil
from types import SimpleNamespace

import pytest
from tensorboardX import SummaryWriter
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.record_writer import RecordWriter

from firnline.train.calls.call import CallFailed, JobFault
from firnline.train.calls.logged import LoggedMetrics
from firnline.train.settings.commands import MetricFile
from tests.train.calls.programs import PBT
from tests.train.runs.in_process import finished, train


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


def begin(work, name="loss", file="**", source=None):
    """Starts a call. The function that it returns ends it, and gives the value."""
    trial = SimpleNamespace(work_dir=work, checkpoint_dir=work.parent / "saved", source=None)
    record = None
    if source:
        trial.source = SimpleNamespace(checkpoint_dir=source)
        record = SimpleNamespace(files=os.listdir(source))
    call = SimpleNamespace(trial=trial, source_record=record)
    logged = LoggedMetrics(call, {"m": MetricFile(file=file, name=name)})
    return lambda: logged.read().get("m")


@pytest.mark.parametrize(
    ("file", "text", "value"),
    [
        ("a.csv", "epoch,loss,other\r\n0,1,\r\n1,0.5,\r\n2,,3\r\n", 0.5),
        ("a.csv", "epoch,loss\n0,1\n1,nan\n", math.nan),
        ("a.csv", "\ufeffloss;x\n0,25;1\n", 0.25),
        ("a.csv", "  epoch,   loss\n 0,   1\nloss,epoch\n2,1\n", 2),
        ("a.csv", "epoch,val_loss\n0,1\n", None),
        ("a.tsv", "loss\tx\n3\t1\n", 3),
        ("training.log", "epoch,loss\n0,NA\n1,4\n2,NA\n", 4),
        ("a.csv", ",epoch,loss,other\n0,1,0.5,1\n1,2,,1\n", math.nan),
        ("a.csv", "train_loss,loss\n1,0.5\n1,\n", 0.5),
        ("a.csv", "epoch,loss\n0,1\n1,\n2,0.5\n3,\n", 0.5),
        ("a.csv", "sep=;\r\nepoch;loss\r\n1;0,25\r\n;\r\n", 0.25),
        ("a.csv", "# The loss of a run\n# loss,epoch\n2.5e-01,1,\n# done\n", 0.25),
        ("a.csv", "epoch,loss\n1,tensor(0.25)\n", 0.25),
        ("a.json", '[{"loss": 1}, {"loss": null}]', math.nan),
        ("log.txt", 'start\n{"loss": 1}\n{"loss": 2}\n{"loss": null, "x": 1}\n{"other": ', 2),
        ("result.json", '{"loss": 1}\n{"loss": NaN}\n', math.nan),
        ("a.json", '{\n "final": {"loss": 2}\n}', 2),
        ("history.json", '{"loss": [3, 2, 1]}', 1),
        ("a.jsonl", '{"loss": 0.{"loss": 1}\n{"loss": 2}\n', 2),
        ("a.json", '[{"loss": 1}, {"loss": 2}, {}]', 2),
        ("model.pt", '{"loss": 1}', None),
    ],
)
def test_the_last_value_is_read(work, file, text, value):
    end = begin(work)
    (work / file).write_text(text)
    assert end() == pytest.approx(value, nan_ok=True)


@pytest.mark.parametrize(
    ("file", "text", "said"),
    [
        ("a.csv", "loss\n1\nhigh\n", "found 'high' in a.csv"),
        ("a.csv", "sizes,loss\n[8, 16],0.25\n", "line 2 has more cells"),
        ("a.tsv", '"epoch"\t"loss"\n"row"\t1\t0.25\n', "line 2 has more cells"),
        ("a.jsonl", '{"loss": 1}\n{"loss": 0.', "cannot read a.jsonl"),
        ("a.json", '{"train": {"loss": 1}, "val": {"loss": 2}}', "both train.loss and val.loss"),
        ("events.out.tfevents.1", "x" * 20, "cut off"),
    ],
)
def test_a_doubtful_file_fails_the_call(work, file, text, said):
    end = begin(work)
    (work / file).write_text(text)
    with pytest.raises(CallFailed, match=said):
        end()


def test_the_newest_file_counts_and_the_checkpoint_is_searched_too(work):
    end = begin(work, file="*.csv")
    (work.parent / "saved").mkdir()
    for second, file in enumerate([work / "z.csv", work.parent / "saved/a.csv"]):
        file.write_text(f"loss\n{second}\n")
        os.utime(file, (second, second))
    assert end() == 1


def test_what_an_earlier_call_left_is_never_read(work):
    (log := work / "log.csv").write_text("epoch,loss\n0,1\n")
    assert begin(work)() is None
    for added, value in [("1,\n", None), ("2,1\n", 1)]:
        end = begin(work)
        log.write_text(log.read_text() + added)
        assert end() == value


def test_a_score_that_repeats_is_not_taken_for_stale(work):
    for epoch in (1, 2, 2):
        end = begin(work)
        (work / "results.json").write_text(json.dumps({"loss": 0, "epoch": epoch}))
        assert end() == 0
        os.utime(work / "results.json", (0, 0))


def test_lightning_s_logger(work):
    from lightning.fabric.loggers import CSVLogger

    logger = CSVLogger(work)
    end = begin(work, "val/loss", "lightning_logs/*/metrics.csv")
    for step, metrics in enumerate([{"val/loss": 2}, {"val/loss": 0.5}, {"train/loss": 9}]):
        logger.log_metrics(metrics, step)
    logger.save()
    assert end() == 0.5
    end = begin(work, "val/loss")
    logger.log_metrics({"a new column": 1}, 4)  # It writes the whole file anew.
    logger.save()
    assert end() is None


def test_keras_s_logger(work, monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "torch")
    from keras.callbacks import CSVLogger

    end, logger = begin(work, "val_loss"), CSVLogger(work / "training.log")
    logger.on_train_begin()
    for epoch, logs in enumerate([{"loss": 3}, {"loss": 2, "val_loss": 0.5}, {"loss": 1}]):
        logger.on_epoch_end(epoch, logs)
    logger.on_train_end()
    assert end() == 0.5


def test_hugging_face_s_state_carries_its_source_s_history(work, tmp_path):
    from transformers import TrainerState

    (source := tmp_path / "source").mkdir()
    history = [{"eval_loss": 2.0, "step": 1}, {"eval_loss": 0.5, "step": 2}]
    TrainerState(log_history=history).save_to_json(source / "trainer_state.json")
    end = begin(work, "eval_loss", source=source)
    shutil.copy2(source / "trainer_state.json", work)
    assert end() is None
    for added, value in [({"loss": 1.0, "step": 3}, None), ({"eval_loss": 0.5, "step": 4}, 0.5)]:
        history.append(added)
        TrainerState(log_history=history).save_to_json(work / "trainer_state.json")
        assert end() == value


def test_events_hold_plain_numbers_or_tensors(work):
    plain, tensor = begin(work, "charts/return", "runs/**"), begin(work, "loss")
    with SummaryWriter(str(work / "runs/a")) as writer:
        for step, value in enumerate([7, -3]):
            writer.add_scalar("charts/return", value, step)
        writer.add_scalar("charts/return_max", 9, 2)
    content = {"dtype": "DT_FLOAT", "tensor_content": b"\0\0\x80\x3e"}
    records = RecordWriter(str(work / "events.out.tfevents.1.v2"))
    records.write(
        Event(summary={"value": [{"tag": "loss", "tensor": content}]}).SerializeToString()
    )
    records.close()
    assert (plain(), tensor()) == (-3, 0.25)


def test_one_tag_of_two_splits_is_refused(work):
    both, one = begin(work), begin(work, file="validation/*")
    for value, split in enumerate(["validation", "train"]):
        with SummaryWriter(str(work / split)) as writer:
            writer.add_scalar("loss", value)
    assert one() == 0
    with pytest.raises(JobFault, match="Narrow its `file`"):
        both()


def test_a_population_is_scored_by_its_own_rows(campaign):
    script = (
        "cat w; echo {generation} >> w; [ -e log.csv ] || echo g,loss > log.csv; echo %s >> log.csv"
    )
    sweep = PBT | {"scheduler": "random", "checkpoint": ["w", "log.csv"]}
    sweep["metrics_from"] = {"loss": {"file": "*.csv"}}
    lineage = finished(campaign, **sweep, command=["sh", "-c", script % "1,{generation}"])
    assert [c["metrics"]["loss"] for c in lineage["checkpoints"]] == [1, 1, 2, 2]
    only_first = script % "1,$([ {generation} = 2 ] || echo 1)"
    status, log = train(campaign, **sweep, command=["sh", "-c", only_first])
    assert status == 1 and "this call logged no 'loss'" in log
