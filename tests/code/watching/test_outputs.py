"""Calls that claim one path take turns, so that the later one sees what it replaces."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from firnline.code.dependencies.shared_outputs import conflicts
from firnline.code.watching.outputs import claim, claims_folder


@pytest.mark.parametrize("contents", [("16", "32"), ("16", "32", "16"), ("16", "16")])
def test_claims_of_the_same_instant_conflict_if_the_contents_differ(tmp_path, contents):
    outputs, path = str(tmp_path / "outputs"), str(tmp_path / "best.txt")
    writers = [f"run{number}@t00" for number in range(len(contents))]
    (folder := Path(claims_folder(outputs, path))).mkdir(parents=True)
    for writer in writers:  # Each has made its claim before any looks for the others.
        (folder / writer).touch()

    def write(writer, content):
        claim(outputs, writer, path)
        time.sleep(0.05)
        Path(path).write_text(content)

    with ThreadPoolExecutor(len(writers)) as pool:
        list(pool.map(write, writers, contents))
    for writer in writers:
        assert any(conflicts(outputs, writer, [path])) == (len(set(contents)) > 1)
