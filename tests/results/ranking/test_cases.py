"""Ablations: which cases share a table, their differences, and the tables for a paper."""

import json

import pytest
from scipy import stats

from firnline.core.errors import FirnlineError
from firnline.results.ranking.groups import Difference, Spread
from firnline.results.ranking.paper import _difference, _latex_text, _spread
from firnline.results.report.standings import leaderboard_page
from tests.campaigns import Campaign
from tests.quick import DATASET, command, finish, write_member
from tests.results.ranking.test_honesty import ranking_of
from tests.results.report.pages import Page

CODE = """
    def train(trial):
        return {"val_v": trial.params.get("scores", [0])[trial.seed]}

    def physical(trial):
        trial.data.truth(next(trial.data.val.pointer_batches(1)))
        return train(trial)

    def test(trial):
        v = train(trial)["val_v"]
        return {"test_v": 2 * v, "test_v_naive": 99, "mae": v + 100}
"""
OWN = {"trainer": "t.py:train", "metric": "val_v", "mode": "min"}
FULL, LESS = [1.0, 5.0, 9.0], [1.5, 5.6, 9.4]
ODD = r"*a|b_ & 50% <i>\x"


@pytest.fixture(scope="module")
def ablation(tmp_path_factory):
    campaign = Campaign.create(tmp_path_factory.mktemp("cases") / "campaign")
    campaign.write("t.py", CODE)
    sweep = OWN | {"evaluate": "t.py:test", "params": {"scores": FULL}}
    sweep |= {"cases": {"full": None, ODD: {"params.scores": LESS}}, "grid": {"seed": [0, 1, 2]}}
    campaign.write("config/config.yaml", json.dumps({"sweeps": {"s": sweep}}))
    finish(campaign)
    return campaign


def test_a_case_has_its_paired_difference_from_the_first(ablation, capsys):
    first, *_, last = json.loads(command(ablation, capsys, "results", "--json")[1])
    assert (first["name"], first["difference"]) == ("s/case=full,seed=0", None)
    low, high = stats.ttest_rel(LESS, FULL).confidence_interval()
    for prefix, factor in ("", 1), ("test_", 2):
        found = [last[f"{prefix}difference{end}"] / factor for end in ("", "_low", "_high")]
        assert found == pytest.approx([0.5, low, high])
    assert last["difference_from"] == "s/case=full"
    assert "+0.5 [+0.252, +0.748]" in command(ablation, capsys, "results")[1]


def test_every_test_metric_is_shown(ablation, capsys):
    row = json.loads(command(ablation, capsys, "results", "--json")[1])[0]
    assert [row[f"test.{name}"] for name in ("test_v", "test_v_naive", "mae")] == [2, 99, 101]
    out = command(ablation, capsys, "results")[1]
    assert "test baselines: naive 99" in out and "test mae" in out and "109.4" in out
    header, first, _ = Page(leaderboard_page(ranking_of(ablation), [])).rows
    assert first[header.index("test mae")].split() == ["105", "±", "4"]


def test_tables_for_a_paper_keep_text_as_text(ablation, capsys):
    markdown = command(ablation, capsys, "results", "--format", "markdown")[1]
    assert r"| \*a\|b\_ \& 50% \<i\>\\x |" in markdown
    assert "| 3 | 5.5 ± 4.0 | +0.50 [+0.25, +0.75] | 11.0 ± 7.9 |" in markdown
    latex = command(ablation, capsys, "results", "--format", "latex")[1]
    assert r"{*}a\textbar{}b\_ \& 50\% \textless{}i\textgreater{}\textbackslash{}x &" in latex
    assert r"& $5.5 \pm 4.0$ & $+0.50\ [+0.25, +0.75]$ &" in latex


@pytest.mark.parametrize(
    "mean, std, text",
    [
        (0.123456, 0.00996, r"0.123 \pm 0.010"),
        (12345.6, 234.0, r"12350 \pm 230"),
        (1.23456e-9, 2.1e-11, r"1.235 \times 10^{-9} \pm 2.1 \times 10^{-11}"),
        (0.3, 1e-17, r"0.3 \pm 0"),
        (0.0, 0.0, r"0 \pm 0"),
        (0.123456, None, "0.1235"),
    ],
)
def test_the_spread_decides_the_digits(mean, std, text):
    assert _latex_text(_spread(Spread(mean, std))) == f"${text}$"


