"""What a crate holds of a run, and the checksums that the run's own records give for it.

weights/    the winner's checkpoint
records/    manifests, ledger records, statistics and frozen code, placed as in results/

The same walk reads results/ for an export and records/ for its check.
"""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from firnline.core.errors import FirnlineError
from firnline.core.records.folds import FOLD, FOLDS
from firnline.core.records.layout import RUNS, KeyFolder, committed
from firnline.core.records.models import Manifest
from firnline.data.windows.index import CLIMATOLOGY, INDEX, SEASONS, TARGET_CLIMATOLOGY
from firnline.train.lineage import family
from firnline.train.lineage.ledger import completed
from firnline.train.lineage.models import CallRecord, Lineage
from firnline.train.lineage.origin import ADAPTED

METADATA = "ro-crate-metadata.json"
WEIGHTS = "weights"
RECORDS = "records"


@dataclass(frozen=True)
class Item:
    source: Path
    sha256: str | None
    """None if no record gives one."""


@dataclass(frozen=True)
class Result:
    name: str
    """Of its manifest in the crate. So are `code` and `inputs`."""
    manifest: Manifest
    code: str
    inputs: list[str]


@dataclass(frozen=True)
class Step:
    """One generation that the weights went through."""

    name: str
    run: Lineage
    record: CallRecord


@dataclass
class Contents:
    root: Path
    """results/, or a crate's records/."""
    items: dict[str, Item] = field(default_factory=dict)
    """By name in the crate."""
    results: dict[str, Result] = field(default_factory=dict)
    """Inputs first, so the run is the last."""
    ancestry: list[Step] = field(default_factory=list)
    """Oldest first, through the runs that it started from by `init_from`."""
    statistics: list[str] = field(default_factory=list)
    """The names of those files of the run's windows that its weights depend on."""

    @classmethod
    def of(cls, lineage_file: Path) -> "Contents":
        contents = cls(KeyFolder(lineage_file.parent).results)
        contents._add_ancestry(contents._add_result(lineage_file, None))
        winner = contents.ancestry[-1].record
        contents._add_statistics(winner.variant)
        for name, sha256 in winner.files.items():
            source = lineage_file.parent / (winner.path or "") / name
            contents.items[f"{WEIGHTS}/{name}"] = Item(source, sha256)
        return contents

    @property
    def run(self) -> Result:
        return next(reversed(self.results.values()))

    def _name(self, path: Path) -> str:
        place = Path(os.path.normpath(path))
        if not place.is_relative_to(self.root):
            raise FirnlineError(f"A record names {place}, which is outside {self.root}.")
        return f"{RECORDS}/{place.relative_to(self.root)}"

    def _path(self, name: str) -> Path:
        return self.root / name.removeprefix(f"{RECORDS}/")

    def _add(self, path: Path, sha256: str | None) -> str:
        name = self._name(path)
        self.items[name] = Item(self._path(name), sha256)
        return name

    def _add_result(self, file: Path, sha256: str | None) -> Result:
        if (name := self._name(file)) in self.results:
            return self.results[name]
        file = self._path(name)
        source = committed(file) if committed(file).exists() else file
        manifest = (Lineage if KeyFolder(file.parent).section == RUNS else Manifest).read(source)
        self.items[name] = Item(source, sha256)
        code = file.parent / manifest.code.folder
        for each, known in manifest.code.files.items():
            self._add(code / each, known)
        inputs = [
            self._add_result(file.parent / each.path, each.sha256).name
            for each in manifest.inputs
            if each.kind == "manifest"
        ]
        self.results[name] = Result(name, manifest, self._name(code), inputs)
        return self.results[name]

    def _add_statistics(self, variant: dict[str, Any]) -> None:
        """Without them nobody could scale new data for these weights, or undo that."""
        wanted = [INDEX]
        # A climatology can be as large as a year of the data.
        is_forecast = self.run.manifest.settings.get("trainer") == "forecast"
        if is_forecast or "anomaly" in str(variant.get("transform")):
            wanted += [CLIMATOLOGY, TARGET_CLIMATOLOGY, SEASONS]
        inputs = (self.results[name] for name in self.run.inputs)
        holders = [each for each in inputs if each.manifest.section != RUNS]
        if f"{ADAPTED}/{INDEX}" in self.run.manifest.outputs:  # Those that `init_from` brought.
            holders, wanted = [self.run], [f"{ADAPTED}/{name}" for name in wanted]
        elif FOLD in variant:
            wanted = [f"{FOLDS}/{variant[FOLD]}/{name}" for name in wanted]
        for each in holders:
            outputs, folder = each.manifest.outputs, self._path(each.name).parent
            self.statistics += [self._add(folder / n, outputs[n]) for n in wanted if n in outputs]

    def _add_ancestry(self, run: Result) -> None:
        if run.manifest.settings.get("init_from"):
            # It comes before the runs that only gave this one its settings.
            inputs = (self.results[name] for name in run.inputs)
            self._add_ancestry(next(each for each in inputs if each.manifest.section == RUNS))
        lineage, folder = run.manifest, self._path(run.name).parent
        assert isinstance(lineage, Lineage)
        by_id = {checkpoint.id: checkpoint for checkpoint in lineage.checkpoints}
        try:
            line = family.ancestry(by_id[lineage.best.checkpoint_id], by_id)
            known = {c.id: lineage.outputs[f"ledger/{c.id}.json"] for c in line}
        except KeyError as error:
            raise FirnlineError(f"{self._path(run.name)} is damaged: it lacks {error}.") from None
        files = {checkpoint.id: folder / "ledger" / f"{checkpoint.id}.json" for checkpoint in line}
        names = {each: self._add(file, known[each]) for each, file in files.items()}
        records = completed(map(CallRecord.read, files.values()))
        self.ancestry += [Step(name, lineage, records[each]) for each, name in names.items()]
        if (tested := f"evaluations/{line[-1].id}.json") in lineage.outputs:
            self._add(folder / tested, lineage.outputs[tested])
