"""Whether an earlier release misread a dataset, judged by a sample of its sources."""

import re
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from firnline.core.errors import FirnlineError
from firnline.core.records.layout import KeyFolder
from firnline.core.records.sources import SourceFile, locate, measure, read_listing
from firnline.data.ingest.archive import Archive
from firnline.data.ingest.catalogue import Catalogue
from firnline.data.ingest.settings import DatasetConfig
from firnline.data.ingest.survey import timeline_of
from firnline.data.ingest.timeline import build_timeline
from firnline.data.store.layout import STORE
from firnline.data.store.reader import Store

_NEIGHBOURS = 8
_SPREAD = 8
_FILES = 256
_BYTES = 2 * 2**30


def _sample(sources: Sequence[SourceFile]) -> list[SourceFile]:
    """Of each family of names the first file; within limits, the next ones and some later ones."""
    families = defaultdict(list)
    for source in sources:
        families[re.sub(r"\d+", "", source.name)].append(source)
    ranked: list[tuple[int, SourceFile]] = []
    for family in families.values():
        spread = np.linspace(len(family) - 1, 0, _SPREAD).astype(int).tolist()
        places = dict.fromkeys([0, 1, spread[0], *range(_NEIGHBOURS), *spread])
        ranked += enumerate(family[at] for at in places if at < len(family))
    ranked = sorted(ranked, key=lambda pair: pair[0])[:_FILES]
    sizes = np.cumsum([source.size for _, source in ranked])
    return [s for (rank, s), size in zip(ranked, sizes, strict=True) if rank < 2 or size <= _BYTES]


def needed_corrections(folder: KeyFolder, campaign: Path) -> set[str] | None:
    """Those that change how this key's sources are read. None if that cannot be told."""
    config = DatasetConfig.model_validate(folder.plan().settings)
    whole = config.model_copy(update={"period": None, "region": type(config.region)()})
    # The planner has seen through any `touch` since.
    sample = [
        s._replace(stamp=measure(locate(s.name, campaign))[1])
        for s in _sample(read_listing(folder))
    ]
    with tempfile.TemporaryDirectory() as scratch:
        archive = Archive(whole, sample, campaign, Path(scratch))
        catalogue = Catalogue(archive, {})
        for scan in archive.scan(range(len(archive.sources))):
            catalogue.add(scan)
    if catalogue.unreadable:
        return None
    catalogue.redate()
    # What was stored without a word and is refused now was misread, such as leads without units.
    found = catalogue.corrected | ({"forecasts"} if catalogue.problems else set())
    timeline = None
    if (folder.path / STORE / "zarr.json").exists():
        try:
            store = Store(folder.path / STORE)
        except FirnlineError:
            return None
        if store.header.breaks:
            stamps = store.header.times[store.present.any(axis=0)]
            timeline = build_timeline([stamps], store.header.calendar)
    elif len(rows := catalogue.rows()):
        timeline = timeline_of(catalogue, rows, catalogue.calendar())
    return found | ({"periods"} if timeline and timeline.follows_calendar else set())
