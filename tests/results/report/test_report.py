"""`snakemake --report`, from real Snakemake."""

import csv
import hashlib
import io
import os
import platform
import shutil

import numpy
import pytest

from firnline.results.report import contents as assembly
from tests.campaigns import Campaign
from tests.quick import CONFIG, DATASET, SWEEP, contents, finish, write_member
from tests.results.report.pages import Page, assemble, files_of, open_report

AWKWARD = "</script><img src=x><!-- {{7*7}} {% x %} {w} `a`_ $x^$ é\n.. raw:: html"
METRIC = f"=1+1 {AWKWARD}"
CODE = f"""
    import chain

    def train(trial):
        chain.train(trial)
        if trial.params.get("breaks") and trial.generation == 2:
            raise ValueError({AWKWARD!r})
        return {{{METRIC!r}: 1 / trial.generation, {METRIC + "_$b^$"!r}: 2}}
"""
ODD = SWEEP | {
    "trainer": "odd.py:train",
    "metric": METRIC,
}


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    """With an earlier run, a failed one and one never launched, and without .snakemake/."""
    campaign = Campaign.create(tmp_path_factory.mktemp("report") / "a campaign")
    write_member(campaign, "a")
    write_member(campaign, "b", days=[day for day in range(40) if day != 7])
    campaign.write("odd.py", CODE)
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.org"]
    for command in (["init"], ["add", "chain.py"], [*identity, "commit", "-m", "x"]):
        campaign.run("git", *command)
    config = CONFIG | {"datasets": {"d": DATASET | {"synthetic": True}}}
    finish(campaign, config)
    sweeps = {
        "s": SWEEP | {"windows": "w", "population": 3},
        "odd": ODD | {"params": {"c": {"choice": [AWKWARD, 1]}}, "grid": {"params.x": [AWKWARD]}},
        "broken": ODD | {"params": {"breaks": True}},
    }
    finish(campaign, config | {"sweeps": sweeps}, status=1)
    file = campaign.configure(config | {"sweeps": sweeps | {"later": SWEEP}})
    file.rename(campaign.path / "other.yaml")
    campaign.snakemake("--configfile", "other.yaml", "--report", "report.html")
    return campaign, *open_report(campaign.path / "report.html")


def entry(report, category, start, *words):
    [items] = [
        items
        for name, items in report[category].items()
        if name.startswith(start) and all(word in name for word in words)
    ]
    return items


def test_datasets_and_windows_have_their_figures_warnings_and_counts(reported):
    _, _, report = reported
    dataset, windows = entry(report, "Datasets", "d "), entry(report, "Windows", "w ")
    assert set(dataset) == {"Summary", "Coverage", "Channel maps"}
    assert "1 step(s) are missing in 1 gap(s), first 2000-01-08" in Page(dataset["Summary"]).text
    assert set(windows) == {"Summary", "Split"}
    rows = Page(windows["Summary"]).rows
    assert ["test", "12", "2000-02-04 to 2000-02-09", "a, b"] in rows
    # Of 28 steps, 26 end a window of two; the gap costs member b three of those.
    assert ["2", "1", "1", "standardize", "49", "12", "12"] in rows


def test_earlier_and_unfinished_runs_are_shown_for_what_they_are(reported):
    campaign, first, report = reported
    earlier = entry(report, "Runs", "s ", "earlier")
    assert set(earlier) == {"Summary", "Family tree", "Scores", "Schedule"}
    assert all(earlier[name].startswith(b"\x89PNG") for name in set(earlier) - {"Summary"})
    assert "population: 2 -> 3" in Page(earlier["Summary"]).text
    assert "Failed: 1 of 2 generation(s)" in Page(entry(report, "Runs", "broken")["Summary"]).text
    assert "4 run(s): 2 finished, 1 failed, 1 not launched." in first.text
    assert ["not launched", "later"] in first.rows
    overview = report["Campaign"]["Campaign"]
    assert [r[1] for r in Page(overview["State"]).rows if "later" in r[0]] == ["not launched"]
    assert (campaign.path / "other.yaml").read_text() in Page(overview["Config"]).text
    assert not (campaign.results / "sweeps/later").exists()


