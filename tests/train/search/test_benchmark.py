"""The benchmark of search quality keeps its suites' results apart."""

from dataclasses import replace

from tests.benchmarks.search import SUITES, logged, measure


def test_a_shared_log_gives_each_suite_its_own_results(tmp_path):
    methods = {"control": SUITES["horizon"].methods["control"]}
    long = replace(SUITES["horizon"], tasks=["quadratic"], methods=methods, generations=3)
    short, log = replace(long, generations=2), tmp_path / "log"
    for suite in (short, long):
        measure(suite, 1, 0, logged(suite, log), log)
    assert [[row["calls"] for row in logged(s, log).values()] for s in (short, long)] == [
        [16],
        [24],
    ]
