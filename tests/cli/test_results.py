"""`results`, `best` and `logs`, the names that every command takes, and the same from Python."""

import csv
import io
import json
import os
import shutil
import subprocess
import threading
from contextlib import chdir
from pathlib import Path

import pytest

import firnline
from firnline.cli import main
from firnline.core.locking import guard
from firnline.core.records.labels import run_name
from firnline.planning.claims import launched
from firnline.planning.naming import named
from tests.campaigns import REPO, Campaign, wait_for
from tests.quick import DATASET, SWEEP, command, finish, write_member

CODE = """
    import os

    def train(trial):
        lr, width = trial.params["lr"], trial.params["width"]
        if trial.source:
            (trial.source.checkpoint_dir / "weights").read_text()
        os.write(1, f"training with {lr}\\n".encode())
        if lr == 0.01 and width == 32 and trial.seed:
            raise ValueError("diverged")
        (trial.checkpoint_dir / "weights").write_text(f"{lr} {width} {trial.seed}")
        return {"loss": abs(lr - 0.01) + 1 / width + (1 - trial.seed) / 100, "r": 1e999}
"""
AXES = {"params.lr": [0.0001, 0.001, 0.01, 0.1, 1], "params.width": [16, 32], "seed": [0, 1]}
GRID = {"trainer": "nn.py:train", "metric": "loss", "mode": "min", "grid": AXES}
LABEL = "nn/lr=0.001,width=32,seed=1"


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    """Twenty runs. The setting with the lowest score has failed on its other seed."""
    campaign = Campaign.create(tmp_path_factory.mktemp("grid") / "campaign")
    campaign.write("nn.py", CODE)
    finish(campaign, sweeps={"nn": GRID}, status=1)
    return campaign


@pytest.fixture
def ask(grid, capsys, monkeypatch):
    """The exit status, stdout and stderr."""
    monkeypatch.chdir(grid.path)
    capsys.readouterr()
    return lambda *words: (main(list(map(str, words))), *capsys.readouterr())


def test_one_command_shows_the_best_setting_and_one_line_opens_its_weights(ask):
    status, out, _ = ask("results")
    lines = out.splitlines()
    assert lines[1].split()[:5] == ["#", "run", "lr", "width", "loss"]
    assert status == 0 and lines[2].split()[:5] == ["1", LABEL, "0.001", "32", "0.04025"]
    assert "nn/lr=0.01,width=32,seed=1 failed: " in lines[-2] and Path(lines[-1][7:]).is_file()

    status, out, err = ask("best", "nn")
    assert (Path(out.removesuffix("\n")) / "weights").read_text() == "0.001 32 1"
    assert (
        f"{LABEL}: loss 0.04025, and 0.04525 ± 0.0071 over 2 seeds" in err
        and "1 run(s) failed" in err
    )
    assert (firnline.load_run("nn").checkpoint_dir() / "weights").read_text() == "0.001 32 1"
    assert "No setting is complete" in ask("best", "nn/lr=0.01,width=32")[2]


def test_csv_json_and_the_dataframe_hold_the_same_rows(ask):
    table = list(csv.DictReader(io.StringIO(ask("results", "nn", "--csv")[1])))
    objects, frame = json.loads(ask("results", "--json")[1]), firnline.load_results("nn")
    assert len(table) == 20 and list(table[0]) == list(objects[0]) == list(frame.columns)
    for column in ("name", "params.lr", "params.width", "rank"):
        values = [each[column] for each in objects]
        assert [row[column] for row in table] == list(map(str, values))
        assert list(frame[column]) == values
    assert (frame.state == "failed").sum() == frame.best.isna().sum() == 1
    assert frame["metrics.loss"].equals(frame.best)
    assert [each["seed"] for each in json.loads(ask("results", LABEL, "--json")[1])] == [1, 0]


@pytest.mark.parametrize(
    "form",
    [
        LABEL,
        "nn/seed=1, params.width=32,lr=1e-3",
        "sweeps/nn params.lr=0.001 params.width=32 seed=1",
        "lr=0.001,width=32,seed=1,metric=loss",
        "nn/{key}",
        "nn/{key:.5}",
        "{key:.5}",
        "results/sweeps/nn/{key}/",
        "{weights}",
    ],
)
def test_every_command_takes_a_run_by_the_same_names(ask, form):
    weights = ask("best", "nn")[1].strip()
    key = Path(weights).parts[-4]
    name = form.format(key=key, weights=weights)
    assert ask("best", name)[1].strip() == weights == str(firnline.load_run(name).checkpoint_dir())
    assert ask("lineage", name)[1].startswith(f"nn/{key}")
    assert f"{key}/trials" in ask("logs", name)[1]
    assert f"ok      sweeps/nn/{key}\nChecked" in ask("verify", name)[1]
    refusal = "is only a part of" if name == weights else "the config asks for it"
    assert refusal in (said := ask("gc", name)[2]) and f"sweeps/nn/{key}" in said
    assert [each["key"] for each in json.loads(ask("status", "--json", name)[1])["keys"]] == [key]
    assert ask("cancel", name)[1].startswith("Nothing of")


