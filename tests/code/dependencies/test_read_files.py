"""A file outside `inputs:` that the code has read is refused once it changes, and only then."""

import json
import os
import shutil
import textwrap
import time

import pytest
import xarray as xr

from firnline.core.checks.check import Refusal
from tests import quick
from tests.train.runs.in_process import finished, train

FUNCTION = {"trainer": "t.py:train"}
POPULATION = {
    "scheduler": "random",
    "population": 1,
    "generations": 3,
    "metric": "v",
    "mode": "min",
}


def write_trainer(campaign, lab, body):
    time.sleep(0.03)  # A file that is as new as a call counts as that call's own.
    lines = textwrap.indent(textwrap.dedent(body), "    ")
    start = f"import glob, os, pathlib\nLAB = pathlib.Path({str(lab)!r})\ndef train(trial):\n"
    campaign.write("t.py", f"{start}{lines}\n    return {{'v': 1}}")


def recorded(campaign):
    file = campaign.folders("s")[-1] / "dependencies.json"
    return [each["path"] for each in json.loads(file.read_text())["files"]] if file.exists() else []


def test_a_changed_file_is_refused_until_it_is_restored_listed_or_accepted(
    campaign, lab, refusal, capsys
):
    data = campaign.write(lab / "rain.csv", "1")
    write_trainer(campaign, lab, "(LAB / 'rain.csv').read_text()")
    first = finished(campaign, **FUNCTION)
    data.write_text("2")
    assert f"`inputs: [{data}]`" in refusal() and refusal().endswith("`accept: [changed-file]`")
    assert "rain.csv" in quick.command(campaign, capsys, "status")[1]
    data.write_text("1")
    assert not refusal()
    data.write_text("2")
    assert finished(campaign, **FUNCTION, accept="changed-file") == first
    assert (campaign.folders("s")[0] / "accepted/changed-file").exists()
    listed = finished(campaign, **FUNCTION, inputs=str(data))
    assert listed["key"] != first["key"] and "taken_over" not in listed and not recorded(campaign)


def test_a_hidden_folder_and_a_copied_one_count_but_not_all_that_a_search_lists(campaign, lab):
    for name in (".data/a.csv", "tree/b", "c.txt", "d.dat"):
        campaign.write(lab / name, "1")
    write_trainer(
        campaign,
        lab,
        """
        import numpy, subprocess
        numpy.loadtxt(LAB / ".data/a.csv")
        subprocess.run(["cp", "-r", LAB / "tree", "."])
        [path.read_text() for path in (*LAB.glob("*.txt"), LAB / "d.dat")]
        """,
    )
    finished(campaign, **FUNCTION)
    names = [".data/a.csv", "c.txt", "d.dat", "*.txt", "tree/**/*"]
    assert recorded(campaign) == [f"{lab}/{name}" for name in names]


def test_touching_copying_or_purging_is_no_change(campaign, lab, refusal):
    data = campaign.write(lab / "rain.csv", "1")
    write_trainer(campaign, lab, "(LAB / 'rain.csv').read_text()")
    finished(campaign, **FUNCTION)
    os.replace(shutil.copy(data, lab / "copy"), data)
    campaign.write(lab / "other.csv", "2")
    assert recorded(campaign) == [str(data)] and not refusal()
    data.unlink()
    assert not refusal()


def test_a_users_own_file_in_the_results_folder_counts(campaign):
    table = campaign.write("results/tables/rain.csv", "1")
    write_trainer(campaign, table.parent, "(LAB / 'rain.csv').read_text()")
    finished(campaign, **FUNCTION)
    assert recorded(campaign) == [str(table)]


