"""Files that a job cannot see, and paths that several runs write."""

import os
import subprocess

import netCDF4
import pytest

from tests.train.runs.in_process import finished, train

PROGRAM = {"command": "python fit.py"}
IMPORTS = "import glob, os, pathlib, sys\n"


@pytest.mark.parametrize(
    ("code", "fix"),
    [
        ("pathlib.Path(__file__).with_name('options.json').exists()", "code: [options.json]"),
        ("import configparser; configparser.ConfigParser().read('a.ini')", "code: [a.ini]"),
        ("os.path.exists('a.ini') or open('a.ini', 'w').write('defaults')", "code: [a.ini]"),
        ("glob.glob('data/*.csv')", "inputs: [data]"),
        ("list(pathlib.Path('data').rglob('*.csv'))", "inputs: [data]"),
        ("list(os.walk('data'))", "inputs: [data]"),
    ],
)
def test_going_on_without_a_live_file_is_refused_with_a_fix_that_works(
    campaign, refusal, code, fix
):
    for name in ("options.json", "a.ini", "data/a.csv"):
        campaign.write(name, "")
    campaign.write("fit.py", IMPORTS + code)
    status, log = train(campaign, **PROGRAM)
    assert status == 1 and f"`{fix}`" in log and f"`{fix}`" in refusal()
    setting, _, name = fix.strip("]").partition(": [")
    assert "taken_over" not in finished(campaign, **PROGRAM, **{setting: name})


def test_a_function_that_looks_beside_its_file_goes_on_when_accepted(campaign):
    campaign.write("options.json", "{}")
    look = "pathlib.Path(__file__).with_name('options.json').exists()"
    campaign.write("t.py", f"{IMPORTS}def train(trial):\n    {look}")
    assert "`code: [options.json]`" in train(campaign, trainer="t.py:train")[1]
    lineage = finished(campaign, trainer="t.py:train", accept="missing-file")
    assert lineage["accepted"] == ["missing-file"]
    assert len(list(campaign.folders("s")[0].glob("trials/t00/*.log"))) == 1


def test_what_a_run_by_hand_left_behind_is_not_missed(campaign):
    for name in ("out/last.pt", "scores.json", "data/2000.csv", "data/2001.csv", ".git/HEAD"):
        campaign.write(name, "1")
    campaign.write(
        "fit.py",
        IMPORTS + "os.path.exists('out/last.pt'), os.path.exists('scores.json')\n"
        "glob.glob('data/*.csv'), glob.glob('**/*.py'), os.path.isdir('.git'), os.listdir()\n"
        "os.makedirs('out'), open('out/last.pt', 'w'), open('scores.json', 'w')",
    )
    finished(campaign, **PROGRAM, inputs="data/2001.csv")


def test_an_old_log_that_only_metrics_from_would_match_is_not_missed(campaign):
    campaign.write("logs/old/scores.csv", "v\n1\n")
    campaign.write(
        "fit.py",
        IMPORTS + "os.chdir(sys.argv[1]); os.makedirs('logs/new')\n"
        "open('logs/new/scores.csv', 'w').write('v\\n2\\n')",
    )
    scored = {"metrics_from": {"v": {"file": "logs/*/scores.csv"}}, "metric": "v", "mode": "min"}
    finished(campaign, command="python fit.py {checkpoint_dir}", **scored)


def test_a_failure_names_the_data_that_a_library_did_not_find(campaign, lab, monkeypatch):
    campaign.write("data/raw/images", "1")
    campaign.write(
        lab / "site-packages/digits.py",
        IMPORTS + "def load(root): os.path.isfile(f'{root}/raw/images') or sys.exit('offline')",
    )
    monkeypatch.setenv("PYTHONPATH", str(lab / "site-packages"))
    campaign.write("fit.py", "import digits; digits.load('data')")
    assert "`inputs: [data]`" in train(campaign, **PROGRAM)[1]
    finished(campaign, **PROGRAM, inputs="data")


def grid(*widths):
    return {"command": "python fit.py {width}", "grid": {"params.width": list(widths)}}


