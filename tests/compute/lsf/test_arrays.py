"""Arrays at LSF sites that limit or rename them."""

import os

import pytest

from firnline.compute.batch.submission import last_known
from firnline.compute.lsf.system import SYSTEM
from tests.campaigns import wait_for
from tests.compute.lsf.launches import AWAIT_GO, FINISH, grid, runs


def sizes(lsf):
    return [int(call[1].partition("[1-")[2][:-1] or 1) for call in lsf.calls("bsub")]


@pytest.mark.parametrize(
    ("site", "settings", "sent"),
    [
        ({"esub": ["name"], "prefix": "lab."}, {}, [5]),
        ({"max_array": 2}, {}, [2, 2, 1]),
        ({}, {"max_array": 0}, [1] * 5),
        ({"esub": ["no arrays"]}, {}, [5, *[1] * 5]),
        ({"max_array": 3}, {"max_array": 9}, [5, 2, 2, 1]),
    ],
)
def test_a_grid_goes_in_arrays_that_the_site_takes(lsf, launch, tmp_path, site, settings, sent):
    lsf.set(**site)
    jobs = grid(tmp_path, 5)
    assert launch(*jobs, **settings).failures() == {}
    assert (sizes(lsf), runs(tmp_path)) == (sent, [1] * 5)
    assert {last_known(job.folder).job_id for job in jobs} == {job["id"] for job in lsf.jobs()}


def test_an_array_above_the_pending_limit_is_split(lsf, launch, tmp_path):
    lsf.set(pending_limit=2)
    assert launch(*grid(tmp_path, 4), command_timeout=2).failures() == {}
    assert (sizes(lsf)[:2], runs(tmp_path)) == ([4, 2], [1] * 4)


def test_a_refusal_that_is_not_about_arrays_is_shown(lsf, launch, tmp_path):
    failures = launch(*grid(tmp_path, 2), queue="nowhere").failures()
    assert ["No such queue" in why for why in failures.values()] == [True, True]


def test_each_element_has_its_own_fate(lsf, launch, tmp_path):
    folder = tmp_path / "it's %I (odd)"
    jobs = grid(folder, 4, f"touch began; {AWAIT_GO}; [ ! -e bad ] && {FINISH}", mem_mb=100)
    lsf.set(reports=True)
    first = launch(*jobs, folder=folder)
    wait_for(lambda: len(list(folder.glob("*/began"))) == 4)
    first.stop()
    second = launch(*jobs, folder=folder)
    second.hear("is adopted", 4)
    SYSTEM.client(60).kill(["101[1]"])
    lsf.end(lsf.jobs()[1], "TERM_MEMLIMIT")
    lsf.wait_for_jobs(2, "EXIT")
    (folder / "run2/bad").touch()
    for n in range(4):
        (folder / f"run{n}/go").touch()
    failures = second.failures()
    assert sorted(failures) == [jobs[0].title, jobs[2].title]
    assert "(LSF job 101[1]) was killed (TERM_OWNER" in failures[jobs[0].title]
    assert "(LSF job 101[3]) failed (exit status 1)" in failures[jobs[2].title]
    assert [job["limit_kb"] / 1024 for job in lsf.jobs()] == [100] * 4 + [200]
    assert "TERM_MEMLIMIT" in (folder / "run1/jobs/submission-0001.lsf.log").read_text()


def test_an_old_arrays_folder_goes_once_its_jobs_are_over(lsf, launch, tmp_path):
    lsf.hold()
    for name in ("over", "live", "new"):
        launch(*grid(tmp_path / name, 2)).hear("is submitted", 2)
        if name == "over":
            for job in lsf.jobs():
                lsf.start(job)
            lsf.wait_until_idle()
        for array in tmp_path.glob(".snakemake/arrays/*"):
            os.utime(array, (0, 0))
    links = tmp_path.glob(".snakemake/arrays/*/1")
    assert sorted(link.readlink().parts[-3] for link in links) == ["live", "new"]
