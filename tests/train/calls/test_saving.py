"""Habits of saving. The weights are a list of all the calls that they went through."""

import json
import os
import shutil
import subprocess

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import firnline
from firnline.results.verify.verifier import Verifier, keys_at
from firnline.train.calls import stragglers
from tests.campaigns import Campaign
from tests.train.calls.programs import PBT
from tests.train.runs.in_process import finished, train

TRAINER = """
    import concurrent.futures, logging, multiprocessing
    import os, pathlib, shutil, subprocess, threading, time

    POOL = concurrent.futures.ThreadPoolExecutor(1)
    KEPT = []

    def slowly(file, text):
        with open(file, "w") as opened:
            time.sleep(0.05)
            opened.write(text)

    def train(trial):
        out, source = trial.checkpoint_dir, trial.source and trial.source.checkpoint_dir
        file, outside = out / "model.pt", pathlib.Path(os.environ["OUTSIDE"])
        text = (source / "model.pt").read_text() if source else ""
        text += f"{trial.id}-g{trial.generation:04} "
        HABIT
        if os.path.exists(kill := outside / f"kill-{trial.id}-{trial.generation}"):
            os.unlink(kill)
            from firnline.core.processes.signals import Terminated
            raise Terminated(15)
        return {"loss": (trial.seed % 100) / 100 - trial.generation * 0.3}
"""
BACKBONE = (
    "file.write_text(text); LINK(source / 'backbone', out / 'backbone') if source "
    "else ((out / 'backbone').write_text('b'))"
)
LATE = "multiprocessing.get_context('HOW').Process(target=file.write_text, args=[text]).start()"
WORKING = {
    "plain": "file.write_text(text)",
    "link to the source": BACKBONE.replace("LINK", "os.symlink"),
    "hard link to the source": BACKBONE.replace("LINK", "os.link"),
    "link out of the run": "(w := outside / trial.id).write_text(text); file.symlink_to(w)",
    "hard link out of the run": "(w := outside / trial.id).write_text(text); os.link(w, file)",
    "link to work_dir": "open('w', 'w').write(text); file.symlink_to(os.path.abspath('w'))",
    "link within": "(out / 'e1.pt').write_text(text); file.symlink_to(out / 'e1.pt')",
    "through a hard link": "source and os.link(source / 'model.pt', file); file.write_text(text)",
    "through a link": "source and file.symlink_to(source / 'model.pt'); file.write_text(text)",
    "over a copy": "source and shutil.copy(source / 'model.pt', file); file.write_text(text)",
    "in a thread": "threading.Thread(target=slowly, args=(file, text)).start()",
    "in a daemon": "threading.Thread(target=slowly, args=(file, text), daemon=True).start()",
    "in a pool": "POOL.submit(slowly, file, text)",
    "in a child": "subprocess.Popen(['sh', '-c', 'sleep 0.1; printf %s \"$0\" > $1', text, file])",
    "in an orphan": "os.system(f'(sleep 0.1; printf %s \"{text}\" > {file}) &')",
    "in a spawned child": LATE.replace("HOW", "spawn"),
    "in a fork server's child": LATE.replace("HOW", "forkserver"),
    "never closed": "KEPT.append(open(file, 'w')); KEPT[-1].write(text)",
    "beside a logger": (
        "file.write_text(text); KEPT.append(logging.FileHandler(out / 'log')); "
        "[each.emit(logging.makeLogRecord({'msg': 'x'})) for each in KEPT]"
    ),
}
STOPPED = {
    "over the source": "file.write_text(text); source and (source / 'model.pt').write_text(text)",
    "moving the source": "source and os.rename(source / 'model.pt', file); file.write_text(text)",
    "replacing the source": (
        "file.write_text(text); shutil.copy(file, 'new'); "
        "source and os.replace('new', source / 'model.pt')"
    ),
    "removing the source": "file.write_text(text); source and shutil.rmtree(source)",
    "adding to the source": "file.write_text(text); source and os.system(f'touch {source}/more')",
    "a shell appends": "file.write_text(text); source and os.system(f'echo >> {source}/model.pt')",
    "a shell, through a hard link": (
        "source and os.link(source / 'model.pt', file); os.system(f'printf %s \"{text}\" > {file}')"
    ),
}
HABITS = WORKING | STOPPED