@pytest.mark.parametrize(
    "script",
    [
        "cat {lab}/rain.csv",
        "python -I unwatched.py",
        "DATA={lab}; cat $DATA/rain.csv",
        "cd {lab}; cat rain.csv; echo see log.txt; echo done >> log.txt",
        'DATA={lab}\ncd "$DATA" && cat rain.csv',
        "pushd {lab}/.. > /dev/null; cd -P lab || exit; cat rain.csv; popd; true log.txt",
        "(cd {lab}; cat rain.csv); true log.txt",
        "cd {lab}; cat rain.csv; cd -; true log.txt",
        "HERE=$(pwd); cd {lab}; cat rain.csv; cd $HERE; true log.txt",
        "cd {lab}; cat rain.csv; cd $(mktemp -d -p $OLDPWD); true log.txt",
        "echo '## a ##' it\\'s; cd {lab}; [ -f log.txt ] && cat rain.csv; printf 'log.txt'",
        "cd {lab}; [[ a > rain.csv ]] || cat rain.csv",
        "cd {lab}; echo '1 > rain.csv'; cat rain.csv; cat <<END\n2 > rain.csv\nEND",
        "(cd {lab}; cat rain.csv) > rain.csv",
        "bash -c 'cd {lab}; cat rain.csv'; true log.txt",
        "bash <<END\ncd {lab}\ncat rain.csv\nEND\ntrue log.txt",
        "cat {lab}/rain.csv; if false; then cd {lab}; fi; date | tee log.txt",
        "if false; then cd /usr; fi; python -I unwatched.py",
        "ln -s {lab} data && python -c 'open(\"data/rain.csv\")'",
    ],
)
def test_what_a_shell_script_hands_to_a_program_counts(campaign, lab, script):
    campaign.write(lab / "rain.csv", "1")
    campaign.write(lab / "log.txt", "")
    campaign.write("unwatched.py", f"open('{lab}/rain.csv')")
    campaign.write("fit.sh", f"{script.format(lab=lab)}\necho done >> {lab}/log.txt")
    time.sleep(0.03)
    finished(campaign, command="bash fit.sh")
    assert recorded(campaign) == [f"{lab}/rain.csv"]


@pytest.mark.parametrize(
    ("script", "pattern"),
    [
        ("cp -r {lab} data", "**/*"),
        ('DATA={lab}\ncp -a "$DATA/" \\\n  data 2> /dev/null', "**/*"),
        ("cp -r {lab}/* .", "*/**/*"),
        ("cat {lab}/*/*.csv", "*/*.csv"),
        ("cat {lab}/ol?/[r]ain.csv", "ol?/[r]ain.csv"),
        ("cd {lab}; cat */*.csv", "*/*.csv"),
        ("cd {lab}/old; for f in *; do cat $f; done", "old/*"),
        ("cd {lab}/old; true $((2 * 3)) $? ${{f##*/}} 'count(*)'; for d in */; do :; done", None),
        ("cd {lab}/old; true '[a-z]*' '2 *v' --exclude='*.csv'", None),
        ("ls {lab}/*/*.csv; echo ${{PWD%/*}}; true {lab} {lab}/*.txt", None),
        ("touch a; cp -n a {lab}/old 2> /dev/null || true; cp -t {lab}/old a", None),
        ("touch a; cp a {lab}/old --suffix .b", None),
    ],
)
def test_a_folder_that_a_script_copies_and_its_patterns_count(
    campaign, lab, refusal, script, pattern
):
    data = campaign.write(lab / "old/rain.csv", "1")
    campaign.write("fit.sh", script.format(lab=lab))
    time.sleep(0.03)
    finished(campaign, command="bash fit.sh")
    assert recorded(campaign) == ([f"{lab}/{pattern}"] if pattern else []) and not refusal()
    if pattern:
        data.write_text("2")
        assert f"`inputs: ['{lab}/{pattern}']`" in refusal()
        finished(campaign, command="bash fit.sh", inputs=f"{lab}/{pattern}")
        assert not recorded(campaign)


def test_a_script_may_change_to_its_own_folder_whatever_its_name(campaign, lab):
    for name in ("rain.csv", "a.txt"):
        campaign.write(lab / "run[1]/sub" / name, "1")
    campaign.write(lab / "run[1]/sub/fit.sh", 'cd "$(dirname "$0")"\ncat rain.csv *.txt')
    campaign.write("main.sh", f"cd '{lab}/run[1]' && bash sub/fit.sh")
    time.sleep(0.03)
    finished(campaign, command="bash main.sh")
    names = ["run[1]/sub/fit.sh", "run[1]/sub/rain.csv", "run[[]1]/sub/*.txt"]
    assert recorded(campaign) == [f"{lab}/{name}" for name in names]


