"""The estimate of the time left, and how often it is told."""

import pytest

from firnline.cli.snakemake.progress import Progress, Work, time_left
from tests import chain, quick

GRID, OTHER, DATA = ("sweeps", "grid"), ("sweeps", "other"), ("datasets", "d")


def test_the_rest_takes_turns_at_the_pace_so_far():
    works = [Work(GRID, 1, "finished", seconds=100), *[Work(GRID, 1, "running", seconds=40)] * 2]
    assert time_left([*works, *[Work(GRID, 1)] * 6]) == (2 * 60 + 6 * 100) / 2


def test_jobs_that_run_side_by_side_end_together():
    works = [Work(GRID, 1, "finished", seconds=100), *[Work(GRID, 1, "running", seconds=80)] * 19]
    assert time_left(works) == 20


def test_one_search_goes_by_its_generations():
    assert time_left([Work(GRID, 10, "running", done=2, seconds=250)]) == 750


def test_a_quick_entry_or_a_failure_says_nothing_of_a_slow_one():
    slow = Work(GRID, 1, "running", seconds=10)
    assert time_left([Work(DATA, 1, "finished", seconds=1), slow]) is None
    assert time_left([Work(GRID, 1, "failed", seconds=1), slow]) is None
    done = [Work(OTHER, 1, "finished", seconds=1), Work(GRID, 1, "finished", seconds=100)]
    assert time_left([*done, slow]) == 90


@pytest.mark.parametrize(("is_watched", "least", "most"), [(False, 10, 20), (True, 10_000, 10_100)])
def test_a_week_long_launch_keeps_its_log_short(campaign, is_watched, least, most):
    campaign.configure(sweeps={"s": chain.SWEEP})
    [run] = campaign.plan().planned
    progress = Progress([run], True, 0)
    progress.start(run, 0)
    lines = [line for now in range(0, 7 * 86400, 30) if (line := progress.news(now, is_watched))]
    assert least <= len(lines) <= most
    assert lines[0] == "0 of 1 finished, 1 running after 30 s"


def test_a_resumed_search_is_timed_by_what_it_does_now(campaign):
    quick.finish(campaign, sweeps={"s": quick.SWEEP})
    campaign.configure(sweeps={"s": quick.SWEEP | {"generations": 10}})
    [run] = campaign.plan().planned
    progress = Progress([run], True, 0)
    progress.start(run, 0)
    for generation in (3, 4, 5):
        (run.folder.path / f"decisions/g{generation:04}.json").touch()
    assert progress.news(25 * 60, False).endswith("after 25 min; about 55 min left")
