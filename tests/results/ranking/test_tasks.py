"""Which runs share a table, however their sweeps say what is predicted. Nothing is trained."""

import pytest

from firnline.core.errors import FirnlineError
from tests.campaigns import Campaign
from tests.quick import DATASET, write_member
from tests.results.ranking.test_honesty import ranking_of

SCORED = {"metric": "v", "mode": "min"}
OWN = SCORED | {"trainer": "t.py:train"}
SEARCH = OWN | {"scheduler": "random", "population": 2, "generations": 1}


@pytest.fixture
def tables(tmp_path):
    campaign = Campaign(tmp_path)
    campaign.write("t.py", "def train(trial): pass")
    campaign.write("u.py", "")
    campaign.write("a.csv", "")

    def of(windows=None, **sweeps):
        data = {"datasets": {"d": DATASET}, "windows": {"w": windows}} if windows else {}
        if windows:
            write_member(campaign, "a")
        campaign.configure(sweeps=sweeps, **data)
        found = ranking_of(campaign).tables
        assert {g.first.status.name for table in found for g in table.groups} == set(sweeps)
        return found

    return of


@pytest.mark.parametrize(
    "name, values, fact, said",
    [
        ("variable", ["tas", "pr"], "target", "tas"),
        ("data.target", ["tas", "pr"], "target", "tas"),
        ("model.lead_time", [1, 6], "target", "model.lead_time 1"),
        ("dataset", ["x", "y"], "data", "not declared; what t.py reads, dataset x"),
        ("env_id", ["x", "y"], "data", "not declared; what t.py reads, env_id x"),
    ],
)
def test_a_param_that_names_the_task_splits_a_grid(tables, name, values, fact, said):
    first, _ = tables(s=OWN | {"grid": {f"params.{name}": values}})
    assert first.heading[fact] == said


@pytest.mark.parametrize("name", ["model.target", "ppo.horizon", "leader", "data.batch_size"])
def test_other_params_do_not(tables, name):
    [table] = tables(s=OWN | {"grid": {f"params.{name}": ["a", "b"]}})
    assert len(table.groups) == 2


@pytest.mark.parametrize(
    "one, other, said",
    [
        ("--target tas", "--target pr", ["tas", "pr"]),
        ("--targets tas pr --lr 1", "--targets tas psl", ["tas+pr", "tas+psl"]),
        ("--lead-time=1", "--lead-time 6 out", ["lead_time 1", "lead_time 6"]),
        ("+data.lead=1", "data.lead=6", ["data.lead 1", "data.lead 6"]),
        ("--lead {h}", "--lead 6", ["lead 3", "lead 6"]),
        ("--lead {h}", "--lead 3 --target 0.9", ["lead 3"]),
    ],
)
def test_a_commands_options_name_its_task(tables, one, other, said):
    sweeps = {
        name: SCORED | {"command": f"python t.py --h {{h}} {words}", "params": {"h": 3}}
        for name, words in (("a", one), ("b", other))
    }
    assert [table.heading["target"] for table in tables(**sweeps)] == said


def test_programs_may_call_the_same_data_differently(tables):
    shared = SCORED | {"inputs": "a.csv"}
    [table] = tables(
        a=shared | {"command": "python t.py --data a.csv"},
        b=shared | {"command": "python u.py a.csv"},
    )
    assert len(table.groups) == 2


@pytest.mark.parametrize("space", [{"choice": [1, 6]}, {"int": [1, 6]}])
def test_a_search_that_chooses_its_lead_is_refused_or_else_warned_of(tables, tmp_path, space):
    search = SEARCH | {"params": {"lead": space}}
    (campaign := Campaign(tmp_path)).configure(sweeps={"s": search})
    with pytest.raises(FirnlineError, match=r"accept: \[unlike-tasks\]"):
        campaign.plan()
    [table] = tables(s=search | {"accept": "unlike-tasks"})
    assert table.heading["target"] == "lead 1 or 6" and "own `lead`" in table.notes[0]


def test_so_is_one_that_chooses_the_unit_of_its_score(tables):
    windows = {"dataset": "d", "length": 1, "transform": ["none", "standardize"]}
    [table] = tables(windows, s=SEARCH | {"windows": "w", "accept": "unlike-tasks"})
    assert "own `transform`" in table.notes[0]


def test_a_run_with_a_head_start_is_pointed_out(tables):
    [table] = tables(first=OWN, tuned=OWN | {"init_from": "first"})
    assert table.notes == [
        "Runs with `init_from` began with trained weights, unlike the rest: tuned."
    ]


def test_a_param_does_not_hide_the_lead_of_the_windows(tables):
    windows = {"dataset": "d", "length": 1, "lead": [1, 6]}
    found = tables(windows, s=OWN | {"windows": "w", "params": {"lead": 1}})
    assert [table.heading["target"] for table in found] == ["lead 1", "lead 6, params.lead 1"]
