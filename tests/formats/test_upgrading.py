"""A launch after an upgrade trains nothing that was right, and shows nothing wrong as current."""

import json
import pickle
import shutil

import pytest
import yaml

import firnline
from firnline.core.records.layout import KeyFolder
from firnline.planning.reasons import reasons
from firnline.planning.stages.registry import all_stages, stage_for
from firnline.planning.stages.stage import Change
from firnline.train.search.schedulers import Pb2
from firnline.train.sharing import comparison
from tests import chain, quick
from tests.formats.make_fixture import ARCHIVES, unpack


@pytest.fixture
def stored(campaign, monkeypatch):
    """Unpacks a campaign. Since its day, one package was added and another removed."""

    def of(name):
        unpack(campaign, name)
        [file] = campaign.results.glob("frozen/environment-*")
        then = json.loads(file.read_text())
        packages = then["packages"] | {"added": "1"}
        del packages["scikit-learn"]
        now = then | {"packages": packages}
        monkeypatch.setattr(comparison, "describe_environment", lambda: now)
        return campaign

    return of


@pytest.fixture
def unchanged_pb2(monkeypatch):
    """So that the sweep `pruned` can stand for one to which no change applies."""
    monkeypatch.setattr(Pb2, "usual_quantile", 0.25)
    stage = stage_for("sweeps", {})
    kept = [each for each in stage.changes if each.version <= 2 or "PB2" not in each.what]
    monkeypatch.setattr(stage, "changes", kept)


def edit(campaign, sweep, **settings):
    config = yaml.safe_load((campaign.path / "config/config.yaml").read_text())
    config["sweeps"][sweep] |= settings
    campaign.configure(config)


def newest(campaign, sweep):
    return firnline.load_run(campaign.folders(sweep)[-1]).lineage


@pytest.mark.usefixtures("unchanged_pb2")
def test_141421b_keeps_every_key_that_no_later_change_applies_to(stored, monkeypatch):
    for stage in all_stages():
        monkeypatch.setattr(stage, "changes", [c for c in stage.changes if c.version <= 2])
    planned = stored("141421b").plan()
    assert len(planned.planned) == 9 and all(each.finished for each in planned.planned)
    assert not list(reasons(planned))


def test_pb2_of_141421b_is_trained_again_and_its_run_is_kept(stored):
    campaign = stored("141421b")
    [before] = campaign.lineages("pruned")
    assert "PB2's model chooses among steps" in "".join(reasons(campaign.plan()))
    config = yaml.safe_load((campaign.path / "config/config.yaml").read_text())
    quick.finish(campaign, {"sweeps": {"pruned": config["sweeps"]["pruned"]}})
    old, new = campaign.lineages("pruned")
    assert old == before and not new.get("taken_over")


@pytest.mark.usefixtures("unchanged_pb2")
@pytest.mark.parametrize("changed", [None, "windows"])
def test_141421b_trains_nothing_again(stored, monkeypatch, changed):
    if changed:
        stage = stage_for(changed, {})
        monkeypatch.setattr(stage, "changes", [*stage.changes, Change(99, "it is tidier")])
    campaign = stored("141421b")
    calls = {file.stat().st_ino for file in campaign.results.glob("sweeps/*/*/ledger/*")}
    quick.finish(campaign)
    assert {file.stat().st_ino for file in campaign.results.glob("sweeps/*/*/ledger/*")} == calls
    assert all(each.finished for each in campaign.plan().planned)
    old, new = (firnline.open_windows(f, length=2) for f in campaign.folders("monthly", "windows"))
    assert old.identity == new.identity
    for sweep, generations, trials in [("population", 4, 4), ("built_in", 3, 2)]:
        before = newest(campaign, sweep)
        edit(campaign, sweep, generations=generations)
        quick.finish(campaign)
        after = newest(campaign, sweep)
        assert after.taken_over and after.checkpoints[:-trials] == before.checkpoints


@pytest.mark.usefixtures("unchanged_pb2")
def test_more_generations_continue_a_key_of_141421b_by_its_own_code(stored):
    campaign = stored("141421b")
    [folder], [before] = campaign.folders("pruned"), campaign.lineages("pruned")
    edit(campaign, "pruned", generations=4)
    campaign.run_here(only=["pruned"])
    [after] = campaign.lineages("pruned")
    assert after["checkpoints"][:-4] == before["checkpoints"]
    added = after | {"checkpoints": after["checkpoints"][-4:]}
    assert chain.stored(added, folder).items() <= chain.rebuilt(after).items()


