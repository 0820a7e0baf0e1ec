from hypothesis import given
from hypothesis import strategies as st

from firnline.results.report.digits import told_apart

NEAR = st.floats(0.12344, 0.12346) | st.floats(allow_nan=False, allow_infinity=False)


@given(st.dictionaries(NEAR, st.integers(4, 8), max_size=20))
def test_different_scores_never_read_the_same(fewest):
    texts = told_apart(fewest)
    assert len(set(texts.values())) == len(fewest)


def test_only_the_scores_that_clash_get_more_digits():
    texts = told_apart(dict.fromkeys([0.3, 0.1 + 0.2, 1 / 3, 2.00001, 2.00002], 4))
    assert [*texts.values()] == [
        "0.29999999999999999",
        "0.30000000000000004",
        "0.3333",
        "2.00001",
        "2.00002",
    ]
