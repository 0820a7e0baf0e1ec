"""The quick lookup passes over only reads that a recorded pattern has."""

import pytest

from firnline.code.watching.settled import Settled


@pytest.mark.parametrize(
    ("given", "depth", "later", "is_settled"),
    [
        ("/d/a/1.nc", 0, "/d/a/2.nc", True),
        ("/d/a/1.nc", 0, "/d/b/2.nc", False),
        ("/d/a/1.nc", 1, "/d/b/2.nc", True),
        ("/d/a/1.nc", 1, "/d/b/2.csv", False),
        ("/d/a/1.nc", 1, "/d/2.nc", False),
        ("/d/a/1.nc", 1, "/d/b/c/2.nc", False),
        ("/d/a/1.nc", 1, "/d/../2.nc", False),
        ("/d/a/1.nc", 1, "/d//2.nc", False),
        ("/d/a/x/1.nc", 2, "/d/b/y/2.nc", True),
        ("/d/a/x/1.nc", 2, "/e/a/x/2.nc", False),
        ("a/1.nc", 1, "b/2.nc", True),
        ("a/1.nc", 1, "/2.nc", False),
        ("../1.nc", 1, "b/2.nc", False),
        ("1.nc", 1, "2.nc", True),
        ("1.nc", 1, "b/2.nc", False),
        ("1.nc", 0, "/2.nc", False),
    ],
)
def test_which_later_reads_are_settled(given, depth, later, is_settled):
    settled = Settled()
    settled.add(given, ".nc", depth)
    assert settled.has(given) and settled.has(later) == is_settled
    assert is_settled or not later.endswith(settled.quick.get(later.rpartition("/")[0], ()))


def test_a_folder_for_each_file_takes_bounded_memory():
    settled = Settled()
    settled.add("/d/0/a.nc", ".nc", 1)
    assert all(settled.has(f"/d/{number}/a.nc") for number in range(30_000))
    assert len(settled.quick) == 10_000
