"""A home folder that cannot be written. Permissions do not stop root, so a file is in the way."""

import os
import tempfile
from pathlib import Path
from unittest import mock

import pytest

from firnline.core import home


@pytest.fixture(autouse=True)
def own_environment(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with mock.patch.dict(os.environ, HOME=str(tmp_path / "home")):
        os.environ.pop("XDG_CACHE_HOME", None)
        yield


def test_a_writable_home_is_used_even_if_the_launch_had_none():
    os.environ["XDG_CACHE_HOME"] = "/tmp/firnline-cache-1"
    home.provide_writable_cache()
    assert "XDG_CACHE_HOME" not in os.environ


def test_models_in_a_read_only_cache_are_still_found(tmp_path, monkeypatch):
    for name in ("huggingface", "snakemake"):
        (tmp_path / "home/.cache" / name).mkdir(parents=True)
    monkeypatch.setattr(tempfile, "TemporaryFile", mock.Mock(side_effect=PermissionError))
    for _ in range(2):
        home.provide_writable_cache()
    [link] = Path(os.environ["XDG_CACHE_HOME"]).iterdir()
    assert link.readlink() == tmp_path / "home/.cache/huggingface"


def test_a_launch_trains_a_program_that_fills_a_cache(campaign, tmp_path):
    (tmp_path / "home").touch()
    campaign.write("fit.sh", 'mkdir -p "${XDG_CACHE_HOME:-$HOME/.cache}/kernels"')
    campaign.configure(sweeps={"s": {"command": "sh fit.sh"}})
    said = campaign.snakemake("--cores", "1", env={"TMPDIR": str(tmp_path)}).stdout
    assert "Traceback" not in said and campaign.lineages("s")
