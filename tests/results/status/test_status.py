import json
import os
import sys

import pytest

from tests.campaigns import wait_for
from tests.compute.lsf.launches import LSF, kill
from tests.quick import CONFIG, DATASET, SWEEP, command, contents, finish, write_member

GATED = """
    import os, pathlib, time
    import chain

    def train(trial):
        chain.train(trial)
        while trial.generation == 3 and not pathlib.Path(os.environ["GATE"]).exists():
            time.sleep(0.05)
        return {"loss": 10 - trial.generation}
"""


@pytest.fixture
def status(campaign, capsys):
    def keys(*words):
        code, text = command(campaign, capsys, "status", "--json", *words)
        assert code == 0, text
        return json.loads(text)["keys"]

    return keys


def test_entries_show_before_any_launch_and_nothing_is_written(campaign, status):
    write_member(campaign, "a")
    campaign.configure(CONFIG)
    before = contents(campaign.path)
    assert [(k["stage"], k["name"], k["state"], k["generation"]) for k in status()] == [
        ("datasets", "d", "not launched", None),
        ("windows", "w", "not launched", None),
        ("sweeps", "s", "not launched", 0),
    ]
    assert contents(campaign.path) == before


def test_a_finished_campaign_is_shown_without_heavy_imports(campaign, status):
    write_member(campaign, "a")
    *_, run = finish(campaign, CONFIG | {"datasets": {"d": DATASET | {"synthetic": True}}})
    best = min(c["metrics"]["loss"] for c in campaign.lineages("s")[0]["checkpoints"])
    key = status("s")[0]
    assert (key["state"], key["generation"], key["best"]) == ("finished", 2, best)
    assert key["log"] == str(run / "jobs/main/attempt-0001.log")

    before = contents(campaign.results)
    script = "import sys, firnline.cli as c; c.main(['status']); print('MODULES', *sys.modules)"
    text, _, modules = campaign.run(sys.executable, "-c", script).stdout.partition("MODULES")
    assert not {"torch", "ray", "xarray", "numpy", "snakemake", "zarr"} & set(modules.split())
    assert f"loss {best:.4g}" in text and "2/2" in text and text.count("(synthetic data)") == 3
    assert contents(campaign.results) == before


def test_earlier_keys_name_the_setting_or_file_even_upstream(campaign, status):
    write_member(campaign, "a")
    write_member(campaign, "b")
    first = finish(campaign, CONFIG)[-1]
    write_member(campaign, "a", shift=1)
    os.utime(campaign.path / "data/b.nc", (1, 1))
    second = finish(campaign)[-1]
    with (campaign.path / "chain.py").open("a") as code:
        code.write("NEW = 1\n")
    campaign.configure(CONFIG | {"sweeps": {"s": SWEEP | {"windows": "w", "seed": 7}}})

    current, *earlier = status("s")
    assert (current["current"], current["state"]) == (True, "not launched")
    assert {key["compared_with"] for key in earlier} == {current["key"]}
    own = ["seed: 0 -> 7", "chain.py changed"]
    assert [(key["key"], key["current"], key["differences"]) for key in earlier] == [
        (second.name, False, own),
        (first.name, False, [*own, "in datasets/d, data/a.nc changed"]),
    ]


def test_touched_sources_are_read_only_if_they_are_small(campaign, capsys, status, monkeypatch):
    write_member(campaign, "a")
    finish(campaign, datasets={"d": DATASET}, sweeps={"s": SWEEP})
    os.utime(campaign.path / "data/a.nc", (1, 1))
    assert [key["current"] for key in status()] == [True, True]
    monkeypatch.setattr("firnline.cli.commands.status._MOST_BYTES", 100)
    assert [key["current"] for key in status()] == [None, True]
    assert "data/a.nc has a new modification time" in command(campaign, capsys, "status")[1]


