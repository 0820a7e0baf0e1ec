"""The stage that makes a dataset of climate files."""

from firnline.code.freezing.freezer import Frozen
from firnline.core.files import read_json
from firnline.core.records.layout import KeyFolder
from firnline.core.records.sources import SourceFile
from firnline.data.ingest.listing import count_blocks, list_sources
from firnline.data.ingest.settings import DatasetConfig
from firnline.planning.stages.stage import Change, Draft, Planning, Stage


class Ingest(Stage[DatasetConfig]):
    name = "ingest"
    section = "datasets"
    model = DatasetConfig
    changes = (
        Change(2, "snapshots, totals and forecasts are dated anew, and more grids placed rightly"),
        Change(
            3, "dates, totals, grids, cell areas and packed values are read rightly in more files"
        ),
    )
    not_in_key = ("resources", "jobs")
    paths = ("files", "static_files")
    sources_setting = "files"
    whole_folders = 1

    def sources(self, settings: DatasetConfig, planning: Planning) -> list[SourceFile]:
        return list_sources(settings, planning.campaign, planning.results)

    def drafts(
        self, settings: DatasetConfig, code: Frozen, sources: list[SourceFile], planning: Planning
    ) -> list[Draft[DatasetConfig]]:
        return [Draft(settings, blocks=count_blocks(settings, sources))]

    def is_synthetic(self, folder: KeyFolder) -> bool:
        header = folder.path / "data.zarr" / "zarr.json"
        return header.exists() and bool(read_json(header)["attributes"].get("synthetic"))


STAGE = Ingest()