def test_a_folder_of_outputs_that_each_call_copies_is_no_data(campaign, lab):
    write_trainer(
        campaign,
        lab,
        """
        now = trial.generation
        os.system(f"cd {LAB}; touch {now}.pt; rm -f {now - 2}.pt; sleep 0.03")
        os.system(f"cp -rp {LAB} {trial.checkpoint_dir}")
        trial.source and (trial.source.checkpoint_dir / f"lab/{now - 1}.pt").read_text()
        """,
    )
    finished(campaign, **FUNCTION, **POPULATION)
    assert not recorded(campaign)


@pytest.mark.parametrize(
    ("paths", "new", "is_refused"),
    [
        ("LAB.glob('rain*.csv')", "rain3.csv", True),
        ("LAB.glob('rain*.csv')", "notes.csv", False),
        ("(LAB / name for name in os.listdir(LAB))", "snow.csv", True),
        ("sorted(LAB.iterdir())[:1]", "snow.csv", False),
    ],
)
def test_a_new_file_counts_if_it_would_be_read(campaign, lab, refusal, paths, new, is_refused):
    for number in (1, 2):
        campaign.write(lab / f"rain{number}.csv", "1")
    write_trainer(campaign, lab, f"[path.read_text() for path in {paths}]")
    finished(campaign, **FUNCTION)
    assert not refusal()
    campaign.write(lab / new, "1")
    assert bool(refusal()) == is_refused


@pytest.mark.parametrize("name", ["{}.txt", "{}/a.txt"])
def test_many_files_take_one_line(campaign, lab, refusal, name):
    files = [campaign.write(lab / name.format(number), "1") for number in range(700)]
    write_trainer(campaign, lab, f"[(LAB / {name!r}.format(n)).read_text() for n in range(700)]")
    finished(campaign, **FUNCTION)
    files[0].touch()
    assert len(recorded(campaign)) == 1 and not refusal()
    files[-1].write_text("2")
    assert "*.txt" in refusal()


@pytest.mark.parametrize(
    "writing",
    [
        "(LAB / f'cache-{trial.generation}.txt').write_text('c')",
        "os.system(f'cd {LAB}; echo c > seen-{trial.seed}.txt')",
        "(LAB / f'{300 + trial.generation}.txt').write_text('mended')",
        "trial.generation == 3 and (LAB / f'last-{trial.seed}.txt').write_text('c')",
    ],
)
def test_many_files_count_though_each_call_writes_among_them(campaign, lab, refusal, writing):
    files = [campaign.write(lab / f"{number}.txt", "1") for number in range(400)]
    write_trainer(
        campaign,
        lab,
        f"""
        [(LAB / f"{{n}}.txt").read_text() for n in range(400)]
        {writing}
        (trial.checkpoint_dir / "w").write_text(str(trial.generation))
        trial.source and (trial.source.checkpoint_dir / "w").read_text()
        """,
    )
    finished(campaign, **FUNCTION, **POPULATION, grid={"seed": [1, 2]})
    assert not refusal()
    files[-1].write_text("2")
    assert "*.txt" in refusal()
    for file in files:
        file.write_text("2")
    assert "*.txt" in refusal()


def test_a_cache_among_many_files_hides_no_change_while_the_job_runs(campaign, lab):
    for number in range(400):
        campaign.write(lab / f"{number}.txt", "1")
    write_trainer(
        campaign,
        lab,
        """
        if trial.generation == 2:  # As another user would.
            os.system(f"cd $(echo {LAB}); echo 22 > 7.txt")
        [(LAB / f"{n}.txt").read_text() for n in range(400)]
        (LAB / "cache.txt").write_text("c")
        (trial.checkpoint_dir / "w").write_text(str(trial.generation))
        trial.source and (trial.source.checkpoint_dir / "w").read_text()
        """,
    )
    status, log = train(campaign, **FUNCTION, **POPULATION)
    assert status == 1 and "accept: [changed-file]" in log


def test_downloads_caches_and_the_machines_files_are_left_out(campaign, lab, refusal):
    campaign.write(lab / ".cache/model.bin", "1")
    write_trainer(
        campaign,
        lab,
        """
        import numpy, subprocess
        if not (LAB / "data.csv").exists():
            subprocess.run(f"echo 1 > {LAB}/data.csv", shell=True)
        with open(LAB / "scores.txt", "a+") as scores:
            scores.write("1")
        state = LAB / "state.txt"
        state.write_text((state.read_text() if state.exists() else "") + "1")
        for file in ("/proc/meminfo", "/etc/passwd", numpy.__file__, LAB / ".cache/model.bin"):
            open(file).close()
        open(LAB / "data.csv").close()
        open(LAB / "scores.txt").close()
        (trial.checkpoint_dir / "w").write_text(str(trial.generation))
        if trial.source:
            (trial.source.checkpoint_dir / "w").read_text()
        """,
    )
    finished(campaign, **FUNCTION, **POPULATION)
    assert set(recorded(campaign)) <= {f"{lab}/data.csv"}
    (lab / "data.csv").unlink()
    assert not refusal()


