"""The frozen library comes compiled."""

import subprocess
import sys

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
