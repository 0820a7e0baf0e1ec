import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from firnline.core.config.values import size_text
from firnline.core.errors import FirnlineError
from firnline.core.locking import guard
from firnline.planning.claims import hold_results, launched
from firnline.results.garbage import removal
from tests.campaigns import BIN, wait_for
from tests.compute.lsf.launches import LSF, kill
from tests.quick import CONFIG, SWEEP, command, contents, finish, write_member
from tests.train.calls.test_reapply import RATES

OTHER = {"sweeps": {"other": SWEEP}}


@pytest.fixture
def gc(campaign, capsys):
    def run(*words, status=0):
        code, text = command(campaign, capsys, "gc", *words)
        assert code == status, text
        return text

    return run


@pytest.fixture
def old(campaign):
    """A finished dataset, windows entry and run, which the config has moved past."""
    write_member(campaign, "a")
    folders = finish(campaign, CONFIG)
    campaign.configure(OTHER)
    return folders


def abandoned(campaign):
    """The folder of a run that was launched, never ran, and has left the config."""
    campaign.configure(sweeps={"s": SWEEP})
    [task] = campaign.launch().planned
    campaign.configure(OTHER)
    return task.folder.path


def test_listing_gives_sizes_and_writes_nothing(campaign, gc, old):
    before = contents(campaign.path)
    lines = gc("s").splitlines()
    for folder, line in zip(old[::-1], lines, strict=False):
        files = (p.lstat() for p in folder.rglob("*") if not p.is_dir())
        size = sum({f.st_ino: f.st_size for f in files}.values())  # Hard links count once.
        assert line.split() == [
            str(folder.relative_to(campaign.path)),
            *size_text(size).split(),
            "would",
            "go",
        ]
    assert "Add --yes" in lines[-1] and contents(campaign.path) == before


def test_a_rate_goes_with_the_run_that_left_it(campaign, gc):
    campaign.write("t.py", RATES.replace("BUILT", "[lr]").replace("EACH_STEP", "pass"))
    sweep = {"trainer": "t.py:train", "params": {"weight_decay": 1}}
    finish(campaign, {"sweeps": {"s": sweep | {"grid": {"params.lr": [0.1, 0.01]}}}})
    rates = campaign.path / "results/rates"
    campaign.configure({"sweeps": {"s": sweep | {"grid": {"params.lr": [0.1]}}}})
    gc("--yes")
    assert len(list(rates.iterdir())) == 2
    gc("--yes", "s")
    assert [json.loads(file.read_text())["rate"] for file in rates.iterdir()] == [0.1]
    campaign.configure(OTHER)
    gc("--yes", "s")
    assert not rates.exists()


def test_a_finished_run_keeps_itself_and_all_it_needs(campaign, capsys, gc, old):
    text = gc("--yes")
    assert "name it to delete it" in text and text.count("needs it") == 2
    assert all(folder.exists() for folder in old) and command(campaign, capsys, "verify")[0] == 0


@pytest.mark.parametrize("form", ["s", "s/{key}", "{key:.6}", "results/sweeps/s/{key}/"])
def test_a_named_run_goes_with_all_that_only_it_needed(campaign, capsys, gc, old, form):
    [other] = finish(campaign)
    gc("--yes", form.format(key=old[-1].name))
    assert list(campaign.results.glob("[dws]*/*")) == [other.parent]
    assert len(list(campaign.results.glob("frozen/*/"))) == 1
    assert command(campaign, capsys, "verify")[0] == 0
    assert (campaign.path / "data/a.nc").exists()


def test_a_sweeps_name_spares_its_current_run(campaign, gc):
    [earlier] = finish(campaign, sweeps={"s": SWEEP})
    [current] = finish(campaign, sweeps={"s": SWEEP | {"seed": 1}})
    assert "the config asks for it" in gc("--yes", "s", current.name, status=1)
    assert "No stored sweep" in gc("--yes", "s", "typo", status=1)
    assert earlier.exists()
    gc("--yes", "s")
    assert current.exists() and not earlier.exists()


def test_a_run_that_is_being_extended_still_counts_as_finished(campaign, gc):
    [run] = finish(campaign, sweeps={"s": SWEEP})
    campaign.configure(sweeps={"s": SWEEP | {"generations": 9}})
    campaign.launch()
    campaign.configure(OTHER)
    gc("--yes")
    assert run.exists()


def test_a_pin_keeps_its_key_and_upstream(campaign, capsys, gc, old):
    campaign.configure(sweeps={"renamed": {"pin": old[-1].name}})
    assert "the config asks for it" in gc("--yes", "s", status=1)
    assert "reaches everything" in gc("--yes")
    assert command(campaign, capsys, "verify")[0] == 0


def test_a_result_that_another_reads_as_input_is_kept(campaign, gc, old):
    (campaign.path / "start").symlink_to(old[-1] / "trials/t00/g0001-a1/weights")
    campaign.configure(sweeps={"tune": SWEEP | {"inputs": ["start"]}})
    assert "sweeps/tune" in gc("--yes", "s", status=1)
    assert all(folder.exists() for folder in old)


def test_a_result_whose_path_a_setting_names_is_kept(campaign, gc, old):
    params = SWEEP["params"] | {"pretrained": str(old[-1] / "trials/t00/g0001-a1/weights")}
    campaign.configure(sweeps={"tune": SWEEP | {"params": params}})
    assert "sweeps/tune" in gc("--yes", "s", status=1)
    assert all(folder.exists() for folder in old)


