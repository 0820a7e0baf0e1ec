"""How often the 95% intervals hold the true score. Over 400 trials a share varies by 0.011."""

import numpy as np
import pytest

from firnline.train.predict.bootstrap import with_interval
from firnline.train.predict.formulas import FORMULAS
from tests.train.predict.coverage import coverage


@pytest.mark.parametrize(
    ("correlation", "dates"), [(0, 30), (0.3, 60), (0.3, 365), (0.8, 365), (0.95, 2000)]
)
def test_intervals_hold_the_truth_in_about_95_of_100_trials(correlation, dates):
    found = coverage(correlation, dates, trials=400)
    assert all(0.92 <= share <= 0.99 for share in found.values()), found
    assert np.mean(list(found.values())) == pytest.approx(0.95, abs=0.025)


@pytest.mark.parametrize(
    ("correlation", "dates", "noise"), [(0.7, 30, 0), (0.9, 100, 0), (0.95, 365, 0.7)]
)
def test_they_nearly_do_on_a_few_independent_stretches(correlation, dates, noise):
    found = coverage(correlation, dates, 400, noise, scores=("rmse", "bias", "nse"))
    assert all(0.88 <= share <= 0.99 for share in found.values()), found


def test_too_few_dates_give_no_interval_and_one_flood_no_endless_one():
    weight = np.zeros((100, 3))
    weight[:2, 0] = weight[40:60, 1] = weight[:, 2] = 1
    squares = weight * np.random.default_rng(0).random((100, 3))
    squares[:, 2] = 0
    squares[50, 2] = 1e4
    value, low, high = with_interval(FORMULAS["rmse"], {"weight": weight, "error²": squares})
    assert np.isfinite(value).all() and np.isnan([low[0], high[0]]).all()
    assert (low[1:] < value[1:]).all() and (value[1:] < high[1:]).all()
    assert (high[1:] < 10 * value[1:]).all()
