"""Nothing is trained twice, and nothing is shared that a trainer could tell apart."""

import os
import pickle
import random
import shutil
from pathlib import Path

import pytest

from firnline import load_run
from firnline.code.freezing.library import Library
from firnline.planning.claims import launched
from firnline.planning.stages.registry import stage_for
from firnline.planning.stages.stage import Change
from firnline.train.sharing import comparison
from tests.campaigns import Campaign, wait_for
from tests.quick import SWEEP, command, finish
from tests.train.sharing.spied import CALLS, Spied

SAME_TRAINING = {
    "evaluate's code": (lambda c: c.code.update(typo=1), 1),
    "another evaluate": (
        lambda c: (
            c.campaign.write("checks/score.py", "from spy import evaluate"),
            c.entry("sweeps").update(evaluate="checks/score.py:evaluate"),
        ),
        1,
    ),
    "a file outside period": (lambda c: c.add_days("later", range(400, 410)), 0),
    "a renamed dataset": (lambda c: c.rename("datasets", "e", "windows", "dataset"), 0),
    "renamed windows": (lambda c: c.rename("windows", "v", "sweeps", "windows"), 0),
    "a renamed sweep": (lambda c: c.rename("sweeps", "t"), 0),
    "new test steps": (lambda c: c.add_days("second", range(40, 50)), 1),
    "new steps beyond the test split": (lambda c: c.add_days("third", range(50, 55)), 1),
    "a changed test step": (lambda c: c.add_days("first", range(40), changed=[30]), 1),
}
OTHER_TRAINING = {
    "a training step": lambda c: c.add_days("first", range(40), "b", changed=[3]),
    "a validation step": lambda c: c.add_days("first", range(40), "b", changed=[29]),
    "a gap": lambda c: c.add_days("first", [*range(24), *range(25, 40)], "a"),
    "a member": lambda c: c.add_days("first", range(40), "c"),
    "the mark of synthetic data": lambda c: c.entry("datasets").update(synthetic=True),
    "the split": lambda c: c.entry("windows")["split"].update(val=["2000-01-22", "2000-01-30"]),
    "a longer variant": lambda c: c.entry("windows").update(length=[2, 4]),
    "the transform": lambda c: c.entry("windows").update(
        transform="anomaly", accept="unseen-seasons"
    ),
    "a helper": lambda c: c.campaign.write("helper.py", "def scale(): return 2"),
    "a function beside evaluate": lambda c: c.code.update(bonus=1),
    "an input": lambda c: c.campaign.write("table.txt", "2"),
    "the seed": lambda c: c.entry("sweeps").update(seed=1),
}
# What a trainer may look at besides. Each tells some of the first kind of change.
PRYING = [
    "data.n_times",
    "data.identity",
    "data.val.pointers.tolist()",
    "globals()['evaluate'].__code__.co_consts",
    "evaluate.__code__.co_consts",
]


@pytest.fixture
def spied(tmp_path, monkeypatch):
    monkeypatch.setenv("CALLS", "")
    return Spied(tmp_path / "campaign")


@pytest.mark.parametrize("change", SAME_TRAINING)
def test_no_call_is_repeated(spied, capsys, change):
    assert spied.run() == (CALLS, 1)
    earlier, history = spied.folder, spied.history
    edit, evaluations = SAME_TRAINING[change]
    edit(spied)
    assert spied.run() == (0, evaluations)
    source = f"sweeps/s/{earlier.name}"
    assert spied.folder != earlier and spied.history[:2] == history[:2]
    assert spied.lineage["taken_over"] == {
        "run": source,
        "calls": 4,
        "evaluations": 1 - evaluations,
    }
    assert f"from {source}, whose training is the same" in capsys.readouterr().err

    assert command(spied.campaign, capsys, "gc", earlier, "--yes")[0] == 0 and not earlier.exists()
    status, said = command(spied.campaign, capsys, "verify")
    assert status == 0, said
    spied.entry("sweeps")["generations"] = 3
    assert spied.run()[0] == 2


@pytest.mark.parametrize("change", OTHER_TRAINING)
def test_other_training_is_done(spied, change):
    spied.run()
    OTHER_TRAINING[change](spied)
    assert spied.run() == (CALLS, 1) and "taken_over" not in spied.lineage


def test_no_two_campaigns_share_what_a_trainer_could_tell_apart(tmp_path, monkeypatch):
    """After any edits, a run equals the one made in an empty results folder."""
    monkeypatch.setenv("CALLS", "")
    rng, shared = random.Random(0), []
    for number in range(14):
        spied = Spied(tmp_path / str(number))
        spied.code["more"] = [*PRYING, 0, 0][number % 7]
        spied.run()
        edits = [edit for edit, _ in rng.sample(list(SAME_TRAINING.values()), 3)]
        edits += rng.sample(list(OTHER_TRAINING.values()), rng.random() < 0.25)
        for edit in edits:
            edit(spied)
        shared.append(not spied.run()[0])
        history = spied.history
        shutil.rmtree(spied.campaign.results)
        assert spied.run()[0] == CALLS and spied.history == history, number
    assert 2 < sum(shared) < 12