def with_habit(campaign, monkeypatch, habit, **more):
    campaign.write("t.py", TRAINER.replace("HABIT", habit))
    monkeypatch.setenv("OUTSIDE", str(campaign.write("../outside/note", "").parent))
    return PBT | {"trainer": "t.py:train", "generations": 3} | more


def findings(campaign):
    verdicts = Verifier(campaign.path).walk(keys_at(campaign.results))
    return [(f.kind, f.path.name) for verdict in verdicts for f in verdict.findings]


def assert_winner_loads(campaign):
    run = firnline.load_run(campaign.folders("s")[-1])
    copy = shutil.copytree(run.checkpoint_dir(), campaign.path / "copy", symlinks=True)
    shutil.rmtree(campaign.path.parent / "outside", ignore_errors=True)
    campaign.results.rename(campaign.path / "moved")
    assert (copy / "model.pt").read_text().split() == [each.id for each in run.ancestry()]
    assert all(path.exists() for path in copy.iterdir())


@pytest.mark.parametrize("habit", WORKING)
def test_the_winner_is_whole_whatever_the_habit(campaign, monkeypatch, habit):
    lineage = finished(campaign, **with_habit(campaign, monkeypatch, WORKING[habit], keep="best"))
    assert {c["status"] for c in lineage["checkpoints"]} == {"ok"}
    assert (lineage["warnings"], findings(campaign)) == ([], [])
    assert_winner_loads(campaign)


@pytest.mark.parametrize("habit", STOPPED)
def test_a_write_to_the_source_stops_the_run_and_destroys_nothing(campaign, monkeypatch, habit):
    if "shell" in habit and os.geteuid():
        pytest.skip("file modes refuse the write, and os.system says nothing")
    status, log = train(campaign, **with_habit(campaign, monkeypatch, STOPPED[habit]))
    assert status == 1 and "its source" in log and "`checkpoint:`" in log
    [folder] = campaign.folders("s")
    assert len(list(folder.glob("ledger/*"))) == 2 and findings(campaign) == []


@settings(max_examples=12, suppress_health_check=list(HealthCheck))
@given(
    habits=st.lists(st.sampled_from(sorted(HABITS)), min_size=2, max_size=2),
    keep=st.sampled_from(["all", "best"]),
    kills=st.sets(st.tuples(st.sampled_from(["t00", "t01"]), st.integers(1, 3)), max_size=2),
    seed=st.integers(0, 99),
)
def test_no_run_verifies_with_a_winner_that_cannot_be_loaded(
    tmp_path_factory, monkeypatch, habits, keep, kills, seed
):
    campaign = Campaign(tmp_path_factory.mktemp("habits") / "campaign")
    first, second = (HABITS[name] for name in habits)
    if "logger" in "".join(habits):
        first = second = HABITS["beside a logger"]
    mixed = f"if trial.generation % 2: {first}\n        else: {second}"
    mixed = mixed.replace("(out / 'backbone').write_text('b')", "0")
    mixed = mixed.replace("source / 'backbone'", "source / 'model.pt'")
    sweep = with_habit(campaign, monkeypatch, mixed, keep=keep, seed=seed)
    for trial, generation in kills:
        campaign.write(f"../outside/kill-{trial}-{generation}", "")
    statuses = [train(campaign, **sweep)[0] for _ in range(len(kills) + 1)]
    assert findings(campaign) == []
    assert statuses[-1] == 0 or set(habits) & set(STOPPED)
    if statuses[-1] == 0:
        assert_winner_loads(campaign)


def without_root(command):
    """Root, but bound by file modes as anyone else is."""
    return ["setpriv", "--bounding-set=-dac_override", *command] if os.geteuid() == 0 else command


@pytest.mark.parametrize(
    ("resume", "works"),
    [
        ('cp "$1/w" "$0"', True),
        ("""python -c 'import shutil, sys; shutil.copy2(*sys.argv[1:])' "$1/w" "$0" """, True),
        ('echo >> "$1/w"', False),
    ],
)
def test_modes_stop_a_write_to_the_source_and_none_to_a_copy(campaign, resume, works):
    script = f'set -e; if [ -n "$1" ]; then {resume}; fi; echo 1 >> "$0/w"; echo loss 1'
    command = without_root(["bash", "-c", script, "{checkpoint_dir}", "{source_dir}"])
    status, log = train(campaign, **PBT, command=command, metrics_from={"loss": r"loss (\d)"})
    assert (status == 0, "Permission denied" in log) == (works, not works), log
    assert findings(campaign) == []
    subprocess.run(
        without_root(["rm", "-r", campaign.results]), check=True, stdin=subprocess.DEVNULL
    )