@pytest.mark.parametrize("generation", [1, 2])
def test_a_change_while_the_job_runs_keeps_that_call_out(campaign, lab, generation):
    campaign.write(lab / "rain.csv", "1")
    write_trainer(
        campaign,
        lab,
        f"""
        (LAB / "rain.csv").read_text()
        (trial.checkpoint_dir / "w").write_text(str(trial.generation))
        if trial.source:
            (trial.source.checkpoint_dir / "w").read_text()
        if trial.generation == {generation}:  # As another user would.
            os.system(f"cd $(echo {{LAB}}); echo 22 > rain.csv")
        """,
    )
    status, log = train(campaign, **FUNCTION, **POPULATION)
    assert status == 1 and "accept: [changed-file]" in log
    assert len(list(campaign.folders("s")[0].glob("ledger/*.json"))) == generation - 1


@pytest.mark.parametrize(("mode", "is_refused"), [("r", True), ("a", False), ("w", False)])
def test_a_netcdf_file_may_change_during_a_call_only_by_its_own_writing(
    campaign, lab, mode, is_refused
):
    xr.Dataset({"rain": 1}).to_netcdf(lab / "a.nc")
    write_trainer(
        campaign,
        lab,
        f"""
        import netCDF4
        with netCDF4.Dataset(LAB / "a.nc", "{mode}") as file:
            if "{mode}" == "r":  # As another user would.
                os.system(f"cd $(echo {{LAB}}); echo 22 >> a.nc")
            else:
                file.history = "seen"
        """,
    )
    status, log = train(campaign, **FUNCTION)
    assert (status, "changed during the call" in log) == (is_refused, is_refused), log


def test_a_call_may_rewrite_very_many_files_that_it_has_read(campaign, lab):
    for number in range(120):
        campaign.write(lab / f"{number}.txt", "1")
    write_trainer(campaign, lab, "[f.write_text(f.read_text() + '1') for f in [*LAB.iterdir()]]")
    finished(campaign, **FUNCTION)


def test_data_that_made_a_call_fail_may_be_mended(campaign, lab):
    data = campaign.write(lab / "rain.csv", "wet")
    write_trainer(campaign, lab, "float((LAB / 'rain.csv').read_text())")
    assert train(campaign, **FUNCTION)[0] == 1
    data.write_text("1")
    finished(campaign, **FUNCTION)


def test_settings_that_appear_later_are_a_change(campaign, lab, refusal):
    write_trainer(campaign, lab, "(LAB / 'override.yaml').exists()")
    finished(campaign, **FUNCTION)
    assert not refusal()
    campaign.write(lab / "override.yaml", "width: 8")
    assert "override.yaml" in refusal()


def test_work_is_taken_over_with_its_record_and_never_after_a_change(campaign, lab):
    data = campaign.write(lab / "rain.csv", "1")
    write_trainer(campaign, lab, "(LAB / 'rain.csv').read_text()")
    for name in ("a", "b"):
        quick.finish(campaign, sweeps={name: FUNCTION})
    assert "taken_over" in campaign.lineages("b")[0]
    data.write_text("2")
    with pytest.raises(Refusal, match="rain"):
        campaign.launch()
    quick.finish(campaign, sweeps={"c": FUNCTION | {"accept": "changed-file"}})
    assert "taken_over" not in campaign.lineages("c")[0]


