import errno
import os
import shutil
import subprocess
from dataclasses import replace

import pytest

from firnline.code.freezing.kept_environment import keep
from firnline.planning.campaign import plan_resume
from firnline.planning.launch import launch
from tests import quick
from tests.campaigns import Campaign
from tests.environments import create_environment, install, site_packages


def output(*command):
    return subprocess.check_output(command, text=True).strip()


@pytest.mark.parametrize("name", ["venv", "x" * 100], ids=["short", "long"])
def test_a_copy_outlasts_an_upgrade_and_is_made_once_for_each_state(tmp_path, name):
    environment, results = create_environment(tmp_path / name), tmp_path / "results"
    (environment / "project.py").touch()
    old = keep(environment, results)
    assert output(environment / "bin/gadget") == "script 1"  # This may write bytecode.
    assert keep(environment, results) == keep(old, results) == old
    assert not (old / "project.py").exists()

    install(site_packages(environment), 2)
    new = keep(environment, results)
    assert [output(copy / "bin/gadget") for copy in (old, new)] == ["script 1", "script 2"]
    assert output("bash", "-c", 'source "$0"; gadget', old / "bin/activate") == "script 1"

    patched = site_packages(environment) / "gizmo/__init__.py"
    output("sed", "-i", "s/2/30/", patched)
    assert output(keep(environment, results) / "bin/gadget") == "script 30"


@pytest.fixture
def on_cluster(tmp_path, monkeypatch):
    """Launches a new campaign as if from a small environment."""
    monkeypatch.setattr("sys.prefix", str(create_environment(tmp_path / "venv")))

    def launched(name):
        campaign = Campaign(tmp_path / name)
        campaign.configure(sweeps={"s": {"command": "true"}})
        [run] = launch(replace(campaign.plan(), is_on_cluster=True), print).planned
        return campaign, run.request

    return launched


def test_gc_removes_a_copy_once_no_campaign_needs_it(on_cluster, capsys):
    (first, request), (second, same) = on_cluster("first"), on_cluster("second")
    assert request.python == same.python
    assert "Nothing was deleted" in quick.command(first, capsys, "gc", "--yes")[1]
    quick.finish(first)
    quick.finish(second)
    assert "another campaign uses it" in quick.command(first, capsys, "gc", "--yes")[1]
    assert "would go (a kept environment)" in quick.command(second, capsys, "gc")[1]
    assert os.path.exists(request.python)
    assert "deleted (a kept environment)" in quick.command(second, capsys, "gc", "--yes")[1]
    assert not os.path.lexists(request.python)


def test_a_launch_goes_on_where_no_link_can_be_made(on_cluster, monkeypatch, capsys, tmp_path):
    link = os.link

    def link_outside_the_environment(file, twin):
        if str(file).startswith(str(tmp_path / "venv")):
            raise PermissionError(errno.EPERM, "Operation not permitted")
        link(file, twin)

    monkeypatch.setattr(os, "link", link_outside_the_environment)
    assert on_cluster("first")[1].kept == {}
    assert "A job will stop if a package that it imports has changed" in capsys.readouterr().out
    assert not [path for path in (tmp_path / ".venv-kept").iterdir() if path.is_dir()]


def test_a_copied_campaign_that_is_resumed_keeps_the_copy_too(on_cluster, capsys, tmp_path):
    first, request = on_cluster("first")
    second = shutil.copytree(first.path, tmp_path / "second", symlinks=True)
    resumed = plan_resume(second / "config/config.yaml", second)
    [run] = launch(replace(resumed, is_on_cluster=True), print).planned
    assert run.request.python == request.python and run.folder.results.is_relative_to(second)
    quick.finish(first)
    quick.command(first, capsys, "gc", "--yes")
    assert os.path.exists(request.python)