def shell(script, **more):
    command = ["sh", "-c", f"{script}\necho loss 1", "{checkpoint_dir}"]
    return PBT | {"command": command, "metrics_from": {"loss": r"loss (\d)"}} | more


def test_weights_beside_another_file_are_named_or_kept(campaign):
    script = 'mkdir -p out; echo 1 > out/model.pt; echo 2 > "$0/args.json"'
    status, log = train(campaign, **shell(script, resume_args=["--resume={source_dir}/model.pt"]))
    assert status == 1 and "it wrote out/model.pt in its working folder" in log
    status, log = train(campaign, **shell(script, resume_args=["{source_dir}"]))
    assert status == 1 and "left out/model.pt in its working folder" in log
    assert len(list(campaign.folders("s")[1].rglob("model.pt"))) == 1
    script = 'echo 1 > train.log; echo 2 > "$0/model.pt"'
    assert finished(campaign, **shell(script, generations=1))["warnings"] == []
    assert not list(campaign.folders("s")[2].rglob("train.log"))


@pytest.mark.parametrize(
    ("script", "pattern", "last"),
    [
        ("echo {generation} >> last.pt", "*.pt", "last.pt"),
        (
            "mkdir -p c; cat /dev/null $1 > n; echo {generation} >> n; mv n c/e{generation}.pt",
            "**/*.pt",
            "c/e3.pt",
        ),
        (
            "d=step-{generation}; mkdir $d; (cat /dev/null ${1:+$1/w}; echo {generation}) > $d/w",
            "step-*",
            "step-3/w",
        ),
    ],
)
def test_a_program_finds_its_checkpoint_where_it_left_it(campaign, script, pattern, last):
    sweep = shell(script, checkpoint=pattern, resume_args=["{source_file}"], generations=3)
    lineage = finished(campaign, **sweep, keep="best")
    [folder] = campaign.folders("s")
    for c in lineage["checkpoints"][-2:]:
        assert (folder / c["path"] / last).read_text().split() == ["1", "2", "3"]
    assert (lineage["warnings"], findings(campaign)) == ([], [])


NEWEST = """
    import glob, os, sys, time
    home, out, shape = sys.argv[1:]
    found = glob.glob(os.path.join(home, "e*")) if home else []
    start = int(max(found, key=AGE).rpartition("e")[2]) if found else 7
    for epoch in range(start + 1, start + 4):
        os.makedirs(os.path.dirname(file := os.path.join(out, shape % epoch)), exist_ok=True)
        open(file, "w").write(str(found and open(os.path.join(home, shape % start)).read()))
        time.sleep(0.012)
    print("loss", epoch)
"""


@pytest.mark.parametrize(
    ("age", "shape", "folders"),
    [
        ("os.path.getctime", "e%d", [".", "."]),
        ("os.path.getctime", "e%d/w", [".", "."]),
        ("os.path.getmtime", "e%d/w", [".", "."]),
        ("os.path.getctime", "e%d", ["{source_dir}", "{checkpoint_dir}"]),
    ],
)
def test_a_program_that_resumes_from_its_newest_save_gets_the_last(campaign, age, shape, folders):
    campaign.write("fit.py", NEWEST.replace("AGE", age))
    sweep = PBT | {"command": ["python", "fit.py", *folders, shape], "generations": 3}
    sweep |= {"checkpoint": "e*"} if "." in folders else {}
    lineage = finished(campaign, **sweep, metrics_from={"loss": r"loss (\d+)"})
    assert [c["metrics"]["loss"] for c in lineage["checkpoints"]] == [10, 10, 13, 13, 16, 16]


@pytest.mark.parametrize("pattern", ["out", "out/*", "out/**/w"])
def test_a_link_to_the_latest_folder_stays_a_link(campaign, pattern):
    script = "d=out/s{generation}; mkdir -p $d; (cat out/latest/w; echo {generation}) > $d/w\n"
    script += 'ln -sfn "$PWD/$d" out/latest'
    lineage = finished(campaign, **shell(script, checkpoint=pattern, generations=3), keep="best")
    last = campaign.folders("s")[0] / lineage["checkpoints"][-1]["path"]
    assert (last / "out/latest/w").read_text().split() == ["1", "2", "3"]
    assert (lineage["warnings"], findings(campaign)) == ([], [])


