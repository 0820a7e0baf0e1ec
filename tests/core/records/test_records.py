import json
import multiprocessing
import subprocess

import pytest

from firnline.core import checksums, files
from firnline.core.errors import FirnlineError
from firnline.core.locking import guard
from firnline.core.records.environment import describe_environment
from firnline.core.records.models import Request


def test_the_first_writer_wins_and_leaves_no_scratch(tmp_path):
    assert [files.create_once(tmp_path / "a", content) for content in (b"1", b"2")] == [True, False]
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"a": b"1"}


def test_a_folders_checksum_is_the_documented_one(tmp_path):
    (tmp_path / "sub").mkdir()
    for name in ("b", "sub/a"):
        (tmp_path / name).write_text(name)
    by_hand = subprocess.check_output("sha256sum b sub/a | sha256sum", shell=True, cwd=tmp_path)
    assert checksums.tree_sha256(checksums.tree_checksums(tmp_path)) == by_hand.split()[0].decode()


def test_a_guard_names_its_holder_until_it_is_released(tmp_path):
    path = tmp_path / "guard"
    assert guard.holder(path) is None and not path.exists()
    with guard.hold(path):
        assert guard.holder(path).startswith("process ")
    assert guard.holder(path) is None


@pytest.mark.parametrize(
    ("text", "said"), [(json.dumps({"format": 2}), "Upgrade Firnline"), ('{"cpus": ', "is damaged")]
)
def test_a_record_from_the_future_or_a_damaged_one_is_refused(tmp_path, text, said):
    (tmp_path / "r.json").write_text(text)
    with pytest.raises(FirnlineError, match=said):
        Request.read(tmp_path / "r.json")


def test_a_forked_child_does_not_keep_the_guard(tmp_path):
    fork = multiprocessing.get_context("fork")
    started, done = fork.Event(), fork.Event()
    with guard.hold(tmp_path / "guard"):
        child = fork.Process(target=lambda: started.set() or done.wait(60))
        child.start()
        assert started.wait(60) and guard.holder(tmp_path / "guard")
    assert guard.holder(tmp_path / "guard") is None and child.is_alive()
    done.set()
    child.join()


def test_what_a_package_bundles_is_not_installed(tmp_path, monkeypatch):
    for folder, package in (("site-packages", "a-1.0"), ("site-packages/a/bundled", "a-2.0")):
        (tmp_path / folder / f"{package}.dist-info").mkdir(parents=True)
        monkeypatch.syspath_prepend(tmp_path / folder)
    assert describe_environment()["packages"]["a"] == "1.0"