def test_a_store_that_outlived_its_sources_is_marked(campaign, gc, old):
    assert "cannot be made again" not in gc("s")
    (campaign.path / "data/a.nc").unlink()
    assert "would go (cannot be made again: data/a.nc is gone)" in gc("s")


def test_every_config_that_is_named_counts(campaign, gc):
    run = abandoned(campaign)
    campaign.write("second.yaml", json.dumps({"sweeps": {"s": SWEEP}}))
    campaign.write("apart.yaml", "results: apart")
    gc("--yes", "--configfile", "config/config.yaml", "--configfile", "second.yaml")
    gc("--yes", "--configfile", "config/config.yaml", "--configfile", "apart.yaml", status=1)
    assert run.exists()
    gc("--yes")
    assert not run.exists()


@pytest.mark.parametrize("text", ["sweeps: {s: {trainer: gone.py:f}}", "sweeps: [", None])
def test_nothing_goes_while_the_config_cannot_be_planned(campaign, gc, text):
    run = abandoned(campaign)
    campaign.configure(text) if text else (campaign.path / "config/config.yaml").unlink()
    gc("--yes", "--results", "results", status=1)
    assert run.exists()


def test_nothing_goes_while_a_result_has_lost_its_plan(gc, old):
    (old[-1] / "plan.json").unlink()
    assert "plan.json is gone" in gc("--yes", status=1) and old[0].exists()


def test_a_launch_with_nothing_to_do_changes_no_file(campaign):
    def launch():
        with launched(campaign.plan(), print):
            pass
        return {path: mark for path, mark in contents(campaign.results).items() if path.is_file()}

    finish(campaign, sweeps={"s": SWEEP})
    assert launch() == launch()


def test_a_running_job_is_spared(campaign, gc):
    run = abandoned(campaign)
    with guard.hold(run / "jobs/main/guard"):
        assert "a job is running" in gc("--yes", "s", status=1)
        gc("--yes")
    assert run.exists() and any(campaign.results.glob("frozen/train-*"))


def test_a_launch_claims_keys_that_have_no_job_yet(campaign, gc):
    campaign.configure(sweeps={"s": SWEEP})
    with launched(campaign.plan(), print) as live:
        campaign.configure(OTHER)
        assert "a live launch wants it" in gc("--yes")
        assert live.planned[0].folder.plan_file.exists()
    gc("--yes")
    assert not live.planned[0].folder.path.exists()
    assert [path.name for path in campaign.results.glob("launches/*")] == ["guard"]


def test_gc_decides_only_after_a_launch_has_written_its_plans(campaign):
    run, log = abandoned(campaign), campaign.path / "gc.log"
    with hold_results(campaign.results, print), log.open("w") as file:
        process = campaign.spawn(BIN / "firnline", "gc", "--yes", stdout=file)
        wait_for(lambda: "Waiting for" in log.read_text())
        campaign.configure(sweeps={"s": SWEEP})
    assert process.wait() == 0 and run.exists()


def test_a_launch_waits_for_gc_and_makes_anew_what_that_took(campaign):
    [run] = finish(campaign, sweeps={"s": SWEEP})
    planned, said = campaign.plan(), []

    def launch():
        with launched(planned, said.append) as live:
            return live.planned[0]

    with ThreadPoolExecutor() as pool, hold_results(campaign.results, print):
        future = pool.submit(launch)
        wait_for(lambda: said)
        removal.erase(removal.set_aside(run))
    assert not future.result().finished and (run / "plan.json").exists()


def test_a_pin_that_vanishes_after_planning_stops_the_launch(campaign):
    [run] = finish(campaign, sweeps={"s": SWEEP})
    campaign.configure(sweeps={"s": {"pin": run.name}})
    planned = campaign.plan()
    shutil.rmtree(run)
    with pytest.raises(FirnlineError, match="deleted just now"), launched(planned, print):
        pass


def test_an_interrupted_gc_is_finished_and_links_are_not_followed(campaign, gc):
    run = abandoned(campaign)
    precious = campaign.write("precious/file", "data")
    (run / "locked").mkdir()
    (run / "locked/link").symlink_to(precious.parent)
    (run / "locked").chmod(0o555)
    notes = campaign.write("results/sweeps/s/notes/plot.txt", "not Firnline's")
    removal.set_aside(run)
    gc("--yes")
    assert list(run.parent.iterdir()) == [notes.parent] and precious.exists()


def test_lsf_jobs_are_spared_until_lsf_says_that_they_are_over(campaign, gc, lsf):
    campaign.write("prep.py", "def build(settings, out): pass")
    sweeps = {"s": SWEEP | {"windows": "w"}}
    campaign.configure(windows={"w": {"prepare": "prep.py:build"}}, sweeps=sweeps)
    lsf.hold()
    controller = campaign.start(*LSF)
    try:
        wait_for(lambda: "is submitted as" in controller.log.read_text())
        campaign.configure(OTHER)
        [windows], [run] = campaign.folders("w", "windows"), campaign.folders("s")
        gc("--yes")
        assert windows.exists() and run.exists()
    finally:
        kill(controller)
    assert "may be pending" in gc("--yes")
    assert windows.exists() and not run.exists()
    lsf.end(lsf.jobs()[0], "TERM_OWNER")
    lsf.fault("bjobs", "fail")
    assert "may be pending" in gc("--yes")
    gc("--yes")
    assert not windows.exists()