def test_rounding_never_moves_an_interval_across_zero():
    assert _difference(Difference(-0.2, -0.396, -0.00368, None)) == "-0.20 [-0.40, -0.004]"


def test_latex_gets_neither_ligatures_nor_greek_text():
    assert _latex_text("Δλ!`") == r"$\Delta$$\lambda$!\textasciigrave{}"


def test_hard_folds_hide_no_steady_lead_and_a_fixed_seed_parts_no_pair(campaign):
    score = "10 * t.params['fold'] + t.params['x'] * (1 + t.params['fold'] / 100 + t.seed)"
    campaign.write("t.py", f"def train(t): return {{'val_v': {score}}}")
    cases = {"a": {"params.x": 1}, "b": {"params.x": 0, "params.random_state": 0}}
    grid = {"params.fold": [0, 1], "seed": [0, 1]}
    finish(campaign, sweeps={"s": OWN | {"cases": cases, "grid": grid}})
    [table] = ranking_of(campaign).tables
    assert table.leader.difference.value == pytest.approx(-1.505) and not table.leader.notes
    assert table.lead.caveat is None


def test_cases_may_be_prepared_in_other_ways(campaign):
    campaign.write("t.py", CODE)
    campaign.write("p.py", "def make(settings, out_dir): (out_dir / 'x').touch()")
    windows = {name: {"prepare": "p.py:make", "n": name} for name in "ab"}
    cases = {name: {"windows": name} for name in windows}
    finish(campaign, windows=windows, sweeps={"s": OWN | {"cases": cases}})
    [table] = ranking_of(campaign).tables
    assert table.groups[1].difference and "cannot see their targets" in table.notes[0]


def test_cases_share_a_table_only_if_they_have_the_same_targets(campaign):
    write_member(campaign, "a")
    campaign.write("t.py", CODE)
    usual = {"dataset": "d", "length": 2, "targets": "tas"}
    windows = {
        "full": usual,
        "fewer": usual | {"inputs": "tas", "length": 4},
        "paired": usual | {"dataset": "rain", "target_dataset": "d"},
        "raw": usual | {"transform": "none"},
        "later": usual | {"split": {"train": 0.7, "val": 0.2, "test": 0.1}},
        "far": usual | {"lead": 2},
        "rain": usual | {"targets": "pr"},
    }
    cases = {name: {"windows": name} for name in windows}
    physical = OWN | {"trainer": "t.py:physical", "cases": {n: cases[n] for n in ("full", "raw")}}
    config = {
        "datasets": {"d": DATASET, "rain": DATASET | {"variables": "pr"}},
        "windows": windows,
        "sweeps": {"s": OWN | {"cases": cases}, "physical": physical},
    }
    campaign.write("config/config.yaml", json.dumps(config))
    finish(campaign)
    first, *others = ranking_of(campaign).tables
    assert {group.name: bool(group.difference) for group in first.groups} == {
        "s/case=full": False,
        "s/case=fewer": True,
        "s/case=paired": True,
        "physical/case=full": False,
        "physical/case=raw": True,
    }
    assert "windows/fewer/" in first.heading["data"] and "unit" not in first.heading
    reasons = ["another transform", "other validation or test", "another task", "other `targets`"]
    for table, reason in zip(others, reasons, strict=True):
        [group] = table.groups
        assert reason in group.notes[0] and not group.difference


def test_cases_may_name_variants_and_are_paired_by_fold(campaign):
    write_member(campaign, "a", days=range(0, 5 * 365, 5))
    campaign.write("t.py", "def train(t): return {'val_v': t.data.length * t.variant['fold']}")
    split = {"folds": 2, "by": "year", "test": [2004, 2004]}
    cases = {"long": {"variant.length": 3}, "short": {"variant.length": 1}}
    finish(
        campaign,
        datasets={"d": DATASET},
        windows={"w": {"dataset": "d", "length": [1, 2, 3], "split": split}},
        sweeps={"s": OWN | {"windows": "w", "cases": cases}},
    )
    [table] = ranking_of(campaign).tables
    short, long = table.groups
    assert (long.best.mean, long.extent, short.difference.value) == (1.5, "2 folds", -1)
    assert table.heading["average over"] == "fold"


