import csv
import io
import math

import pytest

from firnline.planning.lenient import plan_leniently
from firnline.results.ranking.board import rank
from firnline.results.ranking.rows import as_csv
from firnline.results.report.drawing import plain_style
from firnline.results.report.standings import leaderboard_figure, leaderboard_page
from firnline.results.status.survey import survey
from tests.quick import finish
from tests.results.report.pages import Page

# A run's score is the sum of its seed's and its scheduler's, so every mean is known.
CODE = """
    import json

    def train(trial):
        [plan] = [file for up in trial.checkpoint_dir.parents for file in up.glob("plan.json")]
        settings = json.loads(plan.read_text())["settings"]
        own = {"pbt": -1, "pb2": 2, "random": 0}.get(settings.get("scheduler"), 0)
        return {"v": own + [10, 11, 15][settings["seed"]] + trial.params.get("seed", 0)}

    def test(trial):
        return {"test_v": -train(trial)["v"]}
"""
SWEEP = {
    "trainer": "known.py:train",
    "evaluate": "known.py:test",
    "population": 2,
    "generations": 1,
    "metric": "v",
    "mode": "min",
    "params": {"x": {"uniform": [0, 1]}},
    "accept": ["not-resumed", "unused-param"],
}


@pytest.fixture
def board(campaign):
    campaign.write("known.py", CODE)

    def after(**sweeps):
        finish(campaign, sweeps=sweeps)
        planned = plan_leniently(campaign.path / "config/config.yaml", campaign.path)
        return rank(survey(planned), campaign.results)

    return after


def gain(group):
    return group.gain and group.gain.value


def rows(board):
    return list(csv.DictReader(io.StringIO(as_csv(board).decode())))


@pytest.mark.parametrize("mode, sign", [("min", 1), ("max", -1)])
def test_seeds_are_pooled_and_set_beside_the_control(board, mode, sign):
    grid = {"seed": [0, 1, 2], "scheduler": ["pb2", "pbt", "random"]}
    ranked = board(s=SWEEP | {"grid": grid, "mode": mode})
    [table] = ranked.tables
    expected = [("pbt", 11, sign), ("random", 12, None), ("pb2", 14, -2 * sign)][::sign]
    assert [(g.first.scheduler.name, g.best.mean, gain(g)) for g in table.groups] == expected
    assert all(g.best.std == pytest.approx(math.sqrt(7)) for g in table.groups)
    assert [g.test.mean for g in table.groups] == [-mean for _, mean, _ in expected]

    row = next(row for row in rows(ranked) if (row["scheduler"], row["seed"]) == ("pbt", "2"))
    numbers = [float(row[name]) for name in ("best", "test", "mean", "control_mean", "seeds")]
    assert numbers == [14, -14, 11, 12, 3] and len(rows(ranked)) == 9
    header, *shown = Page(leaderboard_page(ranked, [])).rows
    cells = next(dict(zip(header, row, strict=True)) for row in shown if "PBT" in row)
    assert [cells[n].replace("\xa0", " ") for n in ("score", "control", "gain")] == [
        "11 ± 2.6",
        "12 ± 2.6",
        f"{sign:+}",
    ]
    with plain_style():
        dots = [sorted(line.get_xdata()) for line in leaderboard_figure(ranked).axes[0].lines]
    assert [9, 10, 14] in dots


def test_a_control_is_the_same_search_on_the_same_seeds(board):
    [table] = board(
        pbt=SWEEP | {"scheduler": "pbt", "seed": 2, "quantile": 0.5},
        larger=SWEEP | {"scheduler": "pbt", "population": 3},
        longer=SWEEP | {"scheduler": "pbt", "generations": 2},
        control=SWEEP | {"scheduler": "random", "grid": {"seed": [0, 2]}},
    ).tables
    gains = {group.title: gain(group) for group in table.groups}
    assert gains == {"pbt": 1, "larger": None, "longer": None, "control": None}


def test_a_single_run_that_joins_a_grid_is_pooled_and_paired(board):
    sweep = SWEEP | {"params": SWEEP["params"] | {"seed": 4}, "scheduler": "pbt"}
    board(s=sweep)
    control = sweep | {"scheduler": "random", "grid": {"params.seed": [4, 6, 50]}}
    [table] = board(s=sweep | {"grid": {"params.seed": [4, 6]}}, control=control).tables
    assert [(g.title, g.best.mean, gain(g)) for g in table.groups] == [
        ("s", 14, 1),
        ("control", 30, None),
    ]


def test_equal_scores_share_a_rank(board):
    sweep = SWEEP | {"scheduler": "random"}
    ranked = board(a=sweep, b=sweep | {"population": 3}, c=sweep | {"seed": 1})
    assert [row["rank"] for row in rows(ranked)] == ["1", "1", "3"]
    assert [row[0] for row in Page(leaderboard_page(ranked, [])).rows] == ["#", "1", "1", "3"]


def test_an_earlier_version_is_listed_and_not_pooled(board, campaign):
    sweep = SWEEP | {"scheduler": "random"}
    board(s=sweep)
    campaign.write("known.py", CODE.replace("10", "20"))
    [table] = board(s=sweep).tables
    assert [(g.best.mean, g.best.std, "earlier" in g.title) for g in table.groups] == [
        (10, None, True),
        (20, None, False),
    ]


def test_scores_on_other_data_or_without_a_direction_are_not_ranked_together(board, campaign):
    campaign.write("a.csv", "1")
    sweep = SWEEP | {"scheduler": "random"}
    plain = {"trainer": "known.py:train", "grid": {"params.seed": [0, 4]}}
    ranked = board(s=sweep, other=sweep | {"inputs": "a.csv"}, plain=plain)
    assert len(ranked.tables) == 3
    assert [(r["rank"], r["mean"]) for r in rows(ranked)] == [("1", "10.0")] * 2 + [
        ("", "12.0")
    ] * 2


def test_a_sweep_named_like_a_formula_stays_text(board, campaign):
    campaign.write("named.py", "def train(trial): return {trial.params['name']: -1}")
    names = ["=A1", "+A1", "-A1", "@A1", "\t=A1"]
    found = rows(board(s={"trainer": "named.py:train", "grid": {"params.name": names}}))
    assert [(row["metric"], row["best"]) for row in found] == [(f"'{n}", "-1.0") for n in names]
