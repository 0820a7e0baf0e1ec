"""Each way in which a ranking could lead a reader to a false conclusion."""

import csv
import io

import pytest

from firnline.planning.lenient import plan_leniently
from firnline.results.ranking.board import rank
from firnline.results.ranking.rows import as_csv
from firnline.results.ranking.terminal import run_lines, setting_lines
from firnline.results.report.standings import leaderboard_page
from firnline.results.status.survey import survey
from tests.quick import DATASET, finish, write_member
from tests.results.report.pages import Page

LUCKY = """
    def train(trial):
        if trial.params["lr"] == 1 and trial.seed:
            raise ValueError("diverged")
        return {"loss": 2 - trial.params["lr"] + trial.seed, "loss_naive": 9}
"""
GRID = {"trainer": "lucky.py:train", "metric": "loss", "mode": "min"}
GRID["grid"] = {"params.lr": [0.1, 0.5, 1], "seed": [0, 1, 2]}

# The first trial is the best throughout, unless `late` lets the second overtake it.
SEARCH_CODE = """
    import json

    def train(trial):
        [plan] = [file for up in trial.checkpoint_dir.parents for file in up.glob("plan.json")]
        settings = json.loads(plan.read_text())["settings"]
        before = trial.source and (trial.source.checkpoint_dir / "weights").read_text()
        (trial.checkpoint_dir / "weights").write_text(f"{before} {trial.params['x']}")
        own = trial.params[settings["scheduler"]][settings["seed"]]
        if own is None:
            raise ValueError("planted")
        is_late = trial.params.get("late") and trial.generation == 2
        return {"v": own + (trial.id != "t00") * (-0.5 if is_late else 1) - trial.generation + 1}
"""


def search(pbt, random, **more):
    params = {"x": {"uniform": [0, 1]}, "pbt": pbt, "random": random} | more.pop("params", {})
    sweep = {"trainer": "search.py:train", "population": 2, "generations": 1, "params": params}
    grid = {"scheduler": ["pbt", "random"], "seed": list(range(len(pbt)))}
    return sweep | {"metric": "v", "mode": "min", "grid": grid} | more


def ranking_of(campaign):
    planned = plan_leniently(campaign.path / "config/config.yaml", campaign.path)
    return rank(survey(planned), campaign.results)


@pytest.fixture
def ranked(campaign):
    campaign.write("lucky.py", LUCKY)
    campaign.write("search.py", SEARCH_CODE)

    def after(**sections):
        finish(campaign, status=1, **sections)
        return ranking_of(campaign)

    return after


def rows(ranking):
    return list(csv.DictReader(io.StringIO(as_csv(ranking).decode())))


def every_form(ranking):
    """As the launch, `results`, the report and the CSV have it."""
    page = leaderboard_page(ranking, []).decode().replace("&#x27;", "'").replace("&gt;", ">")
    lines = (setting_lines(ranking), run_lines(ranking))
    return [*map("\n".join, lines), page, as_csv(ranking).decode()]


def test_one_lucky_seed_does_not_win(ranked):
    ranking = ranked(sweeps={"s": GRID})
    [table] = ranking.tables
    assert [(g.rank, g.name, g.best.mean, g.shortfall) for g in table.groups] == [
        (1, "s/lr=0.5", 2.5, ""),
        (2, "s/lr=0.1", 2.9, ""),
        (3, "s/lr=1", 1, "2 failed"),
    ]
    assert table.heading["baselines"] == "naive 9"
    assert (table.lead.value, table.lead.caveat) == (pytest.approx(0.4), "lies within the noise")
    assert [run.name for run in ranking.failures] == ["s/lr=1,seed=1", "s/lr=1,seed=2"]
    found = rows(ranking)
    assert [row["params.lr"] for row in found] == ["0.5"] * 3 + ["0.1"] * 3 + ["1"] * 3
    last = found[-1]
    assert [last[n] for n in ("state", "best", "rank", "seeds", "failed_seeds")] == [
        *("failed", "", "3", "1", "2")
    ]
    with open(last["log"]) as log:
        assert "Traceback" in log.read()
    assert all("ValueError: diverged" in text for text in every_form(ranking))
    assert Page(leaderboard_page(ranking, [])).rows[-1][:3] == ["3", "s/lr=1", "1\n2 failed"]
    lines = setting_lines(ranking)
    assert lines[5].split() == ["3", "s", "1", "1", "of", "3", "1", "2", "failed"]
    assert lines[-1].endswith(last["log"])


