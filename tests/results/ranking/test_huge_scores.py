"""A diverged model can score near the largest float."""

import json
import re

import pytest

from firnline.results.ranking.rows import rows
from firnline.results.report import population
from firnline.results.report.drawing import png
from firnline.results.report.grids import grid_figures, grids
from firnline.results.report.standings import leaderboard_figure
from tests.quick import finish
from tests.results.ranking.test_honesty import every_form, ranking_of
from tests.results.ranking.test_scores import first_page
from tests.results.report.test_figures import generated
from tests.train.search.test_choices import searched

HUGE = 1.7e308

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.parametrize("scores", [[[-HUGE, -1e308], [HUGE, 1e308]], [[HUGE, -HUGE], [1, HUGE]]])
def test_they_are_ranked_and_drawn(campaign, scores):
    code = f"def train(t):\n    return dict(v={scores}[t.params['x']][t.seed], v_naive={HUGE})"
    campaign.write("t.py", code)
    sweep = {"trainer": "t.py:train", "metric": "v", "mode": "min"}
    finish(campaign, sweeps={"s": sweep | {"grid": {"params.x": [0, 1], "seed": [0, 1]}}})
    ranking = ranking_of(campaign)
    assert [group.name for group in ranking.groups] == ["s/x=0", "s/x=1"]
    assert json.dumps(rows(ranking), allow_nan=False)
    assert all("e+308" in text for text in every_form(ranking))
    assert not re.search(r"\binf\b", first_page(ranking))
    assert png(leaderboard_figure(ranking))
    [grid] = grids(ranking)
    assert all(png(figure) for _, figure in grid_figures(grid))


@pytest.mark.parametrize("low", [1, -HUGE])
def test_a_population_of_them_is_drawn(low):
    run = generated(3, 3, baseline=HUGE)
    for index, checkpoint in enumerate(run.checkpoints):
        checkpoint.metrics["loss"] = low if index > 4 else HUGE
    assert png(population.scores(run)) and png(population.family_tree(run))


@pytest.mark.parametrize("scheduler", ["pbt", "pb2", "halving"])
def test_a_scheduler_decides_as_it_would_on_small_scores(scheduler):
    sweep = {"scheduler": scheduler, "params": {"lr": {"uniform": [0, 1]}}}
    small, huge = (searched(4, unit=unit, **sweep)[1] for unit in (1, HUGE / 48))
    assert [c.assignment() for c in small] == [c.assignment() for c in huge]
