"""From a result back to its source files, checking every recorded checksum. Writes nothing."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from firnline.code.freezing.frozen import INDEX, USER_FOLDER
from firnline.core.checksums import tree_sha256
from firnline.core.errors import FirnlineError
from firnline.core.files import read_json
from firnline.core.locking import guard
from firnline.core.records import sources
from firnline.core.records.layout import RUNS, KeyFolder, committed
from firnline.core.records.models import Manifest, Plan
from firnline.planning.stages.registry import sections, stage_for
from firnline.results.verify.checksums import Checksums, Finding, added_files, loose_links
from firnline.results.verify.consistency import (
    check_ledger,
    check_source_records,
    contradiction,
    is_trained,
    read_record,
    source_files,
)
from firnline.train.lineage.checkpoints import held_files
from firnline.train.lineage.ledger import completed, pruned_mark
from firnline.train.lineage.models import CallRecord, Lineage
from firnline.train.lineage.origin import call_records

_MANIFESTS = ("manifest.json", "scan.json", "block-*.json", "lineage-g*.json")
_IN_RESULTS = re.compile(rf"(?:^|/)((?:{'|'.join(sections())})/[^/]+/[0-9a-f]{{12}}/.+)")


@dataclass
class Verdict:
    """On one key. Each input has a verdict of its own."""

    folder: KeyFolder
    finished: bool = False
    pruned: int = 0
    findings: list[Finding] = field(default_factory=list)
    inputs: set[Path] = field(default_factory=set)


def keys_at(path: Path) -> list[KeyFolder]:
    """The key that holds `path`, or all keys below a results, section or name folder."""
    path = path.resolve()
    if holders := [folder for folder in (path, *path.parents) if _is_key(folder)]:
        return [KeyFolder(holders[0])]
    patterns = [f"{section}/*/*" for section in sections()[::-1]]

    if path.name in sections():
        patterns.append("*/*")
    if path.parent.name in sections():
        patterns.append("*")
    return [KeyFolder(each) for p in patterns for each in sorted(path.glob(p)) if _is_key(each)]


def _is_key(path: Path) -> bool:
    is_placed = path.parent.parent.name in sections()
    # A purge of old files leaves folders, so `jobs/` tells of a key that has lost its records.
    own_files = (path / "plan.json", KeyFolder(path).job().path)
    return is_placed and bool(any(file.exists() for file in own_files) or _manifests(path))


def _manifests(folder: Path) -> list[Path]:
    """The tracked names of those of which either copy is left."""
    patterns = (prefix + pattern for pattern in _MANIFESTS for prefix in ("", "committed."))
    names = {file.name.removeprefix("committed.") for p in patterns for file in folder.glob(p)}
    return [folder / name for name in sorted(names)]


class Verifier:
    def __init__(self, campaign: Path | None) -> None:
        """Relative source names start at `campaign`. Without one, sources are passed over."""
        self.checksums = Checksums()
        self._campaign = campaign
        self._told: set[tuple[str, Path]] = set()

    def walk(self, folders: list[KeyFolder]) -> Iterator[Verdict]:
        """Each key, and all that it was made from. A shared file's fault is told once."""
        order, seen = list(folders), set(folders)
        for folder in order:
            verdict = Verdict(folder)
            for finding in self._check(verdict):
                if (finding.kind, finding.path) not in self._told:
                    self._told.add((finding.kind, finding.path))
                    verdict.findings.append(finding)
                elif not verdict.findings:
                    verdict.findings.append(finding)  # So that this key fails too.
            for above in sorted(verdict.inputs):
                if KeyFolder(above) not in seen and _is_key(above):
                    seen.add(KeyFolder(above))
                    order.append(KeyFolder(above))
            yield verdict

    def _check(self, verdict: Verdict) -> Iterator[Finding]:
        folder, unread = verdict.folder, verdict.findings
        is_run = folder.section == RUNS
        plan = read_record(Plan, folder.plan_file, unread)
        verdict.finished = _is_committed(folder)
        manifests: dict[Path, Manifest] = {}
        for copy in _manifests(folder.path):
            yield from _compare_copies(copy)
            file = committed(copy) if committed(copy).exists() else copy
            if manifest := read_record(Lineage if is_run else Manifest, file, unread):
                manifests[file] = manifest
        for file, manifest in manifests.items():
            yield from self._manifest(verdict, file, manifest, plan)
        if plan and not verdict.finished:
            yield from self._unfinished(verdict, plan)
        if is_run:
            yield from _check_link(folder, verdict.finished)
            yield from self._run(verdict, manifests)

    def _manifest(
        self, verdict: Verdict, file: Path, manifest: Manifest, plan: Plan | None
    ) -> Iterator[Finding]:
        here = verdict.folder.path
        code = _inside(here, manifest.code.folder)
        yield from self._code(code, manifest.code.files)
        yield from self.checksums.compare({here / n: sha for n, sha in manifest.outputs.items()})
        for root in _whole_folders(manifest):
            names = {name.removeprefix(f"{root}/") for name in manifest.outputs}
            yield from added_files(here / root, names, follow_links=True)
        above = {_inside(here, i.path): i.sha256 for i in manifest.inputs if i.kind == "manifest"}
        verdict.inputs |= {path.parent for path in above}
        yield from self.checksums.compare(
            {committed(path): sha for path, sha in above.items()},
            f"{verdict.folder.relative} was made from it",
        )
        yield from self._sources(verdict.folder, source_files(manifest))
        yield from check_source_records(verdict.folder, manifest)
        if plan:
            planned = (plan.section, plan.name, plan.key, plan.settings, plan.code.frozen)
            made = (manifest.section, manifest.name, manifest.key, manifest.settings, code.name)
            inputs = set(map(verdict.folder.input_manifest, plan.inputs.values()))
            if planned != made or (above and inputs != set(above)):
                yield Finding("changed", verdict.folder.plan_file, f"it contradicts {file.name}")

    def _unfinished(self, verdict: Verdict, plan: Plan) -> Iterator[Finding]:
        folder = verdict.folder
        code = folder.results / "frozen" / plan.code.frozen
        try:
            is_idle = not guard.holder(folder.job().guard)
            succeeded = any(attempt.exit == 0 for attempt in folder.job().attempts()[-1:])
            if is_idle and succeeded and not _is_committed(folder):
                yield Finding("lost", folder.path, "its job succeeded, and no manifest is left")
            yield from self._code(code, read_json(code / INDEX)["files"])
            yield from self._sources(folder, sources.read_checksums(folder))
        except FileNotFoundError:
            yield Finding("lost", code / INDEX, "frozen code")
        except (FirnlineError, OSError, ValueError, KeyError) as error:
            yield Finding("unreadable", folder.path, str(error))
        for edge in plan.inputs.values():
            verdict.inputs.add(above := folder.input(edge).path)
            if not _is_key(above):
                yield Finding("lost", above, f"{folder.relative} is made from it")

    def _code(self, code: Path, files: dict[str, str]) -> Iterator[Finding]:
        if not code.is_dir():
            yield Finding("lost", code, "frozen code")
            return
        yield from self.checksums.compare({code / n: s for n, s in files.items()}, "frozen code")
        # The library comes with its bytecode, and a notebook may cache that of a frozen transform.
        added = added_files(code, {*files, INDEX}, "frozen code")
        yield from (finding for finding in added if finding.path.parent.name != "__pycache__")
        try:
            if read_json(code / INDEX)["files"] != files:
                yield Finding("changed", code / INDEX, "frozen code")
        except FileNotFoundError:
            yield Finding("lost", code / INDEX, "frozen code")
        except (OSError, ValueError, KeyError, TypeError):
            yield Finding("changed", code / INDEX, "frozen code")

    def _sources(self, folder: KeyFolder, recorded: dict[str, str]) -> Iterator[Finding]:
        if self._campaign is None:
            return
        located = {}
        for name, sha256 in recorded.items():
            try:
                path = sources.locate(name, self._campaign)
            except FirnlineError as error:
                yield Finding("lost", Path(name), str(error))
                continue
            # A source that is another result has moved along with the results.
            inner = _IN_RESULTS.search(name)
            if inner and not os.path.exists(path) and os.path.exists(folder.results / inner[1]):
                path = folder.results / inner[1]
            located[path] = sha256
        yield from self.checksums.compare(located, "source file")

    def _run(self, verdict: Verdict, manifests: dict[Path, Manifest]) -> Iterator[Finding]:
        run = verdict.folder.path
        files = sorted([*run.glob("ledger/*.json"), *run.glob("evaluations/*.json")])
        records = {
            file: e for file in files if (e := read_record(CallRecord, file, verdict.findings))
        }
        by_id = completed(entry for file, entry in records.items() if is_trained(file))
        records |= {file: by_id[entry.id] for file, entry in records.items() if is_trained(file)}
        furnished = next(map(_furnished, manifests.values()), None)
        for file, entry in records.items():
            if not entry.path:
                continue
            mark = pruned_mark(run / entry.path)
            found = [] if mark.exists() else list(self._checkpoint(run, file, entry, by_id))
            is_pruned = mark.exists()  # A running job may have pruned it while it was being read.
            verdict.pruned += is_pruned
            yield from () if is_pruned else found
            if entry.work_dir and not (is_pruned and not (run / entry.work_dir).exists()):
                yield from self._work(run / entry.work_dir, entry, furnished)
        yield from check_ledger(run, [e for f, e in records.items() if is_trained(f)])
        for file, lineage in manifests.items():
            assert isinstance(lineage, Lineage)
            recorded = {run / name: sha256 for name, sha256 in call_records(lineage).items()}
            if any(self.checksums.compare(recorded)) or not recorded.keys() <= records.keys():
                continue  # The fault lies with the ledger, and has been told.
            if fault := contradiction(lineage, {path: records[path] for path in recorded}):
                yield Finding("changed", file, f"the ledger contradicts its {fault}")

    def _checkpoint(
        self, run: Path, file: Path, entry: CallRecord, by_id: dict[str, CallRecord]
    ) -> Iterator[Finding]:
        if tree_sha256(entry.files) != entry.sha256:
            yield Finding("changed", file, "its checksums contradict each other")
        if entry.path and entry.path != entry.work_dir:
            what = f"{'checkpoint' if is_trained(file) else 'evaluation of'} {entry.id}"
            found = list(self._files(run / entry.path, held_files(run, entry, by_id), what))
            # Asked again, since a running job may have thinned it meanwhile.
            if (held := held_files(run, entry, by_id)) == entry.files:
                yield from found
                yield from loose_links(run / entry.path, run, what)
            else:
                yield from self._files(run / entry.path, held, what)
            yield from added_files(run / entry.path, entry.files, what)

    def _work(
        self, folder: Path, entry: CallRecord, furnished: dict[str, str] | None
    ) -> Iterator[Finding]:
        what = f"working folder of {entry.id}"
        made = entry.work_files | (entry.files if entry.path == entry.work_dir else {})
        yield from self._files(folder, made, what)
        if furnished is None:
            return
        # The call may have deleted what it was given, and a copy may have made files of links.
        for other in added_files(folder, made, what):
            if other.kind == "added" and (name := str(other.path.relative_to(folder))) in furnished:
                yield from self.checksums.compare({other.path: furnished[name]}, what)
            else:
                yield other

    def _files(self, folder: Path, files: dict[str, str], what: str) -> Iterator[Finding]:
        if files and not folder.is_dir():
            yield Finding("lost", folder, what)
        else:
            yield from self.checksums.compare({folder / n: s for n, s in files.items()}, what)


