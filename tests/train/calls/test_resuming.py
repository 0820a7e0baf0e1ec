"""Calls whose record would claim more than they did, and sound ones that look like them."""

from types import SimpleNamespace

import pytest

from firnline.train.runs import judging
from tests.train.calls.programs import PBT
from tests.train.runs.in_process import finished, train

STALE = "cat w.pt; f=w.pt; [ -e $f ] && f=w-v{generation}.pt; echo $f > $f"
TELL = "from firnline.code.watching import watch; watch.current.report"
RATE = {"params": {"lr": {"uniform": [0.1, 1]}}}


def shell(script, **more):
    command = ["sh", "-c", f"{script}\necho loss 1"]
    return PBT | {"command": command, "metrics_from": {"loss": r"loss (\d)"}} | more


def assert_refusal(campaign, sweep, check):
    """With no check, the sweep must finish."""
    status, log = train(campaign, **sweep)
    assert (status == 1 and f"accept: [{check}]" in log) if check else status == 0, log


@pytest.mark.parametrize(
    ("script", "check"),
    [
        ("seq {generation} -1 1 > w.pt", "not-resumed"),
        ("seq {generation} -1 1 > w.pt; cat w.pt", "not-resumed"),
        ("echo {generation} > e{generation}.pt", "not-resumed"),
        ("cat notes.json; echo 1 > notes.json; seq 99 -1 {generation} > w.pt", "not-resumed"),
        ("cat w.pt; echo {generation} > w.pt", None),
        ("cat w.pt > new; echo {generation} > new; mv new w.pt", None),
        ("cat {source_dir}/w.pt; echo {generation} > w.pt", None),
        (STALE, "stale-checkpoint"),
        ("cat e9.pt; echo {generation} > e9.pt; echo {generation} > e10.pt", "stale-checkpoint"),
        (f"cat model.json; echo {{generation}} > model.json; {STALE}", "stale-checkpoint"),
        ("cat last.pt; echo {generation} > last.pt; echo {generation} > best.pt", None),
        ("cat base.pt w.pt; [ -e base.pt ] || echo b > base.pt; echo {generation} > w.pt", None),
        ("cat w.pt; echo same > w.pt", "not-trained"),
        ("cat w.pt; [ {generation} = 1 ] && echo a > w.pt || echo best > w.pt", None),
    ],
)
def test_a_program_goes_on_from_its_last_save_or_is_refused(campaign, script, check):
    assert_refusal(campaign, shell(script, checkpoint=["*.pt", "*.json"], generations=3), check)


@pytest.mark.parametrize(
    ("name", "save", "load"),
    [
        ("w.h5", "h5py.File(out, 'w').create_dataset('w', data=w)", "h5py.File(source)['w'][:]"),
        ("w.safetensors", "st.save_file({'w': w}, out)", "st.load_file(source)['w']"),
    ],
)
def test_a_read_by_compiled_code_counts(campaign, name, save, load):
    campaign.write(
        "t.py",
        f"""
        import h5py, numpy, safetensors.numpy as st

        def train(trial):
            out, w = trial.checkpoint_dir / "{name}", numpy.ones(1)
            if trial.source:
                source = trial.source.checkpoint_dir / "{name}"
                w = w + {load}
            {save}
            return {{"loss": w[0]}}
        """,
    )
    lineage = finished(campaign, **PBT, trainer="t.py:train")
    assert [c["metrics"]["loss"] for c in lineage["checkpoints"]] == [1, 1, 2, 2]


def test_a_refusal_stays_until_it_is_accepted_and_loses_no_work(campaign):
    sweep = shell("seq {generation} -1 1 > w.pt", checkpoint="w.pt", generations=3)
    for _ in range(2):
        assert_refusal(campaign, sweep, "not-resumed")
    [folder] = campaign.folders("s")
    assert len(list(folder.glob("ledger/*"))) == 2 and len(list(folder.glob("trials/*/*.log"))) == 3
    assert finished(campaign, **sweep, accept=["not-resumed"])["accepted"] == ["not-resumed"]
    assert len(list(folder.glob("trials/*/*.log"))) == 6
    assert not list(judging.held_records(folder))


@pytest.mark.parametrize(("read", "is_refused"), [("own", False), ("on host", True)])
def test_a_read_by_another_call_on_the_host_excuses_none(read, is_refused):
    def record(name, parent, source_read):
        facts = {"status": "ok", "metrics": {}, "optimizers": [], "files": {"w": name}}
        return SimpleNamespace(id=name, parent_id=parent, source_read=source_read, **facts)

    calls = [record("b", "a", "own"), record("c", "a", read)]
    found = judging.generation_findings(calls, {"a": record("a", None, None)})
    assert ("not-resumed" in found) == is_refused


def test_an_evaluation_must_read_the_winners_weights(campaign):
    sweep = shell("echo 1 > {checkpoint_dir}/w.pt", generations=1)
    assert_refusal(campaign, sweep | {"evaluate": "echo loss 2"}, "unsaved-score")
    assert_refusal(campaign, sweep | {"evaluate": "cat {source_dir}/w.pt"}, None)


@pytest.mark.parametrize(
    ("script", "check"),
    [(": FIRNLINE_TRIAL", "unused-param"), ("echo {lr}", None), ("cat $FIRNLINE_TRIAL", None)],
)
@pytest.mark.parametrize("how", [RATE | {"samples": 1}, {"grid": {"params.lr": [1, 2]}}])
def test_a_varied_param_must_reach_a_program(campaign, how, script, check):
    assert_refusal(campaign, {"command": ["sh", "-c", script]} | how, check)


@pytest.mark.parametrize(
    ("line", "check"),
    [
        ("rate = trial.params.get('rate', 0.1)", "unused-param"),
        (
            f"{TELL}('ignored', settings={{'fcnet_hiddens': repr([trial.params['lr']])}})",
            "unused-param",
        ),
        ("rate = (lambda lr: lr)(**trial.params)", None),
        ("rate = trial.params['lr'] if trial.generation > 5 else 0", None),
        ("import yaml; yaml.safe_dump(trial.params)", None),
        ("import omegaconf; omegaconf.OmegaConf.create(trial.params).lr", None),
    ],
)
def test_a_varied_param_must_be_asked_for_by_a_function(campaign, line, check):
    campaign.write("t.py", f"def train(trial):\n    {line}")
    assert_refusal(campaign, RATE | {"trainer": "t.py:train", "samples": 1}, check)


SAVES_ITS_BEST = """
    import torch

    model = torch.nn.Linear(1, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for loss in (3, 1, 2):
        optimizer.step()
        if loss < 2:
            torch.save(model.state_dict(), "best.pt")
        print("loss", loss)
"""


@pytest.mark.parametrize(
    ("ending", "check"), [("", "unsaved-score"), ("    print('best loss', 1)", None)]
)
def test_a_printed_score_must_be_that_of_the_saved_weights(campaign, ending, check):
    campaign.write("fit.py", SAVES_ITS_BEST + ending)
    sweep = {"command": "python fit.py", "metric": "loss", "metrics_from": {"loss": r"loss (\d)"}}
    assert_refusal(campaign, sweep, check)
