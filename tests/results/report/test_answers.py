"""What a colleague asks of a report: what won, what failed, and where the weights came from."""

import dataclasses
import html
import json
import re
import shutil

import pytest

from firnline.planning.lenient import plan_leniently
from firnline.results.ranking.board import rank
from firnline.results.report import contents, failures, grids, order, predictions, progress
from firnline.results.report.drawing import plain_style, png
from firnline.results.report.standings import leaderboard_figure
from firnline.results.status.survey import survey
from tests import chain
from tests.campaigns import REPO, Campaign
from tests.quick import DATASET, SWEEP, WINDOWS, finish, write_member
from tests.results.report.pages import Page, assemble, files_of

CODE = """
    import os

    def descend(depth):
        return descend_further(depth - 1) if depth else {}["rate"]

    def descend_further(depth):
        return descend(depth)

    def fit(trial):
        lr, name = trial.params["lr"], trial.params["opt"]["name"]
        os.write(1, b"\\x1b[31mepoch 1\\x1b[0m\\n10%\\r100%\\n")
        if lr == 1 and trial.seed:
            try:
                descend(30)
            except KeyError as error:
                raise FloatingPointError("diverged") from error
        loss = {0.01: 2, 0.1: 1, 1: 0.5}.get(lr, lr) + 4 * (name == "sgd") + trial.seed / 100
        return {"error": loss, "error_mean": 9, "error_persistence": 0.75}

    def climb(trial):
        has_copied = bool(trial.source) and trial.source.trial_id != trial.id
        loss = float((trial.source.checkpoint_dir / "w").read_text()) if trial.source else 99
        loss -= trial.params["opt"]["lr"] / 99 + has_copied * (trial.generation != 3)
        (trial.checkpoint_dir / "w").write_text(str(loss))
        return {"loss": loss}

    def fragile(trial):
        if trial.id == "t00":
            raise ValueError("too wide")
        return {"loss": 1, "params": len({**trial.params})}

    def load(trial):
        return lambda pointers: trial.data.gather(pointers)[:, -1]

    def double(d):
        return d * 2

    def lost(d):
        return d.nothing
"""
FIT = {"trainer": "own.py:fit", "metric": "error", "mode": "min"}
GRID = FIT | {
    "params": {"opt": {"name": "adam"}},
    "grid": {"params.lr": [0.01, 0.1, 1], "params.opt.name": ["adam", "sgd"], "seed": [0, 1]},
}
HALVING = SWEEP | {"scheduler": "halving", "population": 4, "survivors": {1: 2}, "windows": "w"}
CONFIG = {
    "datasets": {
        "d": DATASET,
        "twice": {"from": "d", "derive": "own.py:double"},
        "bad": {"from": "d", "derive": "own.py:lost"},
    },
    "windows": {"w": WINDOWS},
    "sweeps": {
        "nn": GRID,
        "pbt": chain.SWEEP
        | {
            "trainer": "own.py:climb",
            "generations": 5,
            "params": {"opt": {"lr": {"uniform": [1, 9]}}},
        },
        "wide": HALVING,
        "fine": SWEEP | {"init_from": "wide"},
        "fragile": SWEEP | {"trainer": "own.py:fragile", "generations": 1},
    },
    "predictions": {"held_out": {"model": "wide", "predictor": "own.py:load"}},
}


def own_campaign(path):
    shutil.copy(REPO / "tests/chain.py", path)
    campaign = Campaign(path)
    campaign.write("own.py", CODE)
    return campaign


def without_figures(campaign):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(contents, "png", lambda figure: b"")
        patch.setattr(contents, "_run_figures", lambda run: ())
        return assemble(campaign)


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    campaign = own_campaign(tmp_path_factory.mktemp("answers"))
    write_member(campaign, "a")
    write_member(campaign, "b", shift=100)
    finish(campaign, CONFIG, status=1)
    finish(campaign, CONFIG | {"sweeps": CONFIG["sweeps"] | {"again": HALVING}}, status=1)
    return campaign, without_figures(campaign)