def test_a_run_names_the_git_commit_and_the_packages_that_it_ran_with(reported):
    campaign, _, report = reported
    commit = campaign.run("git", "rev-parse", "HEAD").stdout.strip()
    clean = Page(entry(report, "Runs", "s ", "earlier")["Summary"])
    assert ["git commit", commit] in clean.rows
    assert ["Python", platform.python_version()] in clean.rows
    assert f"numpy=={numpy.__version__}" in clean.text
    checksum = hashlib.sha256((campaign.path / "chain.py").read_bytes()).hexdigest()
    assert ["chain.py", checksum] in clean.rows
    for name in ("odd", "broken"):  # Their trainer is not tracked, and one has no manifest.
        page = Page(entry(report, "Runs", name)["Summary"])
        assert ["git commit", f"{commit}, with uncommitted changes"] in page.rows
        assert f"numpy {numpy.__version__}" in page.text


def test_the_csv_has_every_finished_run_and_a_stable_place(reported):
    campaign, _, report = reported
    text = report["Leaderboard"]["Leaderboard"]["CSV, a row per run"]
    assert text == (campaign.results / "leaderboard.csv").read_bytes()
    rows = {row["run"]: row for row in csv.DictReader(io.StringIO(text.decode()))}
    assert len(rows) == 5 and sum(row["state"] == "finished" for row in rows.values()) == 3
    for lineage, current in zip(campaign.lineages("s"), ("False", "True"), strict=True):
        row = rows[f"s/{lineage['key']}"]
        assert float(row["best"]) == min(c["metrics"]["loss"] for c in lineage["checkpoints"])
        assert (row["current"], row["synthetic"]) == (current, "True")
    assert [row["metric"] for row in rows.values() if row["sweep"] == "odd"] == [f"'{METRIC}"]


def test_synthetic_data_is_called_so_wherever_it_shows(reported):
    _, first, report = reported
    assert "synthetic data" in first.text
    assert "synthetic data" in Page(report["Leaderboard"]["Leaderboard"]["Table"]).text
    for category in ("Datasets", "Windows", "Runs"):
        for name, items in report[category].items():
            is_synthetic = name.startswith(("d ", "w ", "s "))
            assert ("synthetic" in name) == is_synthetic
            assert ("Synthetic data" in Page(items["Summary"]).text) == is_synthetic


def test_users_text_stays_text(reported):
    _, first, report = reported
    odd = entry(report, "Runs", "odd")
    assert set(odd) == {"Summary", "Family tree", "Scores", "Schedule"}
    pages = [odd["Summary"], report["Leaderboard"]["Leaderboard"]["Table"]]
    for page in (first, *map(Page, pages)):
        assert AWKWARD.split("\n")[0] in page.text and not page.tags & {"img", "script"}


def test_figures_are_drawn_again_only_when_the_run_has_changed(campaign):
    sweep = SWEEP | {"params": {}}
    finish(campaign, sweeps={"s": sweep})
    tree = files_of(assemble(campaign), "Runs")["Family tree"]
    before, drawn = contents(campaign.results), tree.read_bytes()
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(assembly.population, "family_tree")
        assemble(campaign)
    assert contents(campaign.results) == before
    finish(campaign, sweeps={"s": sweep | {"generations": 3}})
    assert files_of(assemble(campaign), "Runs")["Family tree"].read_bytes() != drawn


def test_results_that_cannot_be_written_are_reported_from_elsewhere(campaign):
    [run] = finish(campaign, sweeps={"s": {"trainer": "chain.py:train"}})
    if os.geteuid():
        run.chmod(0o555)
    else:  # Root writes anywhere, except through a file.
        (run / "figures").touch()
    summary = files_of(assemble(campaign), "Runs")["Summary"]
    run.chmod(0o755)
    assert summary.is_relative_to(campaign.path / "spare") and summary.is_file()


def test_a_damaged_result_costs_only_its_own_figures(campaign):
    write_member(campaign, "a")
    once = {"trainer": "chain.py:train"}
    dataset, damaged, _ = finish(campaign, datasets={"d": DATASET}, sweeps={"a": once, "b": once})
    shutil.rmtree(dataset / "data.zarr/fields/c")
    (damaged / "committed.lineage-g1.json").write_text("[")
    made = assemble(campaign)
    assert set(files_of(made, "Datasets")) == {"Summary", "Coverage"}
    assert [s.title[0] for s in made.sections if s.category == "Runs"] == ["b"]
    assert "cannot be drawn" in made.introduction and "is damaged" in made.introduction


def test_a_campaign_that_was_never_launched_has_a_report_and_no_results(campaign):
    campaign.configure(sweeps={"s": SWEEP})
    assert "No run has finished" in files_of(assemble(campaign), "Leaderboard")["Table"].read_text()
    assert not campaign.results.exists()