def test_a_failed_evaluation_is_mended_without_training(spied):
    spied.code["typo"] = "undefined"
    assert spied.run(status=1) == (CALLS, 1)
    spied.code["typo"] = 0
    assert spied.run() == (0, 1) and spied.lineage["best"]["test"]


def test_a_half_done_run_is_taken_as_far_as_it_came(spied):
    spied.campaign.write(
        "helper.py",
        """
        import os

        def scale():
            calls = os.environ["CALLS"]
            if os.path.exists(f"{calls}.full") and len(open(calls).readlines()) == 4:
                raise OSError(28, "planted")
        """,
    )
    full = spied.campaign.write("calls.full", "")
    spied.run(status=1)
    full.unlink()
    spied.rename("sweeps", "t")
    assert spied.run() == (1, 1) and spied.lineage["taken_over"]["calls"] == 3


@pytest.mark.parametrize("moves", range(5))
def test_a_kill_while_taking_over_loses_nothing(spied, monkeypatch, capsys, moves):
    spied.run()
    spied.rename("sweeps", "t")
    rename, left = Path.rename, iter(range(moves))

    def dying(path, target):
        if path.parent.name == ".taking-over" and next(left, None) is None:
            raise KeyboardInterrupt
        return rename(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "rename", dying)
        spied.run()
    assert spied.run() == (0, 0) and command(spied.campaign, capsys, "verify")[0] == 0


def test_damaged_pruned_or_otherwise_made_checkpoints_are_not_taken(spied, monkeypatch, capsys):
    def trains_again(name, why):
        for older in spied.campaign.results.glob("sweeps/*/*"):
            if older != spied.folder:
                shutil.rmtree(older)
        spied.rename("sweeps", name)
        assert spied.run()[0] == CALLS and why in capsys.readouterr().err

    spied.entry("sweeps")["keep"] = "best"
    spied.run()
    spied.rename("sweeps", "also_pruned")
    assert spied.run() == (0, 0)
    spied.entry("sweeps")["keep"] = "all"
    trains_again("whole", "`keep: best` has removed")
    weights = load_run(spied.folder).checkpoint_dir() / "weights"
    weights.unlink()
    weights.write_text("other")
    trains_again("sound", "is not what its ledger recorded")
    now = comparison.describe_environment()
    newer = now | {"packages": now["packages"] | {"numpy": "9"}}
    monkeypatch.setattr(comparison, "describe_environment", lambda: newer)
    trains_again("upgraded", "other versions of numpy")


@pytest.mark.parametrize("pickled", ["data, 2", "trial, 5"])
def test_a_checkpoint_that_holds_its_windows_is_not_taken_to_others(spied, capsys, pickled):
    spied.code["more"] = f"(trial.checkpoint_dir / 'p').write_bytes(pickle.dumps({pickled})) and 0"
    spied.run()
    spied.add_days("second", range(40, 50))
    assert (
        spied.run()[0] == CALLS and "holds a pickle of its own windows" in capsys.readouterr().err
    )


def test_after_an_upgrade_pickled_windows_are_taken_over_and_stay(spied, monkeypatch, capsys):
    spied.code["more"] = "(trial.checkpoint_dir / 'p').write_bytes(pickle.dumps(data)) and 0"
    spied.run()
    earlier, stage = spied.folder, stage_for("datasets", {})
    monkeypatch.setattr(stage, "changes", [Change(99, "it is tidier")])
    monkeypatch.setattr(Library, "files", Library().files | {"firnline/new.py": b""})
    assert spied.run() == (0, 0)
    assert command(spied.campaign, capsys, "gc", earlier, "--yes")[0] == 0 and not earlier.exists()
    data = pickle.loads((load_run(spied.folder).checkpoint_dir() / "p").read_bytes())
    assert data.gather(data.val.pointers).any()


def test_failed_calls_are_tried_again_with_more_memory(campaign):
    campaign.write(
        "big.py", "import chain\ndef train(t): return 1 / (t.id == 't00') and chain.train(t)"
    )
    sweep = SWEEP | {"trainer": "big.py:train"}
    for name, memory, is_taken in [("a", "1GB", False), ("b", "1GB", True), ("c", "2GB", False)]:
        [run] = finish(campaign, sweeps={name: sweep | {"resources": {"mem": memory}}})
        assert bool(load_run(run).lineage.taken_over) == is_taken


