"""The benchmark of search quality is fair, and keeps its suites' results apart."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from tests.benchmarks.search.measuring import Suite, logged, measure
from tests.benchmarks.search.methods import firnline
from tests.benchmarks.search.rivals import quick_ucb

CONTROL = partial(firnline, scheduler="random")


def test_a_shared_log_gives_each_suite_its_own_results(tmp_path):
    short = Suite(["cart-pole"], {"control": CONTROL}, [], generations=2, seeds=range(1))
    log = tmp_path / "log"
    for suite in (short, replace(short, generations=3), short):
        measure(suite, log)
    assert [row["calls"] for row in logged(log).values()] == [12, 18]
    assert len(log.read_text().splitlines()) == 2


def test_the_quick_form_of_rays_acquisition_gives_rays_values():
    from ray.tune.schedulers import pb2_utils
    from sklearn.gaussian_process import GaussianProcessRegressor

    rng = np.random.default_rng(0)
    x, fixed, points = rng.random((12, 5)), rng.random(2), rng.random((4, 3))
    model, widened = (
        GaussianProcessRegressor(pb2_utils.TV_SquaredExp(), optimizer=None).fit(rows, rows[:, 2:3])
        for rows in (x[:10], x)
    )
    expected = [pb2_utils.UCB(model, widened, point, fixed) for point in points]
    assert quick_ucb(model, widened, fixed)(points) == pytest.approx(np.ravel(expected))