@pytest.mark.usefixtures("unchanged_pb2")
@pytest.mark.parametrize(("group", "is_right"), [({"lr": 0.1}, True), ({}, False)])
def test_141421b_trains_again_where_it_missed_a_rate_that_is_a_tensor(stored, group, is_right):
    campaign = stored("141421b")
    [folder] = campaign.folders("pruned")
    optimizer = {"name": "SGD", "script": "", "place": 0}
    optimizer |= {when: [group | {"momentum": 0}] for when in ("built", "loaded", "groups")}

    def add(file, **fields):
        record = json.loads(file.read_text())
        file.unlink()
        file.write_text(json.dumps(record | fields))

    add(folder / "plan.json", corrections=["reapply", *KeyFolder(folder).plan().corrections])
    add(max(folder.glob("ledger/*.json")), optimizers=[optimizer])
    said = "".join(reasons(campaign.plan()))
    assert ("keep its source's learning rate" not in said) == is_right
    config = yaml.safe_load((campaign.path / "config/config.yaml").read_text())
    [run] = quick.finish(campaign, {"sweeps": {"pruned": config["sweeps"]["pruned"]}})
    assert (run == folder) == is_right and not firnline.load_run(run).lineage.taken_over


def test_of_3130479_only_what_a_change_applies_to_is_trained_again(stored, capsys):
    campaign = stored(ARCHIVES["3130479"])
    [wrong] = campaign.folders("pruned")
    said = "\n".join(reasons(campaign.plan()))
    assert "Firnline has changed: PB2's model" in said and "Firnline has changed: snapshots" in said
    [shown] = (
        key
        for key in json.loads(quick.command(campaign, capsys, "status", "--json")[1])["keys"]
        if key["folder"] and key["folder"].endswith(wrong.name)
    )
    assert not shown["current"]

    quick.finish(campaign)
    assert newest(campaign, "population").taken_over.calls == 12
    assert len(campaign.folders("single")) == 1
    assert len(campaign.folders("pruned")) == 2 and not newest(campaign, "pruned").taken_over

    campaign.configure(sweeps={"pruned": {"pin": wrong.name}})
    earlier = "is the work of an earlier Firnline. Since then: PB2's model"
    assert earlier in "".join(reasons(campaign.plan()))
    assert earlier in " ".join(quick.command(campaign, capsys, "results")[1].split())


@pytest.mark.parametrize("release", ARCHIVES)
def test_a_half_done_run_goes_on_from_its_ledger(stored, release):
    campaign = stored(f"{ARCHIVES[release]}-unfinished")
    config = campaign.path / "config/config.yaml"
    config.write_text(config.read_text().replace("  population:\n", "  renamed:\n"))
    done = len(list(campaign.results.glob("sweeps/*/*/ledger/*.json")))
    run = quick.finish(campaign)[-1]
    [lineage] = campaign.lineages("renamed")
    assert lineage["taken_over"]["calls"] == done
    assert chain.stored(lineage, run) == chain.rebuilt(lineage)


@pytest.mark.parametrize("release", ARCHIVES)
def test_a_copy_of_its_forecast_trainer_still_trains(stored, release):
    campaign = stored(ARCHIVES[release])
    shutil.copy(
        next(campaign.results.glob("frozen/*/firnline/trainers/forecast.py")), campaign.path
    )
    config = yaml.safe_load((campaign.path / "config/config.yaml").read_text())
    own = {"windows": "monthly", "trainer": "forecast.py:train", "evaluate": "forecast.py:evaluate"}
    config["windows"]["monthly"]["length"] = 2
    quick.finish(campaign, config | {"sweeps": {"copy": own}, "predictions": {}})
    assert newest(campaign, "copy").best.test["test_rmse"] > 0


def test_the_snakefile_that_init_wrote_still_loads(campaign):
    campaign.write(
        "Snakefile.old",
        """
        from firnline.planning.snakefile import SNAKEFILE

        workflow.include(SNAKEFILE, overwrite_default_target=True)

        rule winners:
            input:
                campaign.outputs("sweeps", "s"),
        """,
    )
    campaign.configure(sweeps={"s": {"trainer": "chain.py:train"}})
    assert "rule train:" in campaign.snakemake("-s", "Snakefile.old", "-n", "winners").stdout


@pytest.mark.parametrize("module", ["firnline.training.trial", "firnline.calls.trial"])
def test_a_pickled_trial_loads_under_the_earlier_module_names(stored, module):
    campaign = stored("141421b")
    data = firnline.open_windows(campaign.folders("monthly", "windows")[0], length=2)
    folders = {"checkpoint_dir": campaign.path, "work_dir": campaign.path}
    trial = firnline.Trial(id="t00", generation=1, params={}, seed=0, data=data, **folders)
    content = pickle.dumps(trial, protocol=2)
    for name, old in {"Trial": module, "Windows": "firnline.windows.reader"}.items():
        assert f"cfirnline\n{name}\n".encode() in content
        content = content.replace(f"cfirnline\n{name}\n".encode(), f"c{old}\n{name}\n".encode())
    loaded = pickle.loads(content)
    assert type(loaded) is firnline.Trial and loaded.data.identity == data.identity


def test_a_pickled_rl_class_loads_under_its_earlier_name():
    assert pickle.loads(b"cfirnline.rl.envs\nClimateEnv\n.") is firnline.rl.ClimateEnv
    with pytest.raises(ModuleNotFoundError):
        pickle.loads(b"cfirnline.rl.nothing\nClimateEnv\n.")
