"""Real Snakemake, locally, with jobs that need no Ray."""

import json
import os
import shutil
import signal
import sys

from tests.campaigns import REPO, Campaign, wait_for

QUICK = {"trainer": "chain.py:train", "metric": "loss"}
NOTHING = "Nothing to be done"


def test_looking_writes_nothing_and_imports_nothing_heavy(campaign):
    shutil.copytree(REPO / "config", campaign.path / "config")
    with (campaign.path / "Snakefile").open("a") as file:
        file.write("\nimport sys\nassert not {'torch', 'ray', 'xarray'} & set(sys.modules)\n")
    assert campaign.snakemake("-n").stdout.count("rule train:") == 2
    dag = campaign.snakemake("--dag").stdout
    assert "digraph" in dag and all(f'label = "{rule}' in dag for rule in ("windows", "train"))
    assert "digraph" in campaign.snakemake("--rulegraph").stdout
    assert not campaign.results.exists()


def test_config_errors_come_without_a_traceback(campaign):
    campaign.configure("sweeps:\n  s:\n    populaton: 4\n")
    refused = campaign.snakemake("--cores", "1", check=False)
    assert refused.returncode == 1 and "Traceback" not in refused.stdout
    assert "config/config.yaml:3: sweeps.s.populaton: unknown key. Did you mean" in refused.stdout
    assert (
        "Did you mean 'only'" in campaign.snakemake("-n", "--config", "onyl=s", check=False).stdout
    )


def test_a_campaign_runs_once_and_then_only_what_is_new(tmp_path):
    campaign = Campaign.create(tmp_path / "a 'b' $HOME (1)")
    campaign.configure(sweeps={"a": QUICK, "bad": {"command": "false"}})
    first = campaign.snakemake("--cores", "1", check=False)
    assert first.returncode == 1 and "exited with status 1" in first.stdout
    [folder] = campaign.folders("a")
    manifest = (folder / "lineage-g1.json").read_bytes()
    assert f"a: results/sweeps/a/{folder.name}/lineage.json" in first.stdout

    campaign.write("other.yaml", json.dumps({"sweeps": {"a": QUICK, "b": QUICK, "c": QUICK}}))
    other = ("--cores", "1", "--configfile", "other.yaml", "--config", "only=a,b")
    said = campaign.snakemake(*other, "--verbose").stdout
    assert said.count("rule train:") == 1 and "b: results/sweeps/b/" in said
    assert sorted(os.listdir(campaign.results / "sweeps")) == ["a", "b", "bad"]

    campaign = Campaign(campaign.path.rename(tmp_path / "moved"))
    [folder] = campaign.folders("a")
    shutil.rmtree(campaign.path / ".snakemake")
    (folder / "lineage-g1.json").unlink()
    assert NOTHING in campaign.snakemake(*other).stdout
    campaign.snakemake(*other, "--forceall")
    assert (folder / "lineage.json").read_bytes() == manifest
    assert len(list(folder.glob("trials/*/*.log"))) == 1


def test_a_second_launch_waits_for_the_holder_and_a_dead_one_blocks_nobody(campaign, tmp_path):
    gate, calls = tmp_path / "gate", tmp_path / "calls"
    script = f"echo started >> {calls}; while [ ! -e {gate} ]; do sleep 0.1; done"
    campaign.configure(sweeps={"s": {"command": ["sh", "-c", script]}})
    first = campaign.start("--cores", "1")
    wait_for(calls.exists)
    second = campaign.start("--cores", "1")
    wait_for(lambda: "waiting for process" in second.log.read_text())
    assert calls.read_text() == "started\n"
    os.killpg(first.pid, signal.SIGKILL)
    first.wait()
    wait_for(lambda: calls.read_text() == "started\n" * 2)
    gate.touch()
    assert second.wait() == 0
    assert [job["exit"] for job in campaign.lineages("s")[0]["jobs"]] == [None, 0]


def test_resume_finishes_what_was_launched_before_an_edit(campaign):
    campaign.configure(sweeps={"s": QUICK})
    [task] = campaign.launch().planned
    campaign.write("chain.py", "not python")
    campaign.firnline("resume")
    assert [lineage["key"] for lineage in campaign.lineages("s")] == [task.plan.key]
    assert "Every launch is finished" in campaign.firnline("resume").stdout


def test_a_job_needs_nothing_of_the_checkout(campaign):
    campaign.configure(sweeps={"s": QUICK})
    [task] = campaign.launch().planned
    for name in (
        "workflow/firnline/__init__.py",
        "scripts/train.py",
        "chain.py",
        "config/config.yaml",
    ):
        campaign.write(name, "raise SystemExit('live code ran')")
    assert task.batch_job().command[0] == sys.executable
    campaign.run(*task.batch_job().command)
    assert task.finished
