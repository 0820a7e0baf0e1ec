"""A sweep that starts from another's winner."""

import json
import shutil

import pytest

from firnline import FirnlineError, load_run
from firnline.planning.campaign import plan_resume
from tests import chain
from tests.compute.lsf.launches import LSF
from tests.quick import SWEEP, command, finish

FINE = SWEEP | {"init_from": "pre", "seed": 1}
ALONE = {"trainer": "chain.py:train", "metric": "loss"}


def weights_follow_from(parent, child):
    start = (load_run(parent).checkpoint_dir() / "weights").read_text()
    lineage = json.loads((child / "lineage.json").read_text())
    return chain.stored(lineage, child) == chain.rebuilt(lineage, start)


def test_every_trial_starts_from_the_winner_and_the_commands_go_on_into_it(campaign, capsys):
    pre, fine = finish(campaign, sweeps={"fine": FINE, "pre": SWEEP | {"keep": "best"}})
    assert weights_follow_from(pre, fine)
    run, winner = load_run(fine), load_run(pre).best
    assert [c.parent_id for c in run.lineage.checkpoints if c.generation == 1] == [None, None]
    assert [i.path for i in run.lineage.inputs] == [f"../../pre/{pre.name}/lineage-g2.json"]
    said = command(campaign, capsys, "lineage", "fine")[1]
    assert said.startswith(f"pre/{pre.name}: ancestry of {winner.id}")
    assert f"start from pre/{pre.name} {winner.id}: " in said

    (load_run(pre).checkpoint_dir() / "weights").unlink()
    status, said = command(campaign, capsys, "verify", "fine")
    assert status == 1 and f"FAILED  sweeps/pre/{pre.name}" in said


@pytest.mark.parametrize("where", [("--cores", "2"), LSF], ids=["local", "lsf"])
def test_one_launch_runs_both_and_replay_repeats_both(campaign, lsf, where):
    campaign.configure(sweeps={"fine": ALONE | {"init_from": "pre"}, "pre": ALONE})
    campaign.snakemake(*where, "--config", "only=fine")
    assert weights_follow_from(*campaign.folders("pre"), *campaign.folders("fine"))
    if where != LSF:
        assert campaign.firnline("replay", "fine").stdout.count("The replay matches") == 2


def test_a_programs_steps_count_on(campaign):
    script = 'echo "$0 {start_step} {end_step}" > {checkpoint_dir}/said; echo loss {generation}'
    program = SWEEP | {"trainer": None, "params": {}, "mode": "max", "population": 1}
    program |= {
        "command": ["sh", "-c", script],
        "resume_args": ["resumed"],
        "accept": ["not-resumed"],
    }
    program |= {"metrics_from": {"loss": r"loss (\d+)"}, "steps_per_generation": 30}
    child = program | {"init_from": "pre", "steps_per_generation": 5}
    _, fine = finish(campaign, sweeps={"pre": program, "fine": child})
    said = [file.read_text() for file in sorted(fine.glob("trials/t00/*/said"))]
    assert said == ["resumed 60 65\n", "resumed 65 70\n"]


def test_a_stored_parent_is_named_by_its_key_and_gc_spares_it(campaign, capsys):
    [pre] = finish(campaign, sweeps={"pre": SWEEP})
    # The entry's own earlier key makes no circle.
    _, fine = finish(campaign, sweeps={"pre": FINE | {"init_from": f"pre/{pre.name[:6]}"}})
    assert weights_follow_from(pre, fine)
    campaign.configure(sweeps={})
    status, said = command(campaign, capsys, "gc", f"pre/{pre.name}", "--yes")
    assert status == 1 and f"sweeps/pre/{fine.name} needs it" in said


def test_more_generations_of_the_parent_make_another_child(campaign, capsys):
    _, first = finish(campaign, sweeps={"pre": SWEEP, "fine": FINE})
    capsys.readouterr()
    pre, second = finish(campaign, sweeps={"pre": SWEEP | {"generations": 6}, "fine": FINE})
    assert second != first and weights_follow_from(pre, second)
    assert "after 6 generation(s), not" in capsys.readouterr().out


def test_keep_best_spares_a_winner_whose_lineage_is_not_written_yet(campaign):
    campaign.write(
        "up.py", "import chain\ndef train(t): return chain.train(t) | {'loss': -t.generation}"
    )
    parent = SWEEP | {"trainer": "up.py:train", "keep": "best"}
    config = campaign.configure(sweeps={"pre": parent, "fine": FINE})
    child = campaign.launch().planned[1]
    [pre] = finish(campaign, sweeps={"pre": parent | {"generations": 5}})
    resumed = plan_resume(config, campaign.path)
    assert [each.request.generations for each in resumed.planned] == [2, 2]
    finish(campaign, planned=resumed)
    assert weights_follow_from(pre / "lineage-g2.json", child.folder.path)
    assert json.loads((pre / "request.json").read_text())["generations"] == 5
    assert load_run(pre).lineage.generations == 5


def test_a_winner_whose_files_are_gone_stops_the_child(campaign, capsys):
    [pre] = finish(campaign, sweeps={"pre": SWEEP})
    shutil.rmtree(load_run(pre).checkpoint_dir())
    _, fine = finish(campaign, sweeps={"pre": SWEEP, "fine": FINE}, status=1)
    assert "is gone. Restore it" in capsys.readouterr().err and not list(fine.glob("ledger/*"))


@pytest.mark.parametrize(
    ("sweeps", "words"),
    [
        ({"pre": FINE}, "sweeps.pre.init_from: this leads in a circle: pre -> pre"),
        ({"pre": SWEEP | {"init_from": "b"}, "b": FINE}, "circle: pre -> b -> pre"),
        (
            {"pre": SWEEP | {"grid": {"seed": [0, 1]}}, "b": FINE},
            r"2 runs. Name one: pre/\w+ \(seed=0",
        ),
        ({"pro": SWEEP, "b": FINE}, "no 'pre' under `sweeps:`. Did you mean 'pro'"),
        ({"b": FINE | {"init_from": "pre/123456"}}, "no single stored key starts with '123456'"),
    ],
)
def test_a_parent_that_is_not_one_run_is_a_config_error(campaign, sweeps, words):
    campaign.configure(sweeps=sweeps)
    with pytest.raises(FirnlineError, match=words):
        campaign.plan()


def test_one_run_of_a_grid_can_be_named_before_it_exists(campaign):
    sweeps = {"pre": SWEEP | {"grid": {"seed": [0, 1]}}}
    campaign.configure(sweeps=sweeps)
    key = campaign.plan().planned[1].plan.key
    campaign.configure(sweeps=sweeps | {"fine": FINE | {"init_from": f"pre/{key}"}})
    pre, fine = finish(campaign, planned=campaign.plan(only=["fine"]))
    assert pre.name == key and weights_follow_from(pre, fine)