@pytest.mark.parametrize(
    ("code", "is_refused"),
    [
        ("open(best, 'w').write(sys.argv[1])", True),
        (
            "open(best + '~', 'w').write(sys.argv[1]); os.replace(best + '~', best)",
            True,
        ),
        ("os.system(f'echo {sys.argv[1]} > {best}')", True),
        ("open(best, 'w').write('the same table')", False),
        ("open(best, 'a').write(sys.argv[1])", False),
        ("open(best, 'w').write(sys.argv[1]); os.remove(best)", False),
    ],
)
def test_runs_may_not_write_different_things_to_one_path(campaign, lab, refusal, code, is_refused):
    campaign.write("fit.py", f"{IMPORTS}best = '{lab}/best'\n{code}")
    status, log = train(campaign, **grid(16, 32))
    assert (status, "accept: [shared-output]" in log) == (is_refused, is_refused)
    assert bool(refusal()) == is_refused


def test_runs_of_a_function_share_the_folder_of_its_file(campaign):
    save = "pathlib.Path(__file__).with_name('best').write_text(str(trial.seed))"
    campaign.write("t.py", f"{IMPORTS}def train(trial):\n    {save}")
    assert "[shared-output]" in train(campaign, trainer="t.py:train", grid={"seed": [1, 2]})[1]


def test_a_new_key_may_write_over_the_old_ones_file(campaign, lab):
    campaign.write("fit.py", f"{IMPORTS}open('{lab}/best', 'w').write(sys.argv[1])")
    for width in (16, 32):
        finished(campaign, **grid(width))


def test_of_two_runs_at_once_the_one_that_was_overwritten_is_refused_too(campaign, lab):
    campaign.write(
        "fit.py",
        f"""
        import pathlib, sys, time
        pathlib.Path("{lab}/best").write_text(sys.argv[1])
        pathlib.Path("{lab}", sys.argv[1]).touch()
        while not all(pathlib.Path("{lab}", name).exists() for name in ("16", "32")):
            time.sleep(0.1)
        """,
    )
    campaign.configure(sweeps={"s": grid(16, 32)})
    commands = [each.batch_job().command for each in campaign.launch().planned]
    jobs = [campaign.spawn(*command, stdout=subprocess.PIPE) for command in commands]
    assert all(f"{lab}/best was also written" in job.communicate(timeout=300)[0] for job in jobs)
    assert not campaign.lineages("s") and os.path.exists(lab / "best")


@pytest.mark.parametrize(("name", "status"), [("trial.id", 1), ("trial.generation", 0)])
def test_a_checkpoint_that_is_only_a_path_keeps_its_file(campaign, lab, name, status):
    campaign.write(
        "t.py",
        f"""
        def train(trial):
            if trial.source:
                open((trial.source.checkpoint_dir / "path").read_text()).close()
            (trial.checkpoint_dir / "path").write_text(path := f"{lab}/{{{name}}}.pt")
            with open(path, "w") as weights:
                weights.write(str(trial.generation))
            return {{"v": trial.generation}}
        """,
    )
    search = {"scheduler": "random", "population": 1, "generations": 2, "mode": "min"}
    ended, log = train(campaign, trainer="t.py:train", metric="v", **search)
    assert (ended, "accept: [shared-output]" in log) == (status, bool(status))


def test_runs_may_not_write_over_one_netcdf_file_that_was_there_before(campaign, lab):
    campaign.write(lab / "out.nc", "")
    write = f"with netCDF4.Dataset('{lab}/out.nc', 'w') as file: file.width = sys.argv[1]"
    campaign.write("fit.py", f"{IMPORTS}import netCDF4\n{write}")
    assert "accept: [shared-output]" in train(campaign, **grid(16, 32))[1]


def test_a_netcdf_dataset_in_memory_is_no_write_to_the_file_read_before(campaign, lab, refusal):
    netCDF4.Dataset(lab / "rain.nc", "w").close()
    code = f"netCDF4.Dataset('{lab}/rain.nc').close(); netCDF4.Dataset(None, 'w', memory=9).close()"
    campaign.write("fit.py", f"import netCDF4\n{code}")
    finished(campaign, **PROGRAM)
    campaign.write(lab / "rain.nc", "other")
    assert "accept: [changed-file]" in refusal()


def test_the_fix_for_a_file_of_passwords_does_not_copy_it(campaign):
    campaign.write(".env", "TOKEN=hunter2")
    campaign.write("fit.py", IMPORTS + "os.path.isfile('.env') and open('.env').read()")
    assert "`inputs: [.env]`" in train(campaign, **PROGRAM)[1]
    finished(campaign, **PROGRAM, inputs=".env")
    stored = [path for path in campaign.results.rglob("*") if path.is_file()]
    assert not [path for path in stored if b"hunter2" in path.read_bytes()]