def test_a_grid_point_is_compared_with_the_same_point(campaign, status):
    sweep = SWEEP | {"grid": {"seed": [1, 2]}}
    finish(campaign, sweeps={"s": sweep})
    campaign.configure(sweeps={"s": sweep | {"population": 3}})
    assert [key["differences"] for key in status()] == [[], [], *[["population: 2 -> 3"]] * 2]


def test_raised_generations_are_not_finished(campaign, status):
    finish(campaign, sweeps={"s": SWEEP})
    campaign.configure(sweeps={"s": SWEEP | {"generations": 5}})
    [key] = status()
    assert (key["state"], key["generation"], key["generations"]) == ("not launched", 2, 5)


@pytest.mark.parametrize("fault", ["sweeps: {s: {populaton: 2}}", "sweeps: [unclosed"])
def test_a_broken_config_hides_no_result(campaign, capsys, status, fault):
    finish(campaign, results="elsewhere", sweeps={"s": SWEEP})
    campaign.configure(f"results: elsewhere  # moved\n{fault}\n")
    assert [(key["state"], key["current"]) for key in status()] == [("finished", None)]
    assert "config/config.yaml:" in command(campaign, capsys, "status")[1]


def test_a_damaged_record_hides_no_other_key(campaign, capsys):
    damaged, _ = finish(campaign, sweeps={"a": SWEEP, "b": SWEEP})
    (damaged / "committed.lineage-g2.json").write_text("{")
    code, text = command(campaign, capsys, "status")
    assert code == 0 and "sweeps/b" in text and "committed.lineage-g2.json is damaged" in text


def test_a_failure_shows_its_cause_as_plain_text(campaign, capsys):
    campaign.write("bad.py", r"def train(trial): raise ValueError('no \x1b[2J luck')")
    finish(campaign, sweeps={"s": {"trainer": "bad.py:train"}}, status=1)
    _, text = command(campaign, capsys, "status")
    assert "failed" in text and r"ValueError: no \x1b[2J luck" in text


def test_an_unknown_name_is_refused(campaign, capsys):
    campaign.configure(sweeps={"first": SWEEP})
    code, text = command(campaign, capsys, "status", "frist")
    assert code == 1 and "Did you mean 'first'?" in text


def test_a_run_is_followed_through_lsf(campaign, lsf, status, tmp_path):
    campaign.write("gated.py", GATED)
    campaign.write("prep.py", "def build(settings, out): (out / 'x').write_text('x')")
    campaign.env["GATE"] = str(tmp_path / "open")
    sweep = SWEEP | {"trainer": "gated.py:train", "generations": 4, "windows": "w"}
    campaign.configure(windows={"w": {"prepare": "prep.py:build"}}, sweeps={"s": sweep})
    lsf.hold()
    controller = campaign.start(*LSF)
    try:
        wait_for(lambda: status()[0]["lsf_id"])
        windows, run = status()
        assert (windows["state"], windows["lsf_state"]) == ("pending", "PEND")
        assert windows["lsf_id"] == str(lsf.jobs()[0]["id"]) and run["state"] == "waiting"
        lsf.release()
        wait_for(lambda: status()[1]["generation"] == 2)
        windows, run = status()
        assert windows["state"] == "finished"
        assert (run["state"], run["lsf_state"], run["best"]) == ("running", "RUN", 8)
        assert run["lsf_id"] == str(lsf.jobs()[1]["id"]) and os.path.exists(run["log"])
    finally:
        kill(controller)
    assert status()[1]["state"] == "running"
    lsf.end(lsf.jobs()[1], "TERM_OWNER")
    lsf.wait_until_idle()
    run = status()[1]
    assert (run["state"], run["lsf_state"], run["generation"]) == ("stopped", "EXIT", 2)

    # The report needs neither the controller that was killed nor the run's end.
    text = campaign.snakemake("--report", "report.html").stdout
    assert "family-tree.png" in text
    assert "What has not finished" in (campaign.path / "report.html").read_text()
