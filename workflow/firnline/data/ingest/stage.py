"""The stage that makes a dataset of climate files."""

import contextlib
import os
from pathlib import Path

from firnline.code.freezing.freezer import Frozen
from firnline.core.checksums import digest
from firnline.core.files import json_bytes, read_json, replace_file
from firnline.core.records.layout import KeyFolder, committed
from firnline.core.records.models import PlannedCode
from firnline.core.records.sources import SourceFile
from firnline.data.ingest.listing import count_blocks, list_sources
from firnline.data.ingest.settings import DatasetConfig
from firnline.planning.stages.stage import Draft, Planning, Stage

_CORRECTIONS = {
    "bounds": "snapshots, running totals and climatologies are not dated by the middle of bounds",
    "forecasts": "a forecast is dated by its start and lead, and a monthly mean keeps its month",
    "scanning": "projected GRIB grids are placed by their scanning order",
    "periods": "steps that follow the calendar, such as ten-day means, have no breaks",
    "formats": "more kinds of files are read",
    "positions": "the numbers of a tile's cells, and NEMO's 0 or -1 over land, are no positions",
}


class Ingest(Stage[DatasetConfig]):
    name = "ingest"
    section = "datasets"
    model = DatasetConfig
    version = 1
    not_in_key = ("resources", "jobs")
    paths = ("files", "static_files")
    sources_setting = "files"
    whole_folders = 1
    checks_stored_keys = True

    def sources(self, settings: DatasetConfig, planning: Planning) -> list[SourceFile]:
        return list_sources(settings, planning.campaign, planning.results)

    def drafts(
        self, settings: DatasetConfig, code: Frozen, sources: list[SourceFile], planning: Planning
    ) -> list[Draft[DatasetConfig]]:
        return [Draft(settings, blocks=count_blocks(settings, sources))]

    def corrections(self, settings: DatasetConfig, code: PlannedCode) -> dict[str, str]:
        return _CORRECTIONS

    def is_spoilt(self, folder: KeyFolder, lacking: list[str], campaign: Path) -> bool:
        if _was_refused(folder):
            return True  # Its frozen code would refuse the same files for ever.
        plan = folder.plan()
        # Outside `results`, where a dry run writes nothing.
        cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
        finished = committed(folder.manifest()).exists()
        note = cache / "firnline" / f"{digest([plan.key, plan.created, lacking, finished])}.json"
        with contextlib.suppress(OSError, ValueError):
            return bool(read_json(note))
        from firnline.data.ingest.misread import (
            needed_corrections,  # It loads the formats' libraries.
        )

        if (needed := needed_corrections(folder, campaign)) is None:
            return True
        spoilt_by = sorted(needed & set(lacking))
        with contextlib.suppress(OSError):
            replace_file(note, json_bytes(spoilt_by), durable=False)
        return bool(spoilt_by)

    def is_synthetic(self, folder: KeyFolder) -> bool:
        header = folder.path / "data.zarr" / "zarr.json"
        return header.exists() and bool(read_json(header)["attributes"].get("synthetic"))


def _was_refused(folder: KeyFolder) -> bool:
    scanned = (
        committed(folder.manifest()).exists() or (folder.path / "ingest/survey.pickle").exists()
    )
    return not scanned and any(a.exit == 1 for job in folder.jobs() for a in job.attempts())


STAGE = Ingest()