@pytest.mark.parametrize(
    "words, said",
    [
        (["lineage", "nn/lr=0.1"], "has several runs. Name one:\n  nn/"),
        (["logs", "nn"], "has several runs"),
        (["best", "nn/lr=7"], "nn has no run with lr=7. It has:"),
        (["results", "nnn"], "Did you mean 'nn'?"),
        (["cancel", "nn/xyz"], "No key of"),
        *(([name, ""], "is empty") for name in ("cancel", "gc", "best", "status")),
        (["best", "nn", "--max", "r"], "No setting has a finite r"),
        (["logs", "~no-such-user/nn"], "no such user"),
        (["gc", "backup/results/sweeps/nn"], "No stored sweep or key"),
        (["best", "nn/lr=0.01,width=32,seed=1"], "has finished"),
    ],
)
def test_a_name_that_fits_no_run_or_several_is_refused(ask, words, said):
    status, out, err = ask(*words)
    assert (status, out) == (1, "") and said in err


def test_commands_find_the_campaign_from_a_folder_in_it(ask, monkeypatch):
    weights = Path(ask("best", "nn")[1].strip())
    run = weights.parents[2]
    monkeypatch.chdir(run)
    assert ask("best", "nn")[1] == ask("best", ".")[1] == f"{weights}\n"
    assert len(json.loads(ask("status", "--json")[1])["keys"]) == 20
    assert ask("logs", LABEL)[1].startswith("==> trials/t00/")


def test_a_copy_of_a_run_or_of_its_lineage_opens_without_a_campaign(ask, monkeypatch, tmp_path):
    run = firnline.load_run("nn")
    shutil.copytree(run.folder, tmp_path / "copy")
    shutil.copy(run.folder / "lineage.json", tmp_path / "kept.json")
    monkeypatch.chdir(tmp_path)
    for name in ("copy", "kept.json"):
        assert firnline.load_run(name).best == run.best
        assert ask("lineage", f"./{name}")[1].startswith(f"nn/{run.lineage.key}")
    assert repr(run).startswith(f"<Run {LABEL}, ") and len(repr(run)) < 120


def test_a_closed_pipe_ends_a_command_in_silence(grid):
    reader, writer = os.pipe()
    os.close(reader)
    env = grid.environment({"PYTHONUNBUFFERED": ""})
    done = subprocess.run(
        ["firnline", "results", LABEL],
        cwd=grid.path,
        env=env,
        stdout=writer,
        stderr=subprocess.PIPE,
    )
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_a_notebook_finds_its_campaign(grid, monkeypatch, tmp_path):
    (grid.path / "notebooks").mkdir()
    monkeypatch.chdir(grid.path / "notebooks")
    run = firnline.load_run(LABEL)
    monkeypatch.chdir(tmp_path)
    assert firnline.load_run(LABEL, grid.path) == firnline.load_run(run.folder.parent) == run
    with pytest.raises(firnline.FirnlineError, match="a name needs the config"):
        firnline.load_run(LABEL)


def test_logs_have_what_the_trainer_printed_and_can_be_followed(ask, grid):
    name = "nn/lr=0.01,width=32,seed=1"
    out = ask("logs", name)[1]
    assert out.index("training with 0.01") < out.index("attempt-0001.log <==")
    assert "ValueError: diverged" in out

    run = grid.path / Path(out.split()[1]).parents[2]
    is_held, printed = threading.Event(), grid.path / "followed"

    def job():
        with guard.hold(run / "jobs/main/guard"):
            is_held.set()
            wait_for(lambda: "diverged" in printed.read_text())
            (run / "trials/t00/g0001-a2.log").write_text("last words\n")

    with printed.open("w") as file:
        (thread := threading.Thread(target=job)).start()
        is_held.wait()
        process = grid.spawn("firnline", "logs", "-f", name, stdout=file)
        assert process.wait(120) == 0
    thread.join()
    (run / "trials/t00/g0001-a2.log").unlink()
    assert printed.read_text().endswith("g0001-a2.log <==\nlast words\n")