def test_nor_does_a_setting_whose_other_seeds_are_unfinished_or_dropped(ranked, campaign):
    ranked(sweeps={"s": GRID})
    campaign.configure(sweeps={"s": GRID | {"grid": {"params.lr": [0.1, 1], "seed": 0}}})
    leader = ranking_of(campaign).tables[0].leader
    assert leader.name == "s/lr=1" and "failed on 2 more seed(s)" in leader.notes[0]

    ranked(sweeps={"t": GRID | {"grid": {"params.lr": 0.1, "seed": [0, 5]}}})
    ranked(sweeps={"t": GRID | {"grid": {"params.lr": 0.5, "seed": [0]}}})
    campaign.configure(sweeps={"t": GRID | {"grid": {"params.lr": [0.1, 0.5], "seed": [0, 5]}}})
    groups = ranking_of(campaign).only(lambda group: not group.is_earlier).groups
    assert [(g.rank, g.best.mean, g.shortfall) for g in groups] == [
        (1, 4.4, ""),
        (2, 1.5, "1 not launched"),
    ]


def test_each_target_and_lead_has_a_table_of_its_own(ranked, campaign):
    write_member(campaign, "a")
    campaign.write("t.py", "def train(t): return {'rmse': t.data.lead / t.data.length}")
    windows = {"dataset": "d", "length": [1, 2], "lead": [1, 2], "targets": [["tas"], ["pr"]]}
    sweep = {"trainer": "t.py:train", "windows": "w", "metric": "rmse", "mode": "min"}
    mixed = sweep | {"scheduler": "random", "population": 2, "generations": 1}
    mixed["accept"] = "unlike-tasks"
    ranking = ranked(
        datasets={"d": DATASET}, windows={"w": windows}, sweeps={"s": sweep, "m": mixed}
    )
    *tables, searched = ranking.tables
    assert {(t.heading["target"], t.heading["task"]) for t in tables} == {
        (f"{name}, lead {lead}", "lead, targets") for name in ("tas", "pr") for lead in (1, 2)
    }
    for table in tables:
        assert [(g.rank, g.values["variant.length"]) for g in table.groups] == [(1, 2), (2, 1)]
        assert (
            table.heading["data"].startswith("windows/w/") and "datasets/d" in table.heading["data"]
        )
    assert searched.heading["target"] == "tas or pr, lead 1 or 2" and len(searched.notes) == 2
    assert all("pr, lead 2" in text and "unit: mm" not in text for text in every_form(ranking))


def test_programs_with_their_own_data_or_their_own_lead_are_kept_apart(ranked, campaign):
    for name in "ab":
        campaign.write(f"{name}.py", "def train(trial): return {'loss': 1}")
    sweep = {"trainer": "a.py:train", "metric": "loss", "mode": "min"}
    ranking = ranked(
        sweeps={
            "a": sweep,
            "again": sweep | {"params": {"target": 0.9}},
            "b": sweep | {"trainer": "b.py:train"},
            "both": sweep | {"grid": {"trainer": ["a.py:train", "b.py:train"]}},
            "far": sweep | {"grid": {"params.lead": [1, 6]}},
        }
    )
    assert [[group.first.status.name for group in table.groups] for table in ranking.tables] == [
        *(["a", "again"], ["b"], ["both", "both"], ["far"], ["far"])
    ]


