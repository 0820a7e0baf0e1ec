"""The design's table of what changes a key, row by row."""

import copy
import os
import shutil

import pytest

from firnline.code.freezing.library import Library
from firnline.core.errors import FirnlineError
from firnline.core.records import sources
from firnline.core.records.inputs import check_inputs
from firnline.planning.campaign import plan_resume
from firnline.planning.launch import launch
from firnline.planning.reasons import reasons
from firnline.planning.stages.registry import stage_for
from firnline.planning.stages.stage import Change
from tests import chain, quick
from tests.campaigns import Campaign
from tests.train.runs.in_process import finished

CONFIG = {
    "datasets": {"d": {"files": "data/{member}.nc", "variables": ["t"]}},
    "windows": {"w": {"dataset": "d", "length": [2, 4]}},
    "sweeps": {
        "own": chain.SWEEP | {"windows": "w", "trainer": "train.py:train"},
        "built": chain.SWEEP | {"windows": "w", "trainer": "forecast", "params": {}},
    },
}
ALL = {"d", "w", "own", "built"}


class Launched:
    """A launched campaign whose dataset's files have been read, as far as planning can tell."""

    def __init__(self, campaign):
        self.campaign = campaign
        self.config = copy.deepcopy(CONFIG)
        for member in "ab":
            campaign.write(f"data/{member}.nc", member)
        campaign.write("train.py", "from model import train")
        campaign.write("model.py", "def train(trial): return {'loss': 1}")
        campaign.configure(self.config)
        self.planned = campaign.launch().planned
        check_inputs(self.planned[0].folder, campaign.path)

    def new(self):
        """The entries that would get a new folder."""
        self.campaign.configure(self.config)
        tasks = self.campaign.plan().planned
        return {task.plan.name for task in tasks if not task.folder.plan_file.exists()}


@pytest.fixture
def launched(campaign):
    return Launched(campaign)


def test_adding_or_renaming_a_sweep(launched):
    sweeps = launched.config["sweeps"]
    assert launched.new() == set()
    sweeps["added"] = sweeps["own"] | {"seed": 1}
    sweeps["renamed"] = sweeps.pop("built")
    assert launched.new() == {"added", "renamed"}


@pytest.mark.parametrize(
    ("section", "name", "change", "new"),
    [
        ("datasets", "d", {"period": [1990, 2000]}, ALL),
        ("windows", "w", {"lead": 2}, ALL - {"d"}),
        ("sweeps", "own", {"population": 6}, {"own"}),
        ("sweeps", "own", {"variant": "mutate"}, {"own"}),
        ("sweeps", "own", {"params": {"lr": 1}}, {"own"}),
        ("sweeps", "own", {"variant": "inherit", "seed": 0}, set()),
        ("sweeps", "own", {"generations": 9, "keep": "best", "stage": True}, set()),
        ("sweeps", "own", {"resources": {"cpus": 8, "per_trial": {"cpus": 2}}}, set()),
        ("windows", "w", {"resources": {"mem": "1GB"}}, set()),
        ("datasets", "d", {"jobs": 3, "resources": {"walltime": "1h"}}, set()),
    ],
)
def test_settings(launched, section, name, change, new):
    launched.config[section][name] = launched.config[section][name] | change
    assert launched.new() == new


@pytest.mark.parametrize(
    ("file", "text", "new"),
    [
        ("train.py", "from model import train\nX = 1", {"own"}),
        ("model.py", "def train(trial): return {'loss': 2}", {"own"}),
        ("model.py", 'def train(trial):\n    """Doc."""\n    return {"loss": 1}  # why', set()),
        ("unrelated.py", "X = 1", set()),
        ("data/a.nc", "A", ALL),
        ("data/c.nc", "c", ALL),
        ("data/b.nc", None, ALL),
    ],
)
def test_files(launched, file, text, new):
    launched.campaign.write(file, text) if text else (launched.campaign.path / file).unlink()
    assert launched.new() == new


@pytest.mark.parametrize(("trainer", "new"), [("forecast", {"built"}), ("reservoir", set())])
def test_a_change_moves_only_the_keys_that_it_applies_to(launched, monkeypatch, trainer, new):
    stage = stage_for("sweeps", {})
    change = Change(99, "it learns faster", lambda sweep, code: sweep.trainer == trainer)
    monkeypatch.setattr(stage, "changes", (*stage.changes, change))
    assert launched.new() == new
    said = list(reasons(launched.campaign.plan()))
    assert said.count("  Firnline has changed: it learns faster") == len(new)


@pytest.mark.parametrize("module", ["train/builtin/forecast.py", "compute/jobs/job.py"])
def test_firnlines_own_code_moves_no_key(launched, monkeypatch, module):
    files = dict(Library().files)
    files[f"firnline/{module}"] += b"\nEDITED = 1\n"
    monkeypatch.setattr(Library, "files", files)
    assert launched.new() == set()
    frozen = launched.planned[0].plan.code.frozen
    assert launched.campaign.plan().planned[0].plan.code.frozen == frozen


@pytest.mark.parametrize(
    ("section", "new"), [("datasets", ALL), ("windows", ALL - {"d"}), ("sweeps", {"own", "built"})]
)
def test_a_stages_version(launched, monkeypatch, section, new):
    stage = stage_for(section, {})
    monkeypatch.setattr(stage, "changes", [Change(99, "all is new")])
    assert launched.new() == new