def test_a_program_trains_again_after_its_own_environment_has_changed(campaign, tmp_path):
    packages = tmp_path / "env/lib/python3.11/site-packages"
    packages.mkdir(parents=True)
    os.utime(packages, (0, 0))
    (tmp_path / "env/pyvenv.cfg").touch()
    (tmp_path / "env/python").symlink_to("/bin/true")
    for name, is_taken in [("a", False), ("b", True), ("c", False)]:
        if name == "c":
            (packages / "library-2.dist-info").mkdir()
        [run] = finish(campaign, sweeps={name: {"command": f"{tmp_path}/env/python"}})
        assert bool(load_run(run).lineage.taken_over) == is_taken


def test_a_transform_counts_without_the_evaluation_beside_it(spied):
    spied.entry("windows")["transform"] = "own.py:shift"
    spied.entry("sweeps")["evaluate"] = "own.py:test"
    for shift, score, calls in [(1, 1, CALLS), (1, 2, 0), (2, 2, CALLS)]:
        text = f"def shift(x): return x + {shift}\ndef test(t): return {{'a': {score}}}"
        spied.campaign.write("own.py", text)
        assert spied.run()[0] == calls


def test_a_predictor_is_added_and_mended_without_training(spied):
    spied.run()
    spied.config["predictions"] = {"p": {"model": "s", "predictor": "helper.py:load"}}
    helper = (spied.campaign.path / "helper.py").read_text()
    for fault in ("one", "another"):
        spied.campaign.write("helper.py", f"{helper}\ndef load(trial): {fault}")
        assert spied.run(status=1) == (0, 1)


def test_a_program_shares_unless_it_can_read_what_changed(spied):
    script = 'echo train >> "$CALLS"; cat net.yaml > {checkpoint_dir}/weights; echo loss 1'
    program = {"command": ["sh", "-c", script], "metrics_from": {"loss": r"loss (\d)"}}
    spied.config["sweeps"]["s"] = program | {"windows": "w", "evaluate": "sh test.sh net.yaml"}
    spied.entry("windows")["length"] = 2
    spied.campaign.write("net.yaml", "a")
    for name, text, calls in [("test.sh", "true", 1), ("test.sh", ":", 0), ("net.yaml", "b", 1)]:
        spied.campaign.write(name, text)
        assert spied.run()[0] == calls
    spied.add_days("second", range(40, 50))
    assert spied.run()[0] == 1


def test_a_child_shares_while_its_starting_weights_stay(campaign):
    campaign.write(
        "up.py", "import chain\ndef train(t): return chain.train(t) | {'loss': t.generation}"
    )
    parent, child = SWEEP | {"trainer": "up.py:train"}, SWEEP | {"init_from": "pre"}
    finish(campaign, sweeps={"pre": parent, "fine": child})
    for change, is_taken in [({"generations": 3}, True), ({"seed": 5}, False)]:
        _, fine = finish(campaign, sweeps={"pre": parent | change, "fine": child})
        assert bool(load_run(fine).lineage.taken_over) == is_taken


def test_prepared_variants_share_by_their_files(campaign):
    sweeps = {"s": SWEEP | {"windows": "w"}}
    for text, is_taken in [("'a'", False), ("'A'.lower()", True), ("'b'", False)]:
        campaign.write("build.py", f"def build(settings, out): (out / 'x').write_text({text})")
        _, run = finish(campaign, windows={"w": {"prepare": "build.py:build"}}, sweeps=sweeps)
        assert bool(load_run(run).lineage.taken_over) == is_taken


def test_a_job_waits_for_the_same_training(tmp_path):
    campaign, gate, calls = Campaign.create(tmp_path / "c"), tmp_path / "gate", tmp_path / "calls"
    sweep = {"command": ["sh", "-c", f"echo >> {calls}; until [ -e {gate} ]; do sleep 0.1; done"]}
    campaign.configure(sweeps={"s": sweep | {"evaluate": "false"}})
    first = campaign.start("--cores", "1")
    try:
        wait_for(calls.exists)
        campaign.configure(sweeps={"s": sweep | {"evaluate": "true"}})
        second = campaign.start("--cores", "1")
        wait_for(lambda: "which does the same training" in second.log.read_text())
    finally:
        gate.touch()
    assert (first.wait(), second.wait(), calls.read_text()) == (1, 0, "\n")
    old, new = campaign.folders("s")
    assert f"\ns took over 1 call(s) from sweeps/s/{old.name}" in second.log.read_text()
    assert os.path.samefile(*(run / "ledger/t00-g0001.json" for run in (old, new)))


def test_gc_spares_what_a_launched_run_may_take_over(spied, capsys):
    spied.code["typo"] = "undefined"
    spied.run(status=1)
    spied.code["typo"] = 0
    spied.prepare()
    with launched(spied.campaign.plan(), print):
        assert "may take over its work" in command(spied.campaign, capsys, "gc", "--yes")[1]
    assert spied.run() == (0, 1)