def test_any_program_may_save_over_a_best_file_that_had_stayed_the_same(campaign):
    script = "echo {generation} >> last.h5; [ {generation} = 2 ] || cat last.h5 > best.h5"
    lineage = finished(campaign, **shell(script, checkpoint="*.h5", generations=3))
    last = campaign.folders("s")[0] / lineage["checkpoints"][-1]["path"]
    assert (last / "best.h5").read_text().split() == ["1", "2", "3"]


def test_a_retry_starts_from_the_source_and_not_from_the_attempt_before(campaign, monkeypatch):
    monkeypatch.setenv("FIRNLINE_FAIL", "2")
    script = 'echo {generation} >> w.pt; [ {generation} != "$FIRNLINE_FAIL" ] || exit 1'
    assert train(campaign, **shell(script, checkpoint="w.pt"))[0] == 1
    monkeypatch.setenv("FIRNLINE_FAIL", "")
    last = finished(campaign, **shell(script, checkpoint="w.pt"))["checkpoints"][-1]
    assert (campaign.folders("s")[0] / last["path"] / "w.pt").read_text() == "1\n2\n"


def test_a_pattern_that_matches_nothing_says_what_was_saved(campaign):
    status, log = train(campaign, **shell("touch a.log model.pth", checkpoint="*.ckpt"))
    assert status == 1 and "nothing that matches `checkpoint:`; it wrote model.pth" in log


def test_a_programs_late_save_is_awaited_and_its_monitor_is_not(campaign, monkeypatch):
    monkeypatch.setattr(stragglers, "GRACE_SECONDS", 0.3)
    script = '(exec > "$0/model.pt"; sleep 0.8; echo whole) &\nsleep 600 &'
    lineage = finished(campaign, command=["sh", "-c", script, "{checkpoint_dir}"])
    run = firnline.load_run(campaign.folders("s")[0])
    assert (run.checkpoint_dir() / "model.pt").read_text() == "whole\n"
    assert "left the process `sleep` running" in lineage["warnings"][0]
    monkeypatch.setattr(stragglers, "LONGEST_SECONDS", 0.5)
    endless = ["sh", "-c", 'sleep 600 > "$0/model.pt" &', "{checkpoint_dir}"]
    assert "may be incomplete" in train(campaign, command=endless)[1]


@pytest.mark.parametrize("keep", ["all", "best"])
@pytest.mark.parametrize("loss", ["file", "content", "record", "record and spare"])
def test_a_run_goes_on_after_a_loss(campaign, monkeypatch, loss, keep):
    sweep = with_habit(campaign, monkeypatch, WORKING["plain"], keep=keep)
    source = finished(campaign, **sweep | {"generations": 2})["best"]["checkpoint_id"]
    [folder] = campaign.folders("s")
    record = folder / "ledger" / f"{source}.json"
    checkpoint = folder / json.loads(record.read_text())["path"]
    lost = [record, checkpoint.with_suffix(".record")][: 1 + ("spare" in loss)]
    for file in lost if "record" in loss else [checkpoint / "model.pt"]:
        file.unlink()
    if loss == "content":
        (checkpoint / "model.pt").write_text("other")
    if loss != "record":
        status, log = train(campaign, **sweep)
        assert status == 1 and f"{source} is needed" in log and "launch again" in log
    assert len(finished(campaign, **sweep)["checkpoints"]) == 6
    assert findings(campaign) == []
    assert_winner_loads(campaign)


def test_verify_tells_of_links_that_no_checksum_covers(campaign, monkeypatch):
    finished(campaign, **with_habit(campaign, monkeypatch, WORKING["plain"], generations=1))
    checkpoint = firnline.load_run(campaign.folders("s")[0]).checkpoint_dir()
    (checkpoint / "gone").symlink_to("../pruned/backbone")
    (checkpoint / "out").symlink_to(campaign.path / "t.py")
    assert findings(campaign) == [("lost", "gone"), ("linked", "out")]


def test_a_kept_working_folder_holds_no_link_for_each_input(campaign):
    for index in range(20):
        campaign.write(f"data/{index}.csv", "1")
    finished(campaign, command=["sh", "-c", "cat data/* > model.txt"], inputs="data")
    result = firnline.load_run(campaign.folders("s")[0]).checkpoint_dir()
    assert os.listdir(result) == ["model.txt"] and (result / "model.txt").read_text() == "1" * 20
