"""The benchmark of search quality is fair, and keeps its suites' results apart."""

from dataclasses import replace
from functools import partial

from tests.benchmarks.search.measuring import Suite, logged, measure
from tests.benchmarks.search.methods import firnline

CONTROL = partial(firnline, scheduler="random")


def test_a_shared_log_gives_each_suite_its_own_results(tmp_path):
    short, log = Suite(["cart-pole"], {"control": CONTROL}, [], generations=2), tmp_path / "log"
    for suite in (short, replace(short, generations=3), short):
        measure(suite, 1, log)
    assert [row["calls"] for row in logged(log).values()] == [12, 18]
    assert len(log.read_text().splitlines()) == 2
