"""No edited code reaches a pending job, whichever way a program finds its libraries."""

import os
import re
import subprocess
import sys

import pytest

from firnline.code.freezing.shell import import_folders, keeping_watch
from tests.compute.lsf.launches import LSF
from tests.train.runs.in_process import finished, train

VALUE = {"metrics_from": {"v": r"v (\d+)"}}
LIBRARY = """
    import pathlib
    V = VALUE + int(pathlib.Path(__file__).with_name("offset.txt").read_text())
"""


def write_library(campaign, name, value):
    campaign.write(f"../{name}/src/{name}/offset.txt", "0")
    file = campaign.write(f"../{name}/src/{name}/__init__.py", LIBRARY.replace("VALUE", str(value)))
    campaign.write(f"use_{name}.py", f"import {name}\nprint('v', {name}.V)")
    return file.resolve().parents[1]


def environment(campaign):
    subprocess.run(
        [sys.executable, "-m", "venv", "--without-pip", campaign.path / "venv"], check=True
    )
    return next(campaign.path.glob("venv/lib/python*/site-packages"))


def test_a_library_edited_while_its_job_pends_never_runs(campaign, lsf):
    names = ("exported", "beside", "editable", "mapped", "computed", "listed")
    folders = {name: write_library(campaign, name, 1) for name in names}
    campaign.write("a.sh", f"export PYTHONPATH={folders['exported']}\npython use_exported.py")
    campaign.env["PYTHONPATH"] = "../beside/src"
    # These are the two forms that `pip install -e` writes.
    site = environment(campaign)
    (site / "__editable__.editable-1.pth").write_text(f"{folders['editable']}\n")
    (site / "__editable__.mapped-1.pth").write_text("import __editable___mapped_finder\n")
    (site / "__editable___mapped_finder.py").write_text(
        f"import sys\nfrom importlib.util import spec_from_file_location as spec\n"
        f"MAPPING: dict[str, str] = {{'mapped': '{folders['mapped']}/mapped'}}\n"
        "class Finder:\n"
        "    def find_spec(name, *_):\n"
        "        return spec(name, MAPPING[name] + '/__init__.py') if name in MAPPING else None\n"
        "sys.meta_path.append(Finder)\n"
    )
    for name in ("computed", "listed"):
        script = campaign.path / f"use_{name}.py"
        path = f"import os, sys\nsys.path.insert(0, os.environ['LAB'] + '/{name}/src')\n"
        script.write_text(path + script.read_text())
    campaign.env["LAB"] = str(campaign.path.parent)
    campaign.write("b.sh", "source venv/bin/activate\npython use_editable.py")
    sweeps = {name: {"command": f"python use_{name}.py"} | VALUE for name in names}
    sweeps["exported"]["command"], sweeps["editable"]["command"] = "sh a.sh", "bash b.sh"
    sweeps["mapped"]["command"] = "venv/bin/python use_mapped.py"
    sweeps["listed"]["pythonpath"] = str(folders["listed"])
    campaign.configure(sweeps=sweeps)

    lsf.hold()
    launch = campaign.start(*LSF, "--keep-going")
    lsf.wait_for_jobs(len(names), "PEND")
    for name in names:
        (folders[name] / name / "__init__.py").write_text(
            f"open({str(site / 'ran')!r}, 'w')\nV = 2"
        )
    lsf.release()
    launch.wait(600)

    assert not (site / "ran").exists()
    for name in set(names) - {"computed"}:
        [lineage] = campaign.lineages(name)
        assert (lineage["checkpoints"][0]["metrics"], lineage["warnings"]) == ({"v": 1}, [])
    [log] = campaign.folders("computed")[0].glob("jobs/main/attempt-*.log")
    assert f"Add `pythonpath: [{folders['computed']}]`" in log.read_text()


def test_an_outside_library_is_in_the_key(campaign, monkeypatch):
    folder = write_library(campaign, "lib", 1)
    campaign.configure(sweeps={"s": {"command": "python use_lib.py"}})
    [earlier] = campaign.launch().planned
    monkeypatch.setenv("PYTHONPATH", str(folder))
    keys = {earlier.plan.key, campaign.plan().planned[0].plan.key}
    write_library(campaign, "lib", 2)
    assert len(keys | {campaign.plan().planned[0].plan.key}) == 3


@pytest.mark.parametrize(
    "code",
    [
        "sys.path.append(LAB)\n    try: import far\n    except BaseException: pass",
        "runpy.run_path(LAB + '/far.py')",
        "os.system(f'{sys.executable} {LAB}/far.py')",
    ],
)
def test_a_function_is_stopped_at_code_that_is_not_frozen(campaign, monkeypatch, code):
    far = campaign.write("../lab/far.py", "open(__file__ + '.ran', 'w')").resolve()
    os.utime(far, (1e9, 1e9))
    monkeypatch.setenv("LAB", str(far.parent))
    text = f"import os, runpy, sys\nLAB = os.environ['LAB']\ndef train(trial):\n    {code}"
    campaign.write("t.py", text)
    status, log = train(campaign, trainer="t.py:train")
    assert status == 1 and f"{far} is neither frozen nor installed" in log
    assert os.listdir(far.parent) == ["far.py"]