def page_of(made, start):
    pages = (dict(s.files).get("Summary") for s in made.sections if s.title.startswith(start))
    [file] = filter(None, pages)
    return Page(file.read_text())


def grids_of(campaign):
    planned = plan_leniently(campaign.path / "config/config.yaml", campaign.path)
    return list(grids.grids(rank(survey(planned), campaign.results)))


def marks(axes):
    return {line.get_label(): line.get_xydata().tolist() for line in axes.lines}


def test_the_first_page_says_what_won_by_how_much_and_what_failed(reported):
    text = Page(reported[1].introduction).text.replace("\xa0", " ")
    won, _, failed = text.partition("What failed")
    assert "17 run(s): 15 finished, 2 failed." in won and "not finished" not in text
    assert "nn/lr=0.1,opt.name=adam won with 1.005 ± 0.0071 on 2 seeds." in won
    assert "That is 1 better than the next, nn/lr=0.01,opt.name=adam." in won
    assert "It is 0.255 worse than the best baseline, persistence (0.75), and 8 better" in won
    assert failed.count("FloatingPointError: diverged") == 1
    assert all(f"nn/lr=1,opt.name={name},seed=1" in failed for name in ("adam", "sgd"))
    assert "no attribute 'nothing'" in failed and "datasets/bad" in failed
    assert "1 call(s) failed in runs that finished: fragile." in failed


@pytest.mark.parametrize(
    "grid, later, words",
    [
        ({"params.lr": [3, 4]}, {}, "ranks first with 3 on one seed. That is 1 better than"),
        ({"params.lr": [3, 4]}, {"params.lr": [2, 3, 4]}, "lr=3 leads so far with 3"),
        ({"params.lr": [3, 4]}, {"params.lr": [4]}, "no longer asks for, ranks above it"),
        ({"params.lr": [2, 0.01]}, {}, "shares the lead"),
        ({"params.lr": [3, 1], "seed": [0, 1]}, {}, "lr=1 scores 2.5 better, but has 1 failed"),
    ],
)
def test_a_doubtful_lead_is_not_called_a_win(tmp_path, grid, later, words):
    campaign, sweep = own_campaign(tmp_path), FIT | {"params": {"opt": {"name": "adam"}}}
    finish(campaign, sweeps={"s": sweep | {"grid": grid}}, status=1)
    campaign.configure(sweeps={"s": sweep | {"grid": later or grid}})
    text = Page(without_figures(campaign).introduction).text
    assert words in text and " won with" not in text


def test_a_failed_run_shows_its_cause_its_whole_traceback_and_its_log(reported):
    text = page_of(reported[1], "nn/lr=1,opt.name=adam,seed=1").text
    assert "Failed: The call failed. t00: FloatingPointError: diverged" in text
    trace, _, log = text.partition("The call's log")
    assert trace.count("in descend_further") == 30 and "KeyError: 'rate'" in trace
    assert trace.endswith("FloatingPointError: diverged") and "epoch 1" not in trace
    assert "g0001-a2.log" in log and "epoch 1\n100%\nTraceback" in log


def test_a_failed_dataset_and_a_failed_call_show_theirs(reported):
    assert "return d.nothing" in page_of(reported[1], "bad").text
    fragile = page_of(reported[1], "fragile")
    assert ["t00-g0001", "ValueError: too wide"] in fragile.rows
    assert 'raise ValueError("too wide")' in fragile.text


def test_a_killed_job_shows_what_its_call_printed_last(tmp_path):
    campaign = own_campaign(tmp_path)
    sweep = FIT | {"params": {"lr": 1, "opt": {"name": "adam"}}, "seed": 1}
    [run] = finish(campaign, sweeps={"s": sweep}, status=1)
    (run / "jobs/main/attempt-0001.json").write_text(
        '{"part": "main", "hosts": [], "start": "2000", "log": "jobs/main/attempt-0001.log"}'
    )
    (run / "trials/t00/g0001-a1.log").write_bytes(b"x" * 10**6 + b"\n\xff step 7")
    made = without_figures(campaign)
    text = page_of(made, "s ").text
    assert "Stopped" in text and "step 7" in text and len(text) < 2 * failures._MOST_BYTES
    assert ["stopped", "s"] in Page(made.introduction).rows