def test_it_holds_for_prepare_derive_and_a_predictor(campaign, lab, refusal):
    quick.write_member(campaign, "a")
    files = [campaign.write(lab / f"{name}.txt", "1") for name in ("build", "make", "load")]
    campaign.write(
        "own.py",
        f"""
        import os, pathlib
        def read(name):
            return pathlib.Path({str(lab)!r}, name + ".txt").read_text() + os.getenv("GAIN", "")
        def build(settings, folder):
            (folder / "x").write_text(read("build"))
        def make(data):
            return read("make") and data
        def load(trial):
            return read("load") and trial.data.gather_targets
        """,
    )
    quick.finish(
        campaign,
        datasets={"d": quick.DATASET, "e": {"from": "d", "derive": "own.py:make"}},
        windows={"w": {"dataset": "d", "length": 2}, "p": {"prepare": "own.py:build"}},
        sweeps={"s": quick.SWEEP | {"windows": "w"}},
        predictions={"f": {"model": "s", "predictor": "own.py:load"}},
    )
    assert not refusal()
    for file in files:
        file.write_text("2")
    os.environ["GAIN"] = "2"
    entries = [line.partition(":")[0] for line in refusal().splitlines()]
    assert entries == sorted(["datasets/e", "predictions/f", "windows/p"] * 2)


def test_a_netcdf_file_that_another_run_has_made_counts_for_its_reader(campaign, lab):
    write_trainer(
        campaign,
        lab,
        """
        import netCDF4, time
        netCDF4.Dataset(LAB / "a.nc", trial.params["mode"]).close()
        time.sleep(0.03)
        """,
    )
    finished(campaign, **FUNCTION, grid={"params.mode": ["w", "r"]})
    assert len(list(campaign.results.glob("sweeps/s/*/dependencies.json"))) == 1


@pytest.mark.parametrize(
    "command", ["true 2>> {log}", "python -c 'import sys; open(sys.argv[1], \"a\")' {log}"]
)
def test_a_shared_log_is_no_data_even_if_a_call_adds_nothing(campaign, lab, refusal, command):
    log = campaign.write(lab / "errors.log", "")
    campaign.write("fit.sh", command.format(log=log))
    time.sleep(0.03)
    finished(campaign, command="bash fit.sh")
    log.write_text("Of another run")
    assert not refusal()


def test_a_change_among_very_many_files_is_found_by_the_end_and_not_forgotten(
    campaign, lab, monkeypatch
):
    monkeypatch.setattr("firnline.compute.jobs.dependencies._MOST_FILES", 1)
    monkeypatch.setattr("firnline.compute.jobs.dependencies._PAUSE_SECONDS", 100)
    files = [campaign.write(lab / f"{number}.txt", "1") for number in range(300)]
    before = files[-1].stat()
    write_trainer(
        campaign,
        lab,
        """
        if trial.generation == 2:  # As another user would.
            os.system(f"cd $(echo {LAB}); echo 22 > 299.txt")
        [(LAB / f"{number}.txt").read_text() for number in range(300)]
        (trial.checkpoint_dir / "w").write_text(str(trial.generation))
        if trial.source:
            (trial.source.checkpoint_dir / "w").read_text()
        """,
    )
    status, log = train(campaign, **FUNCTION, **POPULATION)
    assert status == 1 and "accept: [changed-file]" in log and not campaign.lineages("s")
    files[-1].write_text("1")
    os.utime(files[-1], ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(Refusal, match="changed-file"):
        campaign.launch()


@pytest.mark.parametrize("has_saved", [True, False])
def test_what_a_killed_attempt_has_read_counts_if_it_has_saved(campaign, lab, refusal, has_saved):
    data = campaign.write(lab / "rain.csv", "1")
    time.sleep(0.03)
    campaign.write("fit.sh", f"cat {data} > {'state' if has_saved else '/dev/null'}; kill -9 $$")
    assert train(campaign, command=["bash", "fit.sh"])[0] == 1
    data.touch()
    assert not refusal()
    data.write_text("2")
    assert bool(refusal()) == has_saved


def test_a_crashed_call_that_is_accepted_later_has_its_record(campaign, lab):
    data = campaign.write(lab / "rain.csv", "1")
    time.sleep(0.03)
    campaign.write("plot.py", "raise ValueError")
    campaign.write("fit.sh", f"python plot.py\ncat {data} > model.txt")
    assert train(campaign, command="bash fit.sh")[0] == 1 and not recorded(campaign)
    finished(campaign, command="bash fit.sh", accept="crashed-step")
    assert recorded(campaign) == [str(data)]
    assert len(list(campaign.folders("s")[0].glob("trials/t00/*.log"))) == 1
