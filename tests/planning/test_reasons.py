"""Why something runs again, as a launch and a dry run say it."""

from firnline.planning.reasons import reasons
from tests import quick


def said(campaign, **sweeps):
    campaign.configure(sweeps=sweeps)
    return list(reasons(campaign.plan()))


def test_more_generations_and_new_points_are_told_apart_from_changes(campaign):
    grid = {"trainer": "chain.py:train", "grid": {"params.n": [1, 2]}}
    quick.finish(campaign, sweeps={"s": quick.SWEEP, "g": grid})
    assert said(campaign, s=quick.SWEEP, g=grid, never=grid) == []
    assert said(campaign, s=quick.SWEEP | {"generations": 5}) == ["s is due: generations: 2 -> 5."]
    wider = grid | {"grid": {"params.n": [1, 2, 3, 4]}}
    new = ["sweeps/g gets 2 new keys, as for g/n=3:", "  not in the sweep before"]
    assert said(campaign, g=wider) == new
    assert said(campaign, g=wider | {"seed": 7}) == [
        *("sweeps/g gets 2 new keys, as for g/n=1:", "  seed: 0 -> 7"),
        *(*new, "  seed: 0 -> 7"),
    ]
