"""Scores that must not move. If one does, raise that trainer's version in trainers/versions.py."""

import pytest

from firnline.train.builtin import forecast
from tests.data.ingest.archives import save
from tests.data.ingest.jobs import ingest, make_windows
from tests.train.builtin.test_forecast import call, drifting

SCORES = {
    "val_rmse": 2.833554,
    "val_rmse_persistence": 4.200091,
    "val_rmse_climatology": 3.064371,
    "val_rmse_window_mean": 3.632975,
    "val_acc": 0.3815272,
    "test_rmse": 2.653755,
    "test_acc": 0.5432643,
}


def two_generations(folder):
    save(drifting(), folder / "a.nc")
    made = make_windows(ingest(folder), length=3)
    _, first = call(made, seed=1)
    trained, second = call(made, source=first, seed=2, lr=0.01, weight_decay=0.1)
    return trained | call(made, forecast.evaluate, source=second)[0]


def test_forecast_never_moves(tmp_path):
    scores = two_generations(tmp_path)
    assert {name: scores[name] for name in SCORES} == pytest.approx(SCORES, rel=1e-4)
