"""Which datasets of an earlier release keep their key, and which are made anew."""

import numpy as np
import pandas as pd
import pytest

from firnline.core.records.layout import KeyFolder
from firnline.data.ingest import misread
from firnline.data.ingest.stage import STAGE
from firnline.data.store.reader import Store
from firnline.planning.changes import differences
from tests import quick
from tests.data.ingest.archives import at_times, field, save
from tests.data.ingest.test_dating import bounded, forecasts
from tests.data.ingest.test_places import ocean, projected, tile

DAYS = pd.date_range("2001-01-01", periods=200)
DEKADS = np.flatnonzero(DAYS.day.isin([1, 11, 21]))
CASES = {
    "plain": (lambda: [field()], False),
    "means": (lambda: [bounded([1, 2], [0, 1], [1, 2], "time: mean")], False),
    "a break": (lambda: [at_times([0, 10, 20, 30, 43, 53])], False),
    "snapshots": (lambda: [bounded([1, 2], [0, 1], [1, 2], "time: point")], True),
    "a total in each file": (lambda: [bounded([n], [0], [n]) for n in range(1, 20)], True),
    "forecasts": (lambda: [forecasts([0, 1], [6], units="hours")], True),
    "dekads": (lambda: [at_times(DEKADS)], True),
    "a tile": (lambda: [tile()], True),
    "land without positions": (lambda: [ocean(-1)], True),
    "a whole ocean grid": (lambda: [ocean()], False),
    "north to south": (lambda: [projected("lambert", 0, 50, 10)], True),
    "south to north": (lambda: [projected("lambert", 64, 50, 10)], False),
}


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def made_earlier(campaign, sources, monkeypatch, **options):
    for n, source in enumerate(sources):
        path = campaign.path / f"{n}.nc"
        path.write_bytes(source) if isinstance(source, bytes) else save(source, path)
    dataset = {"files": "*.nc", "variables": "t" if isinstance(source, bytes) else "tas"}
    with monkeypatch.context() as patch:
        patch.setattr(type(STAGE), "corrections", lambda *_: {})
        patch.setattr("firnline.data.ingest.timeline.find_periods", lambda *_: None)
        return KeyFolder(quick.finish(campaign, datasets={"d": dataset}, **options)[0])


@pytest.mark.parametrize("case", CASES)
def test_only_a_misread_dataset_gets_a_new_key(case, campaign, monkeypatch):
    sources, spoilt = CASES[case]
    old = made_earlier(campaign, sources(), monkeypatch)
    (campaign.path / "0.nc").touch()
    new = KeyFolder(quick.finish(campaign)[0])
    assert (new != old) == spoilt
    causes = differences(old.plan(), new.plan(), [], [])
    assert {cause.partition(":")[0] for cause in causes} == (
        {"Firnline was corrected"} if spoilt else set()
    )
    assert Store(old.path / "data.zarr").present.any()
    monkeypatch.setattr(misread, "needed_corrections", None)  # The answer is remembered.
    assert quick.finish(campaign) == [new.path]


def test_key_whose_frozen_code_refused_the_files_is_left_behind(campaign, monkeypatch):
    old = made_earlier(campaign, [at_times([0, 1], "mon")], monkeypatch, status=1)
    assert campaign.launch().planned[0].folder != old
