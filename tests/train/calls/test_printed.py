"""A printed metric is read whole, or refused."""

import math
import tracemalloc

import pytest

from firnline.train.calls import printed
from firnline.train.calls.call import JobFault
from tests.train.runs.in_process import finished, train


def read(tmp_path, pattern, text):
    """The value, or else the refusal."""
    (log := tmp_path / "log").write_text(text)
    refusals = []
    metrics = printed.printed_metrics(log, {"loss": pattern}, refusals.append)
    return refusals[0] if refusals else metrics.get("loss")


@pytest.mark.parametrize(
    ("pattern", "last", "value"),
    [
        (r"loss ([0-9.]+)", "loss nan", math.nan),
        (r"loss (\d+\.\d+) acc", "loss -NaN acc", math.nan),
        (r"loss ([0-9.]+)", f"loss {math.nan:6.4f}", math.nan),
        (r"loss (?P<x>[\d.()]+)", "loss inf", math.inf),
        (r"(?:val )?loss ([0-9.]+)", "loss 2.5e-05", 2.5e-05),
        (r"loss ([0-9.]+)", "loss -0.25", -0.25),
        (r"loss ([0-9.]+)", "loss info follows", 0.5),
        (r"loss.*?([0-9.]+)", "loss-0.25", 0.25),
        (r"([0-9.]+)", "best so far: inf", 0.5),
        (r"loss (\S+)", "loss 1,234.5", 1234.5),
        (r"loss (\S+)", "loss -12,5", -12.5),
        (r"loss (\S+)", "loss 0,125", 0.125),
        (r"loss (\S+)", "loss 1.234,5", 1234.5),
        (r"loss (\S+)", "loss 0.15D-02", 0.0015),
        (r"loss (\S+)", "loss -0.15D+02", -15),
        (r"loss (\S+)", "loss 0.15+101", 1.5e100),
        (r"loss (\S+)", "loss 1.2k", 1200),
        (r"loss (\S+)", "[00:01, loss 0.25]", 0.25),
        (r"loss (\S+)", "{loss '0.25', epoch '1'}", 0.25),
        (r"loss (\S+)", "loss tensor(0.25, grad_fn=<MeanBackward0>)", 0.25),
        (r"loss (\S+)", "{loss np.float64(0.25)}", 0.25),
        (r"loss (\S+)", "loss 85%", 85),
        (r"loss (\S+)", "loss -0.25,acc=1", -0.25),
        (r"loss ([0-9.]+)", "loss 0.25, acc 1", 0.25),
        (r"loss ([0-9.]+)", "loss 0.25,0.75", 0.25),
        (r"loss ([0-9.]+)", "loss 0.25.", 0.25),
        (r"loss ([0-9.]+)", "loss 2.5K", 2.5),
        (r"loss ([0-9.]+)", "loss 85%", 85),
        (r"loss ([0-9.]+)M", "loss 85M", 85),
        (r"loss (\d+)", "loss 3/10", 3),
        (r"loss (\d+)", "loss 3.0", 3),
        (r"loss -([0-9.]+)", "loss -0.25", 0.25),
        (r"^\d+,([0-9.]+)", "3,0.25", 0.25),
        (r"^0\.1,([0-9.]+),", "0.1,12,5", 12),
        (r"loss (\S+)$", "loss 1\rloss \x1b[1m2\x1b[0m\r", 2),
    ],
)
def test_the_last_number_is_read_as_it_was_printed(tmp_path, pattern, last, value):
    assert read(tmp_path, pattern, f"loss 0.5 acc\n{last}\n") == pytest.approx(value, nan_ok=True)


@pytest.mark.parametrize(
    ("pattern", "number"),
    [
        (r"loss ([0-9.]+)", "1,234.5"),
        (r"loss ([0-9.]+)", "12,5"),
        (r"loss ([0-9.]+)", "0.15D-02"),
        (r"loss ([0-9.]+)", "0.15-100"),
        (r"loss ([0-9.]+)", "2.5f-5"),
        (r"loss ([0-9.]+)", "1_000"),
        (r"loss ([0-9.]+)", "1.2k"),
        (r"loss ([0-9.]+)", "1.5x10^-3"),
        (r"loss ([0-9.]+)", "\u22120.25"),
        (r"loss ([0-9.]+) acc", "1,234.5"),
        (r"([0-9.]+) acc", "1,234.5"),
        (r"loss (\d+)", "0.25"),
        (r"loss.*([0-9.]+)", "0.25"),
        (r"loss\W+([0-9.]+)", "-0.25"),
        (r"([0-9.]+)", "2.5e-05"),
    ],
)
def test_a_part_of_a_number_is_refused_with_a_mend_that_works(tmp_path, pattern, number):
    assert isinstance(read(tmp_path, r"loss (\S+)", f"loss {number} acc"), float)
    assert f"whole of {number}," in read(tmp_path, pattern, f"loss 0.5 acc\nloss {number} acc\n")


def test_a_cut_number_stops_the_job_until_it_is_accepted(campaign):
    sweep = {"command": "echo loss 12,5", "metrics_from": {"loss": r"loss (\d+)"}}
    status, log = train(campaign, **sweep)
    assert status == 1 and "whole of 12,5" in log and "`accept: [cut-number]`" in log
    [call] = finished(campaign, **sweep, accept="cut-number")["checkpoints"]
    assert call["metrics"] == {"loss": 12}
    assert len(list(campaign.folders("s")[0].glob("trials/t00/*.log"))) == 1


def test_a_number_with_two_readings_is_not_guessed(tmp_path):
    with pytest.raises(JobFault, match="matched '1,234'"):
        read(tmp_path, r"loss (\S+)", "loss 1,234")


def test_a_match_is_found_wherever_the_windows_are_cut(tmp_path, monkeypatch):
    monkeypatch.setattr(printed, "WINDOW_BYTES", 256)
    monkeypatch.setattr(printed, "LONGEST_MATCH", 64)
    for after in range(0, 500, 3):
        text = "x\n" * 200 + "Results\nloss 0.125\nval_loss 9\n" + ("é\n" * after)[:after]
        assert read(tmp_path, r"Results\sloss (\S+)", text) == 0.125
        assert read(tmp_path, r"^loss (\S+)$", text) == 0.125


def test_memory_does_not_grow_with_the_log(tmp_path):
    def peak(megabytes):
        (log := tmp_path / "log").write_text("loss 1\n" + f"🙂{'x' * 995}\n" * 1000 * megabytes)
        tracemalloc.start()
        try:
            assert printed.printed_metrics(log, {"loss": r"loss (\S+)"}, print) == {"loss": 1}
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(40) < 1.2 * peak(8)
