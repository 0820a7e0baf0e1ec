"""Scores as researchers' own scripts report them."""

import pytest

from firnline.results.ranking.board import rank
from firnline.results.ranking.criterion import Criterion
from firnline.results.ranking.groups import Spread
from firnline.results.report.overview import overview
from firnline.results.status.survey import survey
from tests.campaigns import Campaign
from tests.quick import DATASET, finish, write_member
from tests.results.ranking.test_honesty import every_form, ranking_of
from tests.results.report.pages import Page

SWEEP = {"trainer": "t.py:train", "metric": "v", "mode": "min"}


@pytest.fixture
def campaign(tmp_path):
    return Campaign(tmp_path)


@pytest.fixture
def scored(campaign):
    def after(metrics, grid, more=""):
        code = f"def train(t):\n    x, seed = t.params['x'], t.seed\n    return {metrics}\n"
        campaign.write("t.py", code + more)
        finish(campaign, sweeps={"s": SWEEP | {"grid": grid}}, status=1)
        return ranking_of(campaign)

    return after


def first_page(ranking):
    keys = [run.status for run in ranking.runs]
    return Page("".join(overview(ranking, keys, [], ()))).text.replace("\xa0", " ")


def test_further_scores_of_the_model_are_no_baselines(scored):
    metrics = "{'v': x, 'v_std': 0.1, 'v_t2m': x / 2, 'v_mean': 7 + seed, 'v_linear': 3 + x}"
    ranking = scored(metrics, {"params.x": [1, 2], "seed": [0, 1]})
    assert ranking.tables[0].heading["baselines"] == "mean 7.5, linear 4 to 5"
    assert "3 better than the best baseline, linear (4)" in first_page(ranking)


def test_a_bound_among_the_baselines_does_not_hide_those_that_were_beaten(scored):
    ranking = scored("{'v': x, 'v_foresight': 0, 'v_rule': 3, 'v_none': 9}", {"params.x": [1]})
    assert "foresight (0), and 2 better than rule (3)." in first_page(ranking)


def test_a_trainer_that_ignores_its_seed_has_not_won_beyond_the_noise(scored):
    ranking = scored("{'v': x}", {"params.x": [1, 2], "seed": [0, 1]})
    assert ranking.tables[0].notes == ["No score changes with the seed. Does the trainer use it?"]
    assert "ranks first with 1 ± 0" in first_page(ranking) and "all scored" in first_page(ranking)


def test_a_random_state_is_a_seed(scored):
    grid = {"params.x": [1, 2], "params.random_state": [0, 4]}
    ranking = scored("{'v': x + t.params['random_state']}", grid)
    assert [(g.name, g.best.mean) for g in ranking.groups] == [("s/x=1", 3), ("s/x=2", 4)]


def test_where_every_setting_failed_somewhere_the_luckiest_is_not_first(scored):
    metrics = "{'v': x + seed / 99 if seed < x else float('nan')}"
    ranking = scored(metrics, {"params.x": [1, 2, 2.9], "seed": [0, 1, 2, 3]})
    assert [g.shortfall for g in ranking.groups] == ["1 failed", "2 failed", "3 failed"]
    assert "s/x=2.9 ranks first" in first_page(ranking)


def test_a_setting_without_a_finite_score_says_why_it_has_no_rank(scored, campaign):
    scored("{'v': 1, 'w': x if x + seed < 3 else 1e999}", {"params.x": [1, 2], "seed": [0, 1]})
    ranking = rank(survey(campaign.plan()), campaign.results, Criterion("w", "max"))
    assert [(g.rank, g.best.mean) for g in ranking.groups] == [(1, 1), (None, None)]
    assert all("1 of 2 run(s) gave no finite w" in text for text in every_form(ranking))


def test_a_diverged_score_is_still_a_number(scored):
    ranking = scored("{'v': x * (1 + seed)}", {"params.x": [1, 1e200], "seed": [0, 1]})
    assert ranking.tables[0].lead.value == pytest.approx(1.5e200)


def test_a_test_score_of_another_metric_is_named(campaign):
    campaign.write(
        "t.py",
        """
        def train(t): return {"v": 1}
        def same(t): return {"test_v": 2}
        def other(t): return {"accuracy": 0.5}
        """,
    )
    finish(campaign, sweeps={n: SWEEP | {"evaluate": f"t.py:{n}"} for n in ("same", "other")})
    ranking = ranking_of(campaign)
    assert ranking.tables[0].notes == ["The test scores are of unlike metrics: test_v, accuracy."]
    for name, said in (("same", None), ("other", "accuracy")):
        [table] = ranking.only(lambda group, name=name: group.name == name).tables
        assert table.heading.get("test") == said


def test_the_unit_of_the_built_in_forecasts_score_is_told(campaign):
    write_member(campaign, "a")
    campaign.write("t.py", "def train(trial): pass")
    data = {"datasets": {"d": DATASET}, "windows": {"w": {"dataset": "d", "length": 2}}}
    finish(campaign, **data)
    own = SWEEP | {"windows": "w", "metric": "val_rmse"}
    campaign.configure(**data, sweeps={"own": own, "net": own | {"trainer": "forecast"}})
    [table] = ranking_of(campaign).tables
    assert table.notes == [
        "The units differ, so `forecast` scores in standard deviations.",
        "`forecast` undoes the transform before it scores. Do the others?",
    ]


@pytest.mark.parametrize(
    "values, text",
    [([0.99995, 0.99997], "0.99996 ± 1.4e-05"), ([1, 2], "1.5 ± 0.71"), ([-1.0, 1.0], "0 ± 1.4")],
)
def test_a_mean_is_not_rounded_by_more_than_its_spread(values, text):
    assert Spread.of(values).text == text