def test_best_keeps_to_the_config_and_to_one_task(campaign, capsys):
    campaign.write("nn.py", CODE)
    sweep = GRID | {"params": {"width": 16}}
    [earlier] = finish(campaign, sweeps={"nn": sweep | {"grid": {"params.lr": 0.01}}})
    [current] = finish(campaign, sweeps={"nn": sweep | {"grid": {"params.lr": 1}}})
    text = command(campaign, capsys, "best", "nn")[1]
    assert text.startswith(str(current)) and f"nn/{earlier.name}, ranks higher" in text
    assert command(campaign, capsys, "gc", "--yes", "nn/lr=0.01")[0] == 0 and not earlier.exists()

    leads = sweep | {"grid": {"params.lr": 1, "params.lead": [1, 6]}, "accept": "unused-param"}
    finish(
        campaign,
        sweeps={"far": leads, "plain": leads | {"mode": None, "grid": AXES | {"params.lr": 1}}},
    )
    status, text = command(campaign, capsys, "best", "far")
    assert status == 1 and "2 tasks" in text and "far/lead=6,lr=1" in text
    status, text = command(campaign, capsys, "best", "plain")
    assert status == 1 and "--min or --max" in text
    for option, name in ("--min", "width=32,seed=1"), ("--max", "width=16,seed=0"):
        assert (
            f"plain/lr=1,{name}: loss"
            in command(campaign, capsys, "best", "plain", option, "loss")[1]
        )
    assert "Did you mean 'loss'?" in command(campaign, capsys, "results", "--min", "los")[1]


def test_after_an_edit_names_still_reach_the_runs_that_were_launched(campaign, capsys):
    campaign.write("nn.py", CODE)
    sweep = GRID | {"params": {"width": 16}, "grid": {"params.lr": [0.01, 1]}}
    low, _ = finish(campaign, sweeps={"nn": sweep})
    campaign.write("nn.py", CODE + "    EDITED = 1")
    status, text = command(campaign, capsys, "logs", "nn/lr=1e-2")
    assert status == 0 and "training with 0.01" in text and f"log of nn/{low.name}" in text
    # No stale weights in place of today's, and no arbitrary point of a grid that has gone.
    for grid in (sweep["grid"], {"params.lr": 0.5}):
        campaign.configure(sweeps={"nn": sweep | {"grid": grid}})
        for name in ("best", "lineage"):
            status, text = command(campaign, capsys, name, "nn")
            assert status == 1 and f"\n  nn/{low.name}  lr=0.01\n" in text


@pytest.mark.parametrize("name", ["s", "s/", "results/sweeps/s"])
def test_a_sweep_with_one_earlier_run_still_means_that_run(campaign, capsys, name):
    [run] = finish(campaign, sweeps={"s": SWEEP})
    campaign.configure(sweeps={"s": SWEEP | {"grid": {"seed": [1, 2]}}})
    assert command(campaign, capsys, "lineage", name)[1].startswith(f"s/{run.name}: ancestry")


def test_cancel_reaches_jobs_that_were_launched_before_an_edit(campaign, capsys):
    def cancel(name):
        text = command(campaign, capsys, "cancel", name)[1]
        return text, [each.folder.job().cancel_mark.exists() for each in (*old, *new)]

    sweep = GRID | {"grid": {"params.lr": [1, 2, 3]}}
    campaign.write("nn.py", CODE)
    campaign.configure(sweeps={"nn": sweep})
    with launched(campaign.plan(), print) as first:
        campaign.write("nn.py", CODE + "    EDITED = 1")
        old, new = first.planned, campaign.plan().planned
        assert cancel("nn/lr=1")[1] == [True, False, False, False, False, False]
        with launched(campaign.plan(), print):
            text, marks = cancel("nn/lr=2")
            assert marks == [True, False, False, False, True, False]
            assert text.endswith(f"to cancel it:\n  nn/{old[1].plan.key}  lr=2\n")


def test_a_table_tells_close_scores_apart_and_shows_what_a_search_chose(campaign, capsys):
    campaign.write("t.py", "def train(trial): return {'loss': 1000 + {**trial.params}['lr']}")
    sweep = {"trainer": "t.py:train", "metric": "loss", "mode": "min"}
    search = {"scheduler": "random", "population": 2, "generations": 1}
    space = {"lr": 0.5, "opt": {"beta": {"choice": [7, 7.0]}, "name": "adam"}}
    sweeps = {f"s{n}": sweep | {"params": {"lr": n / 100}} for n in (1, 2)}
    finish(campaign, sweeps=sweeps | {"search": sweep | search | {"params": space}})
    _, *lines, _, _ = command(campaign, capsys, "results")[1].splitlines()
    header, first, second, third = (line.split() for line in lines)
    assert header == ["#", "run", "lr", "opt.beta", "search", "loss", "CPU", "h"]
    assert (first[2], first[-2], second[-2], float(third[3])) == ("0.01", "1000.01", "1000.02", 7)