def test_a_job_that_lsf_ended_shows_lsfs_report_and_no_earlier_traceback(reported):
    campaign, _ = reported
    planned = plan_leniently(campaign.path / "config/config.yaml", campaign.path)
    key = next(k for k in survey(planned).keys if k.state == "failed" and k.name == "nn")
    log = campaign.write("submission-1.log", "loading")
    campaign.write("submission-1.lsf.log", "TERM_MEMLIMIT")
    ended = dataclasses.replace(key, cause="it ran out of memory", log=str(log))
    text = "".join(failures.failure(ended))
    assert "<h2>Traceback" not in text and "Failed: it ran out of memory" in text
    assert "loading" in text.partition("TERM_MEMLIMIT")[0] and "TERM_MEMLIMIT" in text


def test_a_winner_shows_every_generation_with_its_settings_and_its_weights(reported):
    campaign, made = reported
    [lineage], [folder], page = (
        campaign.lineages("pbt"),
        campaign.folders("pbt"),
        page_of(made, "pbt"),
    )
    by_id = {c["id"]: c for c in lineage["checkpoints"]}
    line = [by_id[lineage["best"]["checkpoint_id"]]]
    while line[0]["parent_id"]:
        line.insert(0, by_id[line[0]["parent_id"]])
    start = page.rows.index(["generation", "checkpoint", "loss", "opt.lr", "what happened"]) + 1
    rows = page.rows[start : start + len(line)]
    assert [row[:4] for row in rows] == [
        [str(n), c["id"], f"{c['metrics']['loss']:.4g}", f"{c['params']['opt']['lr']:.4g}"]
        for n, c in enumerate(line, 1)
    ]
    copies = [c for c in line[1:] if not c["parent_id"].startswith(c["trial_id"])]
    assert copies and all(
        f"copied {c['parent_id']}" in rows[c["generation"] - 1][4] for c in copies
    )
    assert ["weights", str(folder / line[-1]["path"])] in page.rows
    assert ["opt.lr", repr(line[-1]["params"]["opt"]["lr"])] in page.rows
    assert ["git commit", "none: the campaign had no commit at the launch"] in page.rows


def test_cut_trials_starting_weights_and_shared_training_are_told(reported):
    campaign, made = reported
    [wide] = campaign.lineages("wide")
    first = [c for c in wide["checkpoints"] if c["generation"] == 1]
    cut = sorted(c["trial_id"] for c in sorted(first, key=lambda c: c["metrics"]["loss"])[2:])
    assert ["trials cut", f"2 after generation 1: {', '.join(cut)}"] in page_of(made, "wide").rows
    before, _, own = page_of(made, "fine").text.partition("In this run")
    winner = wide["best"]["checkpoint_id"]
    assert winner in before.partition(f"In wide ({wide['key']})")[2]
    assert f"start from {winner} of sweeps/wide/{wide['key']}" in own
    assert f"took over 6 call(s) from sweeps/wide/{wide['key']}" in page_of(made, "again").text


def test_predictions_and_derived_datasets_say_what_they_are_made_from(reported):
    campaign, made = reported
    [wide], [source] = campaign.lineages("wide"), campaign.folders("d", "datasets")
    rows = page_of(made, "held_out").rows
    assert ["model", f"{wide['best']['checkpoint_id']} of sweeps/wide/{wide['key']}"] in rows
    assert ["period", "2000-02-04 to 2000-02-09"] in rows and [
        "targets",
        "pr (mm), tas (K)",
    ] in rows
    assert "Last forecast" in files_of(made, "Predictions")
    [(_, figure)] = predictions.last_forecast(campaign.folders("held_out", "predictions")[0], "p")
    tas = next(axes for axes in figure.axes if axes.get_title("left") == "tas")
    assert tas.collections[0].get_array()[:, 0].tolist() == pytest.approx([48, 58, 68, 78])
    rows = page_of(made, "twice").rows
    assert ["derived by", "own.py:double"] in rows and ["from", f"datasets/d/{source.name}"] in rows