@pytest.mark.parametrize("is_listed", [True, False])
def test_what_pip_put_in_a_target_folder_needs_no_init_file(campaign, monkeypatch, is_listed):
    file = campaign.write("../target/space/inner/far.py", "").resolve()
    os.utime(file, (1e9, 1e9))
    campaign.write("../target/far-1.dist-info/RECORD", "space/inner/far.py,,\n" * is_listed)
    campaign.write("fit.py", "import space.inner.far")
    monkeypatch.setenv("PYTHONPATH", str(file.parents[2]))
    status, log = train(campaign, command="python fit.py")
    assert (status == 0, "neither frozen nor installed" in log) == (is_listed, not is_listed)


@pytest.mark.parametrize("name", ["tables/a.txt", "src/lib/large.bin"])
def test_a_file_that_a_frozen_library_lacks_is_named(campaign, monkeypatch, name):
    folder = write_library(campaign, "lib", 1)
    monkeypatch.setenv("PYTHONPATH", str(folder))
    os.truncate(campaign.write(f"../lib/{name}", ""), 11 << 20)
    opened = f"(pathlib.Path(lib.__file__).parents[2] / '{name}').open()"
    campaign.write("fit.py", f"import lib, pathlib\n{opened}")
    status, log = train(campaign, command="python fit.py")
    live = folder.parent / name
    assert status == 1 and f"add `code: [{live}]`" in log
    assert finished(campaign, command="python fit.py", code=str(live))["warnings"] == []


def test_a_resumed_program_may_name_the_arguments_of_copystat(campaign):
    campaign.write(
        "fit.py",
        """
        import shutil, sys
        open(sys.argv[1] + "/w.pt", "w").close()
        shutil.copystat(src=__file__, dst=sys.argv[1] + "/w.pt")
        print("v 1")
        """,
    )
    search = {"scheduler": "random", "population": 1, "generations": 2, "metric": "v"}
    search["accept"] = ["not-resumed", "not-trained"]
    sweep = search | VALUE | {"command": "python fit.py {checkpoint_dir}", "mode": "min"}
    assert [each["status"] for each in finished(campaign, **sweep)["checkpoints"]] == ["ok", "ok"]


def test_code_that_a_call_generates_may_run(campaign):
    campaign.write(
        "t.py",
        """
        import pathlib, runpy, tempfile

        def train(trial):
            with tempfile.TemporaryDirectory() as folder:
                pathlib.Path(folder, "made.py").write_text("v = 1")
                return {"v": runpy.run_path(f"{folder}/made.py")["v"]}
        """,
    )
    assert finished(campaign, trainer="t.py:train")["checkpoints"][0]["metrics"] == {"v": 1}


@pytest.mark.parametrize(
    ("command", "fix"),
    [
        (["python", "-c", "import numpy; numpy.loadtxt('data/a.csv')"], "inputs: [data]"),
        (["python", "-c", "import xarray; xarray.open_dataset('data/a.nc')"], "inputs: [data]"),
        ("sh -c 'cat ./data/$0.csv' a", "inputs: [data]"),
        ("sh -c 'cat conf/$0.yaml' net", "code: [conf/net.yaml]"),
        ("sh -c 'cat data/$0.csv' b", None),
        (["sh", "-c", 'echo Check that \\"$PWD/conf\\" exists; exit 1'], "inputs: [conf]"),
    ],
)
def test_a_file_that_a_failed_program_missed_is_named_with_its_fix(campaign, command, fix):
    for name in ("data/a.csv", "data/a.nc", "conf/net.yaml"):
        campaign.write(name, "1")
    status, log = train(campaign, command=command)
    assert (status, set(re.findall("add `(.*)`", log))) == (1, {fix} - {None})


@pytest.mark.parametrize(
    ("script", "folders"),
    [
        ('ROOT=/lab\nexport PYTHONPATH="$ROOT/a:${PYTHONPATH}"', ["/lab/a"]),
        ("PYTHONPATH=$PYTHONPATH:$(pwd)/src:~/b python fit.py", ["./src", "/home/me/b"]),
        ("cd x && A=1 PYTHONPATH=/a${PYTHONPATH:+:$PYTHONPATH} python fit.py", ["/a"]),
    ],
)
def test_a_scripts_import_path_is_read_and_keeps_the_watch(monkeypatch, script, folders):
    monkeypatch.setenv("HOME", "/home/me")
    assert list(import_folders(script)) == folders
    assert keeping_watch(script).count('PYTHONPATH="$FIRNLINE_BOOT":') == 1
    assert keeping_watch('echo "PYTHONPATH=$PYTHONPATH"') == 'echo "PYTHONPATH=$PYTHONPATH"'
