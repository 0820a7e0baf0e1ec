"""Calls whose record would claim more than they did, and sound ones that look like them."""

from types import SimpleNamespace

import pytest

from firnline.train.calls import first_use
from firnline.train.runs import judging
from tests.train.calls.programs import PBT
from tests.train.runs.in_process import finished, train

STALE = "cat w.pt; f=w.pt; [ -e $f ] && f=w-v{generation}.pt; echo $f > $f"
TELL = "from firnline.code.watching import watch; watch.current.report"
PYTHON_CAT = "python -c 'import sys; open(sys.argv[1]).read()'"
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
        ("cat best.pt; echo {generation} > best.pt; echo later > last.pt", "stale-checkpoint"),
        ("cat best.pt; echo {generation} > best.pt; cp best.pt last.pt", None),
        ("cat 1-0.5.pt; echo {generation} > 1-0.5.pt; echo b > 2-0.4.pt", "stale-checkpoint"),
        ("cat 0.9.pt; echo {generation} > 0.9.pt; echo {generation} > 0.99.pt", None),
        ("cat w.pt; echo same > w.pt; echo {generation} >> log.txt", "not-trained"),
        ("cat base.pt w.pt; [ -e base.pt ] || echo b > base.pt; echo {generation} > w.pt", None),
        ("cat w.pt; echo same > w.pt", "not-trained"),
        ("cat w.pt; [ {generation} = 1 ] && echo a > w.pt || echo best > w.pt", None),
    ],
)
def test_a_program_goes_on_from_its_last_save_or_is_refused(campaign, script, check):
    kept = ["*.pt", "*.json", "*.txt"]
    assert_refusal(campaign, shell(script, checkpoint=kept, generations=3), check)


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


def test_netcdf_may_append_to_a_file_that_is_linked_from_the_source(campaign):
    campaign.write(
        "t.py",
        """
        import netCDF4, os

        def train(trial):
            out = trial.checkpoint_dir / "w.nc"
            if trial.source:
                os.link(trial.source.checkpoint_dir / "w.nc", out)
            with netCDF4.Dataset(out, "a") as file:
                file.steps = getattr(file, "steps", 0) + 1
                return {"loss": int(file.steps)}
        """,
    )
    lineage = finished(campaign, **PBT, trainer="t.py:train")
    assert [c["metrics"]["loss"] for c in lineage["checkpoints"]] == [1, 1, 2, 2]


@pytest.mark.parametrize("word", ["state", "{source_dir}/state"])
def test_naming_a_file_in_the_command_is_not_reading_it(campaign, word):
    script = f": {word}; echo {{generation}} > state"
    assert_refusal(campaign, shell(script, checkpoint="state"), "not-resumed")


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
        facts["params"] = {}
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
        ("rate = {'lr': 0.1}['lr']", "unused-param"),
        ("import torch; torch.save({'p': trial.params}, 'p'); torch.load('p')['p']['lr']", None),
        ("import yaml; yaml.safe_dump(trial.params)", None),
        ("import omegaconf; omegaconf.OmegaConf.create(trial.params).lr", None),
    ],
)
def test_a_varied_param_must_be_asked_for_by_a_function(campaign, line, check):
    campaign.write("t.py", f"def train(trial):\n    {line}")
    assert_refusal(campaign, RATE | {"trainer": "t.py:train", "samples": 1}, check)


LATE = """
    def train(trial):
        old = (trial.source.checkpoint_dir / "w").read_text() if trial.source else ""
        (trial.checkpoint_dir / "w").write_text(old + "x")
        return {"loss": trial.params["lr"] if WHEN else 1}
"""


@pytest.mark.parametrize(
    ("when", "more", "check"),
    [
        ("trial.source", {}, None),
        ("trial.generation > 2", {}, "unused-param"),
        ("trial.params['kind'] == 'c'", {"kind": {"choice": ["a", "b"]}}, None),
    ],
)
def test_some_call_must_read_a_param_unless_a_switch_varies(campaign, when, more, check):
    campaign.write("t.py", LATE.replace("WHEN", when))
    sweep = PBT | {"trainer": "t.py:train", "params": RATE["params"] | more}
    for _ in range(2):
        assert_refusal(campaign, sweep, check)


@pytest.mark.parametrize(("read", "check"), [("cat", "not-resumed"), (PYTHON_CAT, None)])
def test_without_inotify_a_call_that_python_does_not_clear_is_run_again(
    campaign, monkeypatch, read, check
):
    sweep = shell(f"[ -e w ] && {read} w; echo {{generation}} > w", checkpoint="w")
    with monkeypatch.context() as patch:
        patch.setattr(first_use._libc, "inotify_add_watch", lambda *_: -1)
        assert_refusal(campaign, sweep, check)
    assert_refusal(campaign, sweep, None)


SAVES_ITS_BEST = """
    import json, pickle, torch

    def train(trial):
        model, best, history = torch.nn.Linear(1, 1), 9.0, []
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        open("log.csv", "w").write("loss,best\\n")
        for epoch in range(3):
            optimizer.step()
            loss = (3.0, 1.0, 2.0)[epoch]
            if loss < best:
                best = loss
                torch.save(model.state_dict(), "best.pt")
            history.append(loss)
            print("loss", loss, "best", best)
            print(f"{loss},{best}", file=open("log.csv", "a"), flush=True)
            with open("last.json", "w") as file:
                json.dump({"loss": loss, "best": best}, file)
        ENDING
"""
NEW_COLUMN = r"open('log.csv', 'w').write('a_much_longer_name,loss\n,3.0\n,1.0\n,2.0\n')"
RELOAD = "model.load_state_dict(torch.load('best.pt'))"