def test_leaders_come_first_and_a_failure_keeps_its_page(reported, monkeypatch):
    def titles(made):
        return [s.title for s in made.sections if s.category == "Runs" and s.title[:3] == "nn/"]

    campaign, made = reported
    states = [title.rpartition(", ")[2] for title in titles(made)]
    assert states == [f"rank {n}" for n in (1, 1, 2, 2, 3, 3, 4, 4, 5)] + [
        "failed",
        "rank 6",
        "failed",
    ]
    runs = [s.title.endswith("rank 1") for s in made.sections if s.category == "Runs"]
    assert runs == sorted(runs, reverse=True)
    monkeypatch.setattr(order, "MOST_PAGES", 2)
    monkeypatch.setattr(order, "MOST_DRAWN", 2)
    few = without_figures(campaign)
    assert [title.rpartition(", ")[2] for title in titles(few)] == ["rank 1"] * 2 + ["failed"] * 2
    assert few.notes == ["Of 17 runs, 4 have a page."]


@pytest.mark.parametrize("region", [{"lat": [15, 25], "lon": [25, 35]}, {"lat": [15, 25]}])
def test_forecasts_of_several_leads_on_a_point_or_a_line_can_be_drawn(tmp_path, region):
    campaign = own_campaign(tmp_path)
    write_member(campaign, "a")
    code = "def load(t):\n    return lambda pointers: t.data.gather_targets(pointers)"
    campaign.write("truth.py", code)
    *_, folder = finish(
        campaign,
        datasets={"d": DATASET | {"region": region}},
        windows={"w": {"dataset": "d", "length": 2, "horizon": 2, "targets": "tas"}},
        sweeps={"s": {"trainer": "chain.py:train", "windows": "w"}},
        predictions={"p": {"model": "s", "predictor": "truth.py:load"}},
    )
    [(_, figure)] = predictions.last_forecast(folder, "p")
    assert "the forecast for 2000-02-08" in figure.get_suptitle()
    assert figure.axes[0].collections[-1].get_array().max() == pytest.approx(58)


def test_a_grid_has_its_scores_against_each_param(reported):
    campaign, made = reported
    assert set(files_of(made, "Grids")) == {"Score by param"}
    [grid] = grids_of(campaign)
    with plain_style():
        [(_, figure)] = grids.grid_figures(grid)
        png(figure)
    lr, name = figure.axes
    assert (lr.get_xlabel(), lr.get_xscale(), name.get_xlabel()) == ("lr", "log", "opt.name")
    assert [label.get_text() for label in name.get_xticklabels()] == ["adam", "sgd"]
    drawn = marks(lr)
    assert drawn["the best setting"] == [[0.1, 1.005]]
    assert drawn["the best setting at each value"] == [[0.01, 2.005], [0.1, 1.005]]
    assert drawn["a run whose other seeds failed or are not done"] == [[1, 0.5], [1, 4.5]]
    assert [x for x, _ in drawn["failed, so without a score"]] == [1, 1]
    assert sorted(y for x, y in marks(name)["a run"] if x == 1) == [5, 5.01, 6, 6.01]