@pytest.mark.parametrize(
    "unlike, named",
    [
        ({"population": 3}, "calls: 2 -> 3; population: 2 -> 3"),
        ({"params": {"x": {"uniform": [0, 2]}}}, "params.x.uniform: [0.0, 1.0] -> [0.0, 2.0]"),
        ({"inputs": "lucky.py"}, "the content of `inputs:`"),
    ],
)
def test_a_random_search_that_differs_in_more_is_no_control(ranked, unlike, named):
    other = search([1], [2], scheduler="random", grid=None, **unlike)
    ranking = ranked(sweeps={"s": search([1], [2], scheduler="pbt", grid=None), "r": other})
    pbt, random = ranking.groups
    assert (pbt.gain, random.is_control, random.search) == (None, False, "random")
    assert all("r is not its control" in text and named in text for text in every_form(ranking))


@pytest.mark.parametrize(
    "pbt, random, gain, caveat",
    [
        ([1], [3], 2, "rests on one seed"),
        ([1, 4, 4], [4, 3, 5], 1, "lies within the noise"),
        ([1, 11, 21], [2, 12, 22], 1, "lies within the noise"),
        ([1, 1.25, 1.5], [5, 5.5, 5.25], 4, None),
    ],
)
def test_a_gain_over_a_matching_control_comes_with_its_caveat(ranked, pbt, random, gain, caveat):
    ranking = ranked(sweeps={"s": search(pbt, random)})
    own, control = ranking.groups
    assert (own.gain.value, own.gain.caveat, control.search) == (gain, caveat, "control")
    assert float(rows(ranking)[0]["gain_over_control"]) == gain
    for text in every_form(ranking):
        assert (f"control {caveat or ''}." in text) == bool(caveat) and "No gain" not in text


def test_there_is_no_gain_over_a_control_with_failures(ranked):
    own, _ = ranked(sweeps={"s": search([1, 2], [5, None])}).groups
    assert own.gain is None and "has 1 failed" in own.notes[0]


@pytest.mark.parametrize("late", [False, True])
def test_a_winner_that_took_no_exploit_is_pointed_out(ranked, late):
    sweep = search([1], [1], scheduler="pbt", grid=None, generations=2, params={"late": late})
    ranking = ranked(sweeps={"s": sweep})
    [run] = ranking.runs
    assert (run.finish.exploits, run.finish.winner_exploits) == (1, int(late))
    assert [("took no exploit" in text) for text in every_form(ranking)] == [not late] * 4


def test_samples_and_nested_params_have_columns_and_pool_their_seeds(ranked, campaign):
    campaign.write(
        "n.py", "def train(t): return {'v': t.params['o']['lr'] + t.params['o']['seed']}"
    )
    params = {"o": {"lr": {"uniform": [0, 1]}, "name": "adam", "seed": 0}}
    sweep = {"trainer": "n.py:train", "metric": "v", "mode": "max", "params": params, "samples": 3}
    ranking = ranked(sweeps={"s": sweep | {"grid": {"params.o.seed": [0, 2]}}})
    [table] = ranking.tables
    rates = [group.values["params.o.lr"] for group in table.groups]
    assert [group.best.mean - 1 for group in table.groups] == pytest.approx(sorted(rates)[::-1])
    assert {run.name for run in ranking.runs} == {
        f"s/o.seed={seed},sample={index}" for seed in (0, 2) for index in range(3)
    }
    assert {row["params.o.name"] for row in rows(ranking)} == {"adam"}


def test_a_run_that_is_to_be_longer_keeps_its_score_and_says_so(ranked, campaign):
    sweep = search([1], [1], scheduler="random", grid=None)
    ranked(sweeps={"s": sweep})
    campaign.configure(sweeps={"s": sweep | {"generations": 3}})
    [group] = ranking_of(campaign).groups
    assert group.best.mean == 1 and "after 1 generation(s); 3 are asked" in group.notes[0]