def test_key_order_upgrades_and_moving_the_campaign(launched, tmp_path, monkeypatch):
    def backwards(value):
        return (
            {k: backwards(value[k]) for k in reversed(value)} if isinstance(value, dict) else value
        )

    (tmp_path / "site/torch-9.0.dist-info").mkdir(parents=True)
    monkeypatch.syspath_prepend(tmp_path / "site")
    launched.config = backwards(launched.config)
    launched.campaign = Campaign(launched.campaign.path.rename(tmp_path / "moved [here]"))
    assert launched.new() == set()


def test_a_touched_file_alone_is_read_and_only_once(launched, monkeypatch):
    read, checksum = [], sources.checksum
    monkeypatch.setattr(sources, "checksum", lambda path: read.append(path.name) or checksum(path))
    assert (launched.new(), read) == (set(), [])
    os.utime(launched.campaign.path / "data/a.nc", (1, 1))
    launched.campaign.launch()
    assert (launched.new(), read) == (set(), ["a.nc"])


def test_each_variant_can_have_its_own_run(launched):
    launched.config["sweeps"]["own"]["variant"] = "each"
    launched.new()
    runs = launched.campaign.plan().entries["sweeps", "own"]
    assert [task.plan.label for task in runs] == [{"length": 2}, {"length": 4}]
    assert [[v["length"] for v in task.plan.settings["variants"]] for task in runs] == [[2], [4]]
    assert len({task.plan.key for task in runs}) == 2


def test_a_search_over_leads_is_refused(launched):
    launched.config["windows"]["w"]["lead"] = [1, 3]
    launched.config["sweeps"]["own"]["variant"] = "each"
    with pytest.raises(FirnlineError, match=r"built\.windows: the variants differ in `lead`"):
        launched.new()


def test_only_plans_the_named_sweeps_and_what_they_need(launched):
    (launched.campaign.path / "train.py").unlink()
    tasks = launched.campaign.plan(only=["built"]).planned
    assert [task.plan.name for task in tasks] == ["d", "w", "built"]
    with pytest.raises(FirnlineError, match="Did you mean 'built'"):
        launched.campaign.plan(only=["biult"])


def test_a_new_key_is_explained(launched):
    launched.config["sweeps"]["own"]["seed"] = 3
    launched.campaign.write("model.py", "def train(trial): pass")
    launched.new()
    said = []
    launch(launched.campaign.plan(), said.append)
    assert f"Since {launched.planned[2].plan.key}" in said[0]
    assert said[1:] == ["  seed: 0 -> 3", "  model.py changed"]


def test_pins_look_at_no_live_file(launched):
    dataset, _, own, _ = launched.planned
    shutil.rmtree(launched.campaign.path / "data")
    (launched.campaign.path / "model.py").unlink()
    launched.config["datasets"]["d"] |= {"pin": dataset.plan.key, "variables": "other"}
    launched.config["sweeps"]["own"] |= {"pin": own.plan.key[:6], "seed": 9, "generations": 7}
    launched.config["sweeps"]["own"]["resources"] = {"cpus": 5}
    assert launched.new() == set()
    [pinned] = launched.campaign.plan().entries["sweeps", "own"]
    assert (pinned.plan, pinned.request.generations, pinned.request.cpus) == (own.plan, 7, 5)

    launched.config = {"sweeps": {"other": {"pin": [t.plan.key for t in launched.planned[2:]]}}}
    launched.new()
    assert [t.plan for t in launched.campaign.plan().planned] == [t.plan for t in launched.planned]


def test_a_pinned_run_continues_with_its_frozen_trainer(campaign):
    key = finished(campaign, **chain.SWEEP)["key"]
    (campaign.path / "chain.py").unlink()
    lineage = finished(campaign, pin=key, generations=4)
    assert len(lineage["checkpoints"]) == 16
    assert chain.rebuilt(lineage) == chain.stored(lineage, campaign.folders("s")[0])


def test_resume_finds_launches_that_the_config_has_left_behind(launched):
    config = launched.campaign.configure("sweeps: {broken: {populaton: 1}}")
    resumed = plan_resume(config, launched.campaign.path).planned
    assert {t.batch_job().command for t in resumed} == {
        t.batch_job().command for t in launched.planned
    }


def test_keys_never_move(campaign):
    """If this fails, users' finished runs would be trained again."""
    campaign.write("t.py", "def train(trial): return {'loss': 1}")
    campaign.configure(sweeps={"s": chain.SWEEP | {"trainer": "t.py:train"}})
    assert campaign.plan().planned[0].plan.key == "35e66d405a51"


def test_the_runs_of_a_grid_are_created_in_its_order(campaign):
    campaign.configure(sweeps={"s": {"command": "true", "grid": {"seed": list(range(50))}}})
    created = [task.plan.created for task in campaign.plan().planned]
    assert created == sorted(set(created))


@pytest.mark.parametrize("fault", ["1 / 0", "1 / (2 - t.generation)"])
def test_an_upgrade_tries_anew_only_what_failed_with_nothing_finished(campaign, monkeypatch, fault):
    campaign.write("t.py", f"import chain\ndef train(t): return {fault} and chain.train(t)")
    [failed] = quick.finish(
        campaign, sweeps={"s": quick.SWEEP | {"trainer": "t.py:train"}}, status=1
    )
    assert campaign.plan().planned[0].folder.path == failed
    files = Library().files | {"firnline/new.py": b""}
    monkeypatch.setattr(Library, "files", files)
    said = list(reasons(campaign.plan()))
    [retried] = quick.finish(campaign, status=1)
    is_new = "  another release of Firnline failed on it" in said
    assert (retried != failed) == is_new == (fault == "1 / 0")
    assert campaign.plan().planned[0].folder.path == retried