@pytest.mark.parametrize("mode, sign", [("min", 1), ("max", -1)])
def test_a_diverged_run_flattens_no_figure_and_a_failure_lies_at_the_bad_end(tmp_path, mode, sign):
    campaign = Campaign(tmp_path)
    campaign.write("t.py", f"def fit(t): return {{'error': {sign} / t.params['x']}}")
    sweep = FIT | {"trainer": "t.py:fit", "mode": mode, "grid": {"params.x": [2, 1, 1e-250, 0]}}
    finish(campaign, sweeps={"s": sweep}, status=1)
    [(_, figure)] = grids.grid_figures(*grids_of(campaign))
    [axes] = figure.axes
    [board] = leaderboard_figure(rank(survey(campaign.plan()), campaign.results)).axes
    assert max(map(abs, [*axes.get_ylim(), *board.get_xlim()])) < 2
    assert [text.get_text() for text in board.texts] == [f"1 off the scale; mean {sign}e+250"]
    [(_, height)] = marks(axes)["failed, so without a score"]
    assert (height > 0.5) == (mode == "min")


def test_samples_are_drawn_against_their_params_and_the_best_one_names_them(tmp_path):
    campaign = own_campaign(tmp_path)
    params = {"lr": {"uniform": [2, 9]}, "opt": {"name": "adam"}}
    finish(campaign, sweeps={"s": FIT | {"samples": 4, "params": params}})
    rates = sorted(lineage["label"]["params.lr"] for lineage in campaign.lineages("s"))
    [(_, figure)] = grids.grid_figures(*grids_of(campaign))
    [axes] = figure.axes
    assert not set(axes.get_xticks()) & set(rates)
    assert marks(axes) == {"a run": [[r, r] for r in rates], "the best setting": [[rates[0]] * 2]}
    assert f"(lr={rates[0]:.4g}) ranks first" in Page(without_figures(campaign).introduction).text


@pytest.mark.parametrize(
    "values, ticks",
    [
        ([0.1, 0, 1e-5], ["0", "1e-05", "0.1"]),
        ([None, 3, True], ["3", "null", "true"]),
        ([[8, 8], [4]], ["4", "8+8"]),
        ([-1, 2, 5], ["-1", "2", "5"]),
    ],
)
def test_any_values_get_an_axis_on_which_they_lie_apart(values, ticks):
    axes = grids.new_figure(3, 2, "", False).subplots()
    places = grids._places(axes, values)
    assert [label.get_text() for label in axes.get_xticklabels()] == ticks
    assert sorted(places) == list(axes.get_xticks())


def charts_of(campaign):
    text = files_of(without_figures(campaign), "Runs")["Summary"].read_text()
    return json.loads(html.unescape(re.search('data-charts="(.*?)"', text)[1]))


LOGS = """
    import chain

    def fit(trial):
        chain.train(trial)
        for step in range(1, 301):
            trial.log(step, noise=step if step < 300 else float("inf"))
        return {"loss": 1 / trial.generation}
"""


def test_thinned_curves_keep_their_ends_and_leave_the_scores_whole(tmp_path, monkeypatch):
    campaign = own_campaign(tmp_path)
    campaign.write("t.py", LOGS)
    sweep = SWEEP | {"trainer": "t.py:fit", "params": {}, "generations": 3}
    finish(campaign, sweeps={"s": sweep})
    campaign.configure(sweeps={"s": sweep | {"generations": 2}})
    finish(campaign)
    monkeypatch.setattr(progress, "_MOST_IN_A_REPORT", 1)
    scores, noise = charts_of(campaign)
    assert (scores["is_thinned"], noise["is_thinned"]) == (False, True)
    assert [[p[:2] for p in line["points"]] for line in scores["lines"]] == [[[1, 1], [2, 0.5]]] * 2
    for first, *between, last in (line["points"] for line in noise["lines"]):
        assert (first[:2], last[:2]) == ([1, 1], [600, None]) and 50 < len(between) < 100


def test_a_damaged_ledger_costs_a_finished_run_only_its_curves(tmp_path):
    campaign = own_campaign(tmp_path)
    [run] = finish(campaign, sweeps={"s": SWEEP})
    (run / "ledger/t00-g0001.json").write_text("[")
    text = page_of(without_figures(campaign), "s ").text
    assert "Its curves cannot be read" in text and "The winner" in text
