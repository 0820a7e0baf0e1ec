"""The frozen library comes compiled, and installed packages are compiled once."""

import subprocess
import sys

import pytest

from firnline.code.freezing import bytecode
from firnline.code.freezing.library import Library
from firnline.code.freezing.snapshot import Snapshot

PRINTS_COMPILED = """
import sys
sys.addaudithook(lambda event, given: event == "compile" and print(given[1]))
import firnline.core.text
print("loaded", firnline.core.text.__file__)
"""


def import_from(folder):
    command = [sys.executable, "-B", "-c", PRINTS_COMPILED]
    lines = subprocess.check_output(command, cwd=folder, text=True).splitlines()
    assert lines.pop() == f"loaded {folder}/firnline/core/text.py"
    return [line for line in lines if line.startswith(str(folder))]


def test_a_job_compiles_nothing_but_what_differs_from_its_bytecode(tmp_path):
    snapshot = Snapshot("train", Library().files)
    snapshot.write(tmp_path)
    folder = tmp_path / "frozen" / snapshot.name
    assert import_from(folder) == []
    changed = folder / "firnline/core/text.py"
    changed.chmod(0o644)
    changed.write_text(changed.read_text() + "\n")
    assert import_from(folder) == [str(changed)]


def test_a_file_that_was_edited_during_the_launch_gets_no_bytecode():
    name = "firnline/core/text.py"
    assert len(bytecode.bytecode_of({name: Library().files[name]})) == 1
    assert bytecode.bytecode_of({name: b"as it was read\n"}) == {}


TRAINER = """
    import helper, for_function

    def train(trial):
        return {"loss": 1}
"""


@pytest.mark.parametrize("is_forbidden", [False, True])
def test_jobs_keep_bytecode_for_installed_packages_alone(
    campaign, tmp_path_factory, monkeypatch, is_forbidden
):
    installed = tmp_path_factory.mktemp("environment") / "site-packages"
    for name in "for_function", "for_program":
        campaign.write(installed / f"{name}.py", "")
    campaign.write("helper.py", "")
    campaign.write("t.py", TRAINER)
    campaign.write("fit.py", "import helper, for_program\nprint('loss 1')")
    goal = {"metric": "loss", "mode": "min"}
    program = {"command": "python fit.py", "metrics_from": {"loss": r"loss (\S+)"}}
    campaign.configure(sweeps={"f": {"trainer": "t.py:train"} | goal, "p": program | goal})
    monkeypatch.setenv("PYTHONPATH", str(installed))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1" if is_forbidden else "")
    campaign.run_here()
    compiled = sorted(file.name.partition(".")[0] for file in installed.rglob("*.pyc"))
    assert compiled == ([] if is_forbidden else ["for_function", "for_program"])
    assert not list(campaign.path.rglob("helper*.pyc"))
