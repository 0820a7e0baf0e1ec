"""AMD's variables. No such GPU is at hand, so only the variables are checked."""

import os
import subprocess

import pytest

from firnline.compute.cluster import gpus

NAMES = [f"{maker}_VISIBLE_DEVICES" for maker in ("ROCR", "HIP", "CUDA")]


@pytest.fixture
def host(monkeypatch, tmp_path):
    def set_up(driver, *values):
        for name in ("_AMD_DRIVER", "_NVIDIA_DRIVER"):
            monkeypatch.setattr(gpus, name, os.devnull if driver in name else str(tmp_path / "no"))
        for name, value in zip(NAMES, values, strict=True):
            monkeypatch.setenv(name, value or "")
            if value is None:
                monkeypatch.delenv(name)

    return set_up


def variables():
    return tuple(map(os.environ.get, NAMES))


@pytest.mark.parametrize(
    ("driver", "given", "seen", "in_job"),
    [
        ("none", ("2,3", None, None), ["2", "3"], ("2,3", "0,1", "0,1")),
        ("AMD", ("2,3", None, "2,3"), ["2", "3"], ("2,3", "0,1", "0,1")),
        ("AMD", ("4,6", "1", None), ["6"], ("6", "0", "0")),
        ("AMD", (None, "5", None), ["5"], ("5", "0", "0")),
        ("NVIDIA", ("2,3", None, "2,3"), ["2", "3"], ("2,3", None, "2,3")),
    ],
)
def test_a_job_sees_its_gpus_by_any_variable(host, driver, given, seen, in_job):
    host(driver, *given)
    assert gpus.visible_gpus() == seen
    with gpus.own_gpus(0, print):
        assert (gpus.visible_gpus(), variables()) == (seen, in_job)


def test_a_local_job_takes_its_share(host):
    host("AMD", "GPU-a,GPU-b", None, None)
    with gpus.own_gpus(1, print):
        assert variables() == ("GPU-a", "0", "0")


@pytest.mark.parametrize("from_ray", [("1", "0,1"), ("0,1", "1")])
def test_a_worker_keeps_to_the_gpu_that_ray_gave_it(host, from_ray):
    host("AMD", "2,3", *from_ray)
    gpus.match_gpu_variables()
    assert variables() == ("2,3", "1", "1")


def test_another_host_counts_among_its_own(host):
    host("AMD", "2,3", None, None)
    script = gpus.amd_lines() + "echo " + " ".join(f"${name}" for name in NAMES)
    said = subprocess.check_output(["/bin/sh", "-c", script], env={NAMES[0]: "6,7"}, text=True)
    assert said == "6,7 0,1 0,1\n"
