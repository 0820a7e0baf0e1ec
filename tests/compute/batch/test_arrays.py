"""Like jobs share a submission, and nothing else."""

import re

import pytest

from firnline.compute.batch.submission import last_known
from firnline.core.locking import locks
from tests.campaigns import wait_for
from tests.compute.lsf.launches import AWAIT_GO, FINISH, grid, runs


def sizes(cluster):
    found = (re.search(r"[\[=]1-(\d+)", " ".join(call)) for call in cluster.calls("submit"))
    return [int(match[1]) if match else 1 for match in found]


def test_an_unheard_array_is_found_and_only_open_elements_are_cancelled(cluster, launch, tmp_path):
    cluster.hold()
    cluster.fault("submit", "accept-then-fail")
    run = launch(*grid(tmp_path, 3), settle_time=60)
    run.hear("was submitted after all", 3)
    first, _, last = (job["id"] for job in cluster.jobs())
    cluster.start(cluster.jobs()[1])
    cluster.wait_for_jobs(1, "DONE")
    run.cancel()
    assert (sizes(cluster), cluster.calls("kill")) == ([3], [[first, last]])


def test_jobs_that_come_one_by_one_wait_for_company_while_others_pend(cluster, launch, tmp_path):
    cluster.hold()
    jobs = grid(tmp_path, 7)
    run = launch(*jobs[:4])
    cluster.start(cluster.wait_for_jobs(4)[0])
    wait_for(lambda: run.outcomes)
    for job in jobs[4:]:
        run.add(job)
        cluster.wait_for_polls(4)
    cluster.release()
    assert (run.failures(), sizes(cluster)) == ({}, [4, 3])


def test_without_any_lock_racing_launches_submit_each_job_once(
    cluster, launch, tmp_path, monkeypatch
):
    monkeypatch.setattr(locks, "take", lambda *arguments, **options: True)
    cluster.hold()
    jobs = grid(tmp_path, 12)
    launches = [launch(*jobs, settle_time=60) for _ in range(3)]
    for each in launches:
        each.hear(f"{cluster.system.name} job", 12)
    cluster.release()
    assert [each.failures() for each in launches] == [{}] * 3
    assert (len(cluster.jobs()), runs(tmp_path)) == (12, [1] * 12)


@pytest.mark.parametrize(("most", "sent"), [(None, [5]), (2, [2, 2, 1])])
def test_a_grid_goes_in_arrays(cluster, launch, tmp_path, most, sent):
    jobs = grid(tmp_path, 5)
    assert launch(*jobs, max_array=most).failures() == {}
    assert (sizes(cluster), runs(tmp_path)) == (sent, [1] * 5)
    assert {last_known(job.folder).job_id for job in jobs} == {job["id"] for job in cluster.jobs()}


def test_each_element_has_its_own_fate(cluster, launch, tmp_path):
    folder = tmp_path / "it's %I %a (odd)"
    jobs = grid(folder, 4, f"touch began; {AWAIT_GO}; [ ! -e bad ] && {FINISH}")
    first = launch(*jobs, folder=folder)
    wait_for(lambda: len(list(folder.glob("*/began"))) == 4)
    first.stop()
    second = launch(*jobs, folder=folder)
    second.hear("is adopted", 4)
    killed, crashed, failed, _ = cluster.jobs()
    cluster.kill(killed)
    cluster.end(crashed, "crash")
    cluster.wait_for_jobs(2, "EXIT")
    (folder / "run2/bad").touch()
    for n in range(4):
        (folder / f"run{n}/go").touch()
    failures = second.failures()
    assert sorted(failures) == [jobs[0].title, jobs[2].title]
    assert f"job {killed['id']}) was killed ({cluster.killed}" in failures[jobs[0].title]
    assert f"job {failed['id']}) failed (exit status 1)" in failures[jobs[2].title]
    assert len(cluster.jobs()) == 5