@pytest.mark.parametrize(
    ("ending", "check"),
    [
        ("return {'loss': loss}", "unsaved-score"),
        (f"{RELOAD}; return {{'loss': history[-1]}}", "unsaved-score"),
        ("pickle.dumps(model); return {'loss': loss}", "unsaved-score"),
        ("pickle.dump(model, open('net.p', 'wb')); return {'loss': loss}", None),
        ("return {'loss': best}", None),
        ("return {'loss': best / 3}", None),
        (f"{RELOAD}; loss = 1.5; return {{'loss': loss}}", None),
        ("torch.save(model.state_dict(), 'last.pt'); return {'loss': loss}", None),
    ],
)
def test_a_returned_score_must_be_that_of_the_saved_weights(campaign, ending, check):
    campaign.write("t.py", SAVES_ITS_BEST.replace("ENDING", ending))
    assert_refusal(campaign, {"trainer": "t.py:train", "metric": "loss"}, check)


@pytest.mark.parametrize(
    ("save", "ending", "check"),
    [
        ("safetensors.torch.save_file(model.state_dict()", "pass", "unsaved-score"),
        ("torch.save(model", "model = torch.load('best.pt', weights_only=False); loss = 1.5", None),
    ],
)
def test_other_ways_to_save_and_reload_count_too(campaign, save, ending, check):
    text = SAVES_ITS_BEST.replace("torch.save(model.state_dict()", save)
    text = text.replace("ENDING", f"{ending}; return {{'loss': loss}}")
    campaign.write("t.py", f"{text}    import safetensors.torch")
    assert_refusal(campaign, {"trainer": "t.py:train", "metric": "loss"}, check)


@pytest.mark.parametrize(
    ("source", "ending", "check"),
    [
        (r"loss (\S+)", RELOAD, "unsaved-score"),
        (r"loss (\S+)", f"{RELOAD}; print('loss', 1.5)", None),
        ({"file": "*.csv"}, f"{RELOAD}; {NEW_COLUMN}", "unsaved-score"),
        ({"file": "*.csv", "name": "best"}, "pass", None),
        ({"file": "*.json"}, "pass", "unsaved-score"),
    ],
)
def test_a_logged_score_must_be_that_of_the_saved_weights(campaign, source, ending, check):
    campaign.write("fit.py", SAVES_ITS_BEST.replace("ENDING", ending) + "    train(None)")
    sweep = {"command": "python fit.py", "metric": "loss", "metrics_from": {"loss": source}}
    assert_refusal(campaign, sweep, check)


def test_a_best_score_may_reach_its_log_late(campaign):
    text = SAVES_ITS_BEST.replace('open("log.csv", "a"), flush=True', "log, flush=epoch == 0")
    text = text.replace(
        "        for epoch", "        log = open('log.csv', 'a')\n        for epoch"
    )
    campaign.write("fit.py", text.replace("ENDING", "log.close()") + "    train(None)")
    source = {"file": "*.csv", "name": "best"}
    finished(campaign, command="python fit.py", metric="loss", metrics_from={"loss": source})


def test_a_metric_that_another_file_has_is_pointed_to(campaign):
    script = r"printf 'step,loss\n1,2\n' > other.csv"
    sweep = {"command": ["sh", "-c", script], "metrics_from": {"loss": {"file": "log.csv"}}}
    status, log = train(campaign, **sweep, metric="loss")
    assert status == 1 and "other.csv has 'loss'" in log


@pytest.mark.parametrize("folder", [".", "{checkpoint_dir}"])
@pytest.mark.parametrize(
    ("reads", "check"), [("", "not-resumed"), ("state", None), ("log.csv", None)]
)
def test_reading_a_log_for_its_metrics_is_not_the_programs_read(campaign, folder, reads, check):
    source = "." if folder == "." else "{source_dir}"
    script = f"cat {source}/{reads}; cd {folder}; echo {{generation}} > state; "
    script += "(echo loss; echo {generation}) > log.csv"
    sweep = shell(script, metrics_from={"loss": {"file": "*.csv"}})
    kept = {"checkpoint": ["state", "log.csv"]} if folder == "." else {}
    assert_refusal(campaign, sweep | kept, check)


@pytest.mark.parametrize(
    ("script", "kept", "check"),
    [
        ("echo {generation} > state.dat", ["state.dat", "train.log"], "not-resumed"),
        ("cat state.dat; echo {generation} > state.dat", ["state.dat", "train.log"], None),
        ("echo {generation} >> state.dat", ["state.dat", "train.log"], None),
        ("true", ["train.log"], None),
    ],
)
def test_adding_to_a_log_beside_the_state_is_no_resuming(campaign, script, kept, check):
    script = f"echo step >> train.log; {script}; echo loss {{generation}}"
    sweep = shell(script, metrics_from={"loss": r"loss (\S+)"}, checkpoint=kept)
    assert_refusal(campaign, sweep, check)
