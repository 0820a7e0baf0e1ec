"""From settings to bsub's arguments, judged by how the stand-in reads them."""

import re
from pathlib import Path

import pytest

from firnline.compute.batch.site import load_site
from firnline.compute.lsf.request import resource_arguments
from firnline.compute.lsf.site import LsfSite as Site
from firnline.compute.lsf.system import SYSTEM
from firnline.core.errors import FirnlineError
from firnline.core.records.models import Request
from tests.lsf.state import Store
from tests.lsf.submission import read_request

SHIPPED = Path(__file__).parents[3] / "profiles/lsf/site.yaml"


def as_read(lsf, request, **site):
    arguments = resource_arguments(request, Site.model_validate(site).overridden(request.lsf))
    return read_request([*arguments, "true"], Store(lsf.folder).site())


@pytest.mark.parametrize("unit", [None, "KB", "MB", "GB"])
@pytest.mark.parametrize("told", ["auto", "suffix"])
@pytest.mark.parametrize("per", ["host", "task"])
def test_memory_and_gpus_arrive_as_asked(lsf, unit, told, per):
    lsf.set(unit=unit, per_task=per == "task")
    job = as_read(lsf, Request(cpus=3, gpus=2, mem_mb=4000), mem_unit=told, mem_per=per)
    step = 1024 if (unit, told) == ("GB", "auto") else 1
    assert 4000 <= job["limit_kb"] / 1024 < 4000 + step
    assert 4000 <= job["reserved_kb"] / 1024 < 4000 + 3 * step
    assert (job["hosts"], job["gpus"]) == ([("127.0.0.1", 3)], 2)
    assert not re.search(r"\d\.\d", " ".join(job["arguments"]))


def test_the_default_request_is_one_that_relatives_of_lsf_take_too(lsf):
    (lsf.folder / "volclava.sh").touch()
    request = Request(cpus=4, nodes=3, mem_mb=8192, minutes=750)
    assert resource_arguments(request, Site()) == [
        *("-R", "select[mem>8192] span[ptile=4] rusage[mem=8192]"),
        *("-n", "12", "-W", "750", "-M", "24576"),
    ]


@pytest.mark.parametrize(
    ("gpus", "own", "queue"),
    [(0, {}, "long"), (1, {}, "gpu"), (1, {"queue": "normal"}, "normal")],
)
def test_which_queue(lsf, gpus, own, queue):
    job = as_read(lsf, Request(gpus=gpus, lsf=own), queue="long", gpu_queue="gpu")
    assert job["queue"] == queue


def test_requirements_are_merged():
    site = Site(
        mem_unit="MB",
        gpu_args=["-R", "select[ngpus>0] rusage[ngpus_physical={gpus}]"],
        extra_args=["-R", "select[a || b]", "-x"],
    )
    assert resource_arguments(Request(gpus=2, mem_mb=10), site) == [
        "-R",
        "select[(mem>10) && (ngpus>0) && (a || b)] span[hosts=1] rusage[mem=10:ngpus_physical=2]",
        *("-n", "1", "-M", "10", "-x"),
    ]


@pytest.mark.parametrize(
    ("theirs", "others"),
    [
        ("rusage[lic=1:duration=5]", [{"lic": ("1", "5")}]),
        ("rusage[a=1:duration=5:decay=1, b=2]", [{"a": ("1", "5"), "b": ("2", None)}]),
        ("rusage[a=1 || b=2:duration=5]", [{"a": ("1", None)}, {"b": ("2", "5")}]),
        ("rusage[mem=5:duration=5]", [{}]),
        ("a100 rusage[a=1:duration=5]", [{"a": ("1", "5")}]),
        ("{select[x] rusage[a=1]} || {select[y]}@10", [{"a": ("1", None)}, {}]),
    ],
)
def test_the_memory_reservation_lasts_in_every_alternative(lsf, theirs, others):
    job = as_read(lsf, Request(mem_mb=100), extra_args=["-R", theirs])
    assert job["reservations"] == [{"mem": ("100", None)} | each for each in others]
    assert job["arguments"].count("-R") == 1


@pytest.mark.parametrize("nodes", [1, 2])
def test_under_cgroups_the_limit_is_that_of_a_host(lsf, nodes):
    lsf.set(cgroups=True)
    assert as_read(lsf, Request(cpus=8, nodes=nodes, mem_mb=4000))["limit_kb"] == 4000 << 10


def test_the_shipped_file_is_the_defaults_and_shows_every_setting(tmp_path):
    assert load_site(SYSTEM, SHIPPED) == Site()
    uncommented = re.sub(r"(?m)^# (?=\w+:|  - )", "", SHIPPED.read_text())
    (tmp_path / "site.yaml").write_text(uncommented)
    assert load_site(SYSTEM, tmp_path / "site.yaml").model_fields_set == set(Site.model_fields)


def test_mistakes_in_the_site_file_come_at_once_with_their_lines(tmp_path):
    (file := tmp_path / "site.yaml").write_text("project: 007\nqeue: long\nmax_mem: 64\n")
    with pytest.raises(FirnlineError) as raised:
        load_site(SYSTEM, file)
    assert "site.yaml:2: qeue: unknown setting. Did you mean 'queue'?" in str(raised.value)
    assert "site.yaml:3: max_mem: '64' is not a size with a unit" in str(raised.value)
    file.write_text("project: 007")
    assert load_site(SYSTEM, file).project == "007"
    with pytest.raises(FirnlineError, match="is missing"):
        load_site(SYSTEM, tmp_path / "absent.yaml")


def test_gpus_are_per_host_though_the_settings_know_nothing_of_tasks(lsf):
    lsf.set(per_task=True)
    assert as_read(lsf, Request(cpus=4, gpus=2))["gpus"] == 2
