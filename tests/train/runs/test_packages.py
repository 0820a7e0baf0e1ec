"""Packages that change where no copy of them is kept."""

import json
import sys
import time

import pytest

from firnline.planning.campaign import plan_resume
from tests import quick
from tests.campaigns import Campaign
from tests.environments import create_environment, install, site_packages
from tests.train.runs.in_process import finished, train

FUNCTION = {"trainer": "fit.py:train", "metric": "loss", "mode": "min"}
PROGRAM = FUNCTION | {"trainer": None, "command": "python fit.py"}
PROGRAM["metrics_from"] = {"loss": r"loss (\d)"}
FIT = """
    def train(trial):
        import gizmo

        if trial.source:
            (trial.source.checkpoint_dir / "weights").read_text()
        (trial.checkpoint_dir / "weights").write_text(str(trial.generation))
        return {"loss": gizmo.VERSION}

    if __name__ == "__main__":
        import gizmo

        print("loss", gizmo.VERSION)
"""


@pytest.fixture
def bare(tmp_path):
    campaign = Campaign(tmp_path / "campaign")
    campaign.write("fit.py", FIT)
    return campaign


@pytest.fixture
def upgrade(tmp_path, monkeypatch):
    """Installs a version in a folder on PYTHONPATH."""
    install(folder := tmp_path / "site-packages", 1)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", str(folder))

    def to(version):
        install(folder, version)
        sys.modules.pop("gizmo", None)

    yield to
    sys.modules.pop("gizmo", None)


def after_pending(campaign, sweep, meanwhile):
    """The cause of the job's failure, if it failed."""
    config = campaign.configure(sweeps={"s": sweep})
    [run] = campaign.launch().planned
    time.sleep(0.02)  # File times are coarse.
    meanwhile()
    quick.finish(campaign, planned=plan_resume(config, campaign.path), status=1)
    return run.folder.job().attempts()[-1].cause


@pytest.mark.parametrize("sweep", [FUNCTION, PROGRAM], ids=["function", "program"])
def test_a_job_stops_at_a_package_that_changed_while_it_pended(bare, upgrade, sweep):
    cause = after_pending(bare, sweep, lambda: upgrade(2))
    assert "gadget 1.0 -> 2.0" in cause and cause.endswith("`accept: [changed-package]`")
    assert not list(bare.results.glob("sweeps/s/*/ledger/*"))
    assert finished(bare, **sweep)["imported"]["gadget"] == ["2.0"]


def test_a_package_that_is_not_imported_may_change(bare, upgrade):
    bare.write("fit.py", "print('loss 1')")
    assert after_pending(bare, PROGRAM, lambda: upgrade(2)) is None


def test_an_environment_that_a_script_activates_is_watched_too(bare, tmp_path):
    other = create_environment(tmp_path / "other")
    sweep = PROGRAM | {"setup": [f"source {other}/bin/activate"]}
    cause = after_pending(bare, sweep, lambda: install(site_packages(other), 2))
    assert "gadget 2.0 was installed" in cause
    assert finished(bare, **sweep)["imported"] == {"gadget": ["2.0"]}


def test_a_run_goes_on_only_with_the_versions_that_it_began_with(bare, upgrade):
    sweep = FUNCTION | {"scheduler": "random", "population": 2}
    finished(bare, **sweep, generations=1)
    upgrade(2)
    for _ in range(2):
        status, log = train(bare, **sweep, generations=2)
        assert status == 1 and "began with other packages" in log and "gadget 1.0 -> 2.0" in log
    lineage = finished(bare, **sweep, generations=2, accept=["changed-package"])
    assert lineage["imported"]["gadget"] == ["1.0", "2.0"]
    assert lineage["accepted"] == ["changed-package"]


def test_seeds_of_other_versions_share_no_mean_and_replay_names_them(bare, upgrade, capsys):
    finished(bare, **PROGRAM, grid={"seed": [0]})
    upgrade(2)
    finished(bare, **PROGRAM, grid={"seed": [0, 1, 2]})
    rows = json.loads(quick.command(bare, capsys, "results", "--json")[1])
    assert sorted((row["mean"], row["seeds"]) for row in rows) == [(1, 1), (2, 2), (2, 2)]
    assert all(f"It imported gadget {row['mean']:.1f}," in row["notes"] for row in rows)
    said = bare.firnline("replay", "s/seed=0", check=False).stdout
    assert "The run imported gadget 1.0; the replay gadget 2.0." in said


def test_a_killed_attempt_that_has_saved_binds_the_next_to_its_versions(bare, upgrade):
    bare.write("fit.py", "import gizmo, os\nopen('state', 'w').close()\nos.kill(os.getpid(), 9)")
    sweep = PROGRAM | {"command": ["python", "fit.py"]}
    assert "killed" in train(bare, **sweep)[1]
    upgrade(2)
    assert "gadget 1.0 -> 2.0" in train(bare, **sweep)[1]


def test_runs_without_a_record_of_imports_are_told_apart_by_what_was_installed(
    bare, upgrade, capsys
):
    finished(bare, **PROGRAM, grid={"seed": [0]})
    upgrade(2)
    finished(bare, **PROGRAM, grid={"seed": [0, 1]})
    for file in bare.results.glob("sweeps/s/*/*lineage-g1.json"):
        lineage = json.loads(file.read_text())
        del lineage["imported"]
        file.write_text(json.dumps(lineage))
    rows = json.loads(quick.command(bare, capsys, "results", "--json")[1])
    assert sorted((row["mean"], row["seeds"]) for row in rows) == [(1, 1), (2, 1)]