def _furnished(manifest: Manifest) -> dict[str, str]:
    """The checksums of what a working folder starts with: the user's code, and the inputs."""
    own, code = f"{USER_FOLDER}/", manifest.code.files.items()
    return source_files(manifest) | {n.removeprefix(own): s for n, s in code if n.startswith(own)}


def _is_committed(folder: KeyFolder) -> bool:
    return any(
        each == folder.manifest() or each.name.startswith("lineage")
        for each in _manifests(folder.path)
    )


def _inside(folder: Path, relative: str) -> Path:
    return Path(os.path.normpath(folder / relative))


def _whole_folders(manifest: Manifest) -> set[str]:
    """Those in which the manifest lists every file. A ledger may since have grown."""
    depth = stage_for(manifest.section, manifest.settings).whole_folders
    parts = (name.split("/") for name in manifest.outputs) if depth else ()
    return {"/".join(each[:depth]) for each in parts if len(each) > depth}


def _compare_copies(copy: Path) -> Iterator[Finding]:
    record = committed(copy)
    for file, other in (record, copy), (copy, record):
        if not file.exists():
            yield Finding("lost", file, f"copy {other.name} to bring it back")
            return
    if not _is_same(copy, record):
        yield Finding("changed", copy, f"it differs from {record.name}")


def _is_same(first: Path, second: Path) -> bool:
    try:
        return first.read_bytes() == second.read_bytes()
    except OSError:
        return False


def _check_link(folder: KeyFolder, finished: bool) -> Iterator[Finding]:
    link = folder.path / "lineage.json"
    if link.is_symlink():
        if not link.exists():
            yield Finding("lost", folder.path / link.readlink(), "lineage.json links to it")
    elif link.exists():  # A copy of results/ may have made a file of the link.
        if not any(_is_same(link, committed(each)) for each in _manifests(folder.path)):
            yield Finding("changed", link, "it equals no committed lineage")
    elif finished and any(log.is_symlink() for log in folder.path.glob("lineage-g*.log")):
        # A copy without any links, as by `rsync -r`, has lost nothing that a reader needs.
        yield Finding("lost", link, "it is a link to the lineage last asked for; launch again")