def test_the_files_of_a_grid_keep_their_own_tables(campaign):
    for name in ("t.py", "a.csv", "b.csv"):
        campaign.write(name, CODE)
    sweep = OWN | {"grid": {"params.basin": {"files": "*.csv"}}}
    campaign.configure(sweeps={"s": sweep | {"cases": {"a": {}, "b": {"params.x": 1}}}})
    assert [len(table.groups) for table in ranking_of(campaign).tables] == [2, 2]


def test_cases_may_run_other_programs_on_other_files(campaign):
    for name in ("t.py", "u.py", "a.csv"):
        campaign.write(name, CODE)
    cases = {"a": {}, "b": {"command": "python u.py"}, "c": {"inputs": "a.csv"}}
    campaign.configure(sweeps={"s": OWN | {"cases": cases}})
    [table] = ranking_of(campaign).tables
    assert len(table.groups) == 3 and "cannot see their targets" in table.notes[0]


@pytest.mark.parametrize(
    "cases, fault",
    [
        (["a"], "expected named cases"),
        ({"a": {"dropout": 0}}, "cases.a.dropout: .* write params.dropout"),
        ({"a": {"seed": 1}}, "the grid sets this too"),
        ({"a": {}, "b": {"params.x": 1}}, "the same settings as 'a'"),
        ({"a": {}, "b": {"quantile": 0.4}}, "cases.b: .* the same settings as 'a', apart"),
        ({"a": {}, "b": {"resources": {"cpus": 2}}}, "the same settings as 'a'"),
        ({"a": {"params": {"x": 2}}}, "would drop y"),
        ({"a": {"params": {"x": 2, "z": 1}}}, "would drop y"),
        ({"a": {}, "b": {"mode": "lowest"}}, "s.cases.b.mode: expected"),
        ({"a": {}, "b": {"trainer": "no.py:f"}}, "s.cases.b.trainer: no.py does not"),
        ({"a": {}, "b": {"variant.length": 1}}, "(?s)Set it here too.*no variant fits"),
    ],
)
def test_a_wrong_case_is_named(campaign, cases, fault):
    campaign.write("t.py", CODE)
    sweep = OWN | {"params": {"x": 1, "y": 1}, "grid": {"seed": [0, 1]}, "cases": cases}
    campaign.configure(sweeps={"s": sweep})
    with pytest.raises(FirnlineError, match=fault):
        campaign.plan()


@pytest.mark.parametrize(
    "targets, metric, unit",
    [
        (["tas"], "val_rmse", "K"),
        (["tas"], "val_acc", None),
        (["tas", "pr"], "val_rmse", None),
        (["tas", "pr"], "val_pr_rmse", "mm"),
    ],
)
def test_a_unit_is_shown_where_the_score_is_known_to_have_it(campaign, targets, metric, unit):
    write_member(campaign, "a")
    data = {"datasets": {"d": DATASET}}
    data["windows"] = {"w": {"dataset": "d", "length": 1, "targets": targets}}
    finish(campaign, **data)
    sweep = {"trainer": "forecast", "windows": "w", "metric": metric, "mode": "min"}
    campaign.configure(sweeps={"s": sweep}, **data)
    [table] = ranking_of(campaign).tables
    assert table.heading.get("unit") == unit


@pytest.mark.parametrize("others", [[1, 3], [1, 2, 3]])
def test_a_draw_that_two_cases_share_counts_for_both(campaign, others):
    campaign.write("t.py", 'def train(trial): return {"val_v": trial.params["x"]}')
    spaces = {"a": [1, 2], "b": others}
    cases = {name: {"params.x": {"choice": xs}} for name, xs in spaces.items()}
    keys = finish(campaign, sweeps={"s": OWN | {"samples": 12, "cases": cases}})
    labels = [json.loads((key / "plan.json").read_text())["label"] for key in keys]
    drawn = sorted((label["case"], label["params.x"]) for label in labels)
    assert drawn == [(name, x) for name, xs in spaces.items() for x in xs]
    assert all(task.finished for task in campaign.plan().planned)
