import pytest

import firnline
from firnline.cli import main
from tests import chain
from tests.train.runs.in_process import finished


@pytest.fixture
def lineage(campaign, monkeypatch):
    monkeypatch.chdir(campaign.path)
    return finished(campaign, **chain.SWEEP | {"generations": 5})


def test_a_run_opens_by_any_path_after_results_moved(campaign, lineage, tmp_path):
    folder = campaign.results.rename(tmp_path / "moved") / "sweeps/s" / lineage["key"]
    (folder / "lineage-g5.json").unlink()
    for path in (folder, folder.parent, folder / "lineage.json", str(folder / "lineage-g5.json")):
        run = firnline.load_run(path)
        assert run.best.id == lineage["best"]["checkpoint_id"]
    assert (run.checkpoint_dir() / "weights").read_text() == chain.rebuilt(lineage)[run.best.id]
    assert [c.params for c in run.ancestry()] == lineage["best"]["schedule"]
    line = run.ancestry("t03-g0005")
    assert [c.parent_id for c in line] == [None, *(c.id for c in line[:-1])]
    table = run.dataframe()
    assert list(table["metrics.loss"]) == [c["metrics"]["loss"] for c in lineage["checkpoints"]]
    assert list(table["params.act"]) == [c["params"]["act"] for c in lineage["checkpoints"]]


def test_the_command_prints_what_changed_at_each_step(lineage, capsys):
    exploit = lineage["exploits"][-1]
    checkpoint = f"{exploit['trial_id']}-g{exploit['generation']:04}"
    assert main(["lineage", "s", checkpoint]) == 0
    step = capsys.readouterr().out.splitlines()[-2]
    before, after = exploit["params_before"]["lr"], exploit["params_after"]["lr"]
    assert checkpoint in step and f"exploit of {exploit['source_trial_id']}" in step
    assert f"lr {before:.4g} -> {after:.4g}" in step


def test_a_name_means_the_run_that_the_config_asks_for(campaign, lineage, capsys):
    other = finished(campaign, **chain.SWEEP | {"seed": 5})
    for sweep, given, key in [
        (chain.SWEEP | {"generations": 5}, "s", lineage["key"]),
        (chain.SWEEP | {"seed": 6}, "s", other["key"]),
        (chain.SWEEP, f"s/{lineage['key'][:6]}", lineage["key"]),
        (chain.SWEEP, other["key"], other["key"]),
    ]:
        campaign.configure(sweeps={"s": sweep})
        capsys.readouterr()
        assert main(["lineage", given]) == 0
        assert capsys.readouterr().out.startswith(f"s/{key}")


def test_what_does_not_exist_gets_a_message(lineage, capsys):
    assert main(["lineage", "ss"]) == main(["lineage", "s", "t00-g001"]) == 1
    assert capsys.readouterr().err.count("Did you mean") == 2
    with pytest.raises(firnline.FirnlineError, match="does not exist"):
        firnline.load_run("nowhere")