def test_a_run_gives_its_defaults_windows_and_predictions(campaign, monkeypatch):
    monkeypatch.chdir(campaign.path)
    write_member(campaign, "a")
    windows = {"dataset": "d", "length": [1, 2], "targets": ["tas"]}
    sweep = {"trainer": "forecast", "windows": "w", "params": {"epochs": 1, "width": 4}}
    config = {"datasets": {"d": DATASET}, "windows": {"w": windows | {"length": 3}}}
    finish(campaign, config)
    config |= {"windows": {"w": windows}, "sweeps": {"s": sweep}}
    finish(campaign, config | {"predictions": {"p": {"model": "s"}}})
    finish(campaign, config | {"predictions": {"p": {"model": "s", "split": "latest"}}})
    campaign.configure(config | {"predictions": {"p": {"model": "s"}}})

    run = firnline.load_run("s/length=2")
    assert run.best.params == {"lr": 1e-3, "width": 4, "epochs": 1, "batch_size": 32} | {
        "weight_decay": 0
    }
    assert list(firnline.load_results()["params.batch_size"]) == [32, 32]
    data, forecast = run.windows(), run.predictions()
    assert data.length == 2 and forecast.attrs["model"].endswith(run.lineage.key)
    assert forecast.tas.sizes["time"] == len(data.test)
    assert len(firnline.open_windows("results/windows/w", length=2).train) == len(data.train)
    key = campaign.folders("w", "windows")[-1]
    campaign.write(key / "figures/index.json", "{}")  # As the report leaves it.
    assert len(firnline.open_windows(key, length=2).train) == len(data.train)
    with pytest.raises(firnline.FirnlineError, match="predictions: p"):
        run.predictions("q")


def test_results_of_the_first_release_are_ranked(campaign, capsys):
    subprocess.run(
        ["tar", "-xf", REPO / "tests/formats/format-1.tar.xz"], cwd=campaign.path, check=True
    )
    for config in (None, "sweeps: {}"):
        if config:
            campaign.configure(config)
        found = json.loads(command(campaign, capsys, "results", "--json")[1])
        finished = {row["sweep"]: row for row in found if row["state"] == "finished"}
        assert finished.keys() == {"population", "pruned", "single"}
        [lineage], row = campaign.lineages("population"), finished["population"]
        best = min(c["metrics"]["loss"] for c in lineage["checkpoints"] if c["status"] == "ok")
        assert (row["rank"], row["best"], row["target"]) == (1, best, "t, lead 1")
        # The config asks for a dataset of today's version, so there the run is an earlier one.
        name = "population" if config else row["run"]
        assert command(campaign, capsys, "best", name)[1].startswith(row["weights"])


@pytest.mark.parametrize(
    "value", ["a,b=c d", "out/", ["tas", "pr"], {"a": 1}, True, None, "x" * 300]
)
def test_the_name_of_a_run_leads_back_to_it_whatever_its_values(campaign, value):
    campaign.write("s/t.py", "def train(trial): pass")
    grid = {"params.p": [value, "other"], "params.seed": [1, 2], "seed": [1, 2]}
    campaign.configure(sweeps={"s": {"trainer": "s/t.py:train", "grid": grid}})
    planned = campaign.plan()
    with chdir(campaign.path):
        for each in planned.planned:
            [found] = named(run_name("s", each.plan.label), lambda: planned)
            assert found.folder == each.folder


def test_runs_that_start_from_another_or_take_over_its_training(campaign, capsys):
    campaign.write("nn.py", CODE)
    sweep = GRID | {"grid": None, "params": {"lr": 1, "width": 16}}
    finish(campaign, sweeps={"pre": sweep})
    finish(campaign, sweeps={"pre": sweep, "same": sweep, "tuned": sweep | {"init_from": "pre"}})
    found = json.loads(command(campaign, capsys, "results", "--json")[1])
    assert [(row["name"], row["rank"], row["seeds"]) for row in found] == [
        (name, 1, 1) for name in ("pre", "same", "tuned")
    ]
    assert all((Path(row["weights"]) / "weights").exists() for row in found)
    text = command(campaign, capsys, "logs", "same")[1]
    assert "training with 1" in text and "took over" in text
