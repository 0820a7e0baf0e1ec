"""From a result back to its source files, checking every recorded checksum. Writes nothing."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from firnline.errors import FirnlineError
from firnline.freezing.frozen import INDEX, USER_FOLDER
from firnline.lineage import family
from firnline.lineage.ledger import pruned_mark
from firnline.lineage.models import Entry, Lineage
from firnline.records import guard, sources
from firnline.records.files import read_json, tree_sha256
from firnline.records.layout import KeyFolder, committed
from firnline.records.models import STAGES, Manifest, Plan, Record
from firnline.upkeep.checksums import Checksums, Finding, added_files

R = TypeVar("R", bound=Record)
_TRACKED = ("manifest.json", "scan.json", "block-*.json", "lineage-g*.json")


@dataclass
class Verdict:
    """On one key. What lies upstream has a verdict of its own."""

    folder: KeyFolder
    finished: bool = False
    pruned: int = 0
    findings: list[Finding] = field(default_factory=list)
    upstream: set[Path] = field(default_factory=set)


def keys_at(path: Path) -> list[KeyFolder]:
    """The key that holds `path`, or all keys below a results, stage or name folder."""
    path = path.resolve()
    if holders := [folder for folder in (path, *path.parents) if _is_key(folder)]:
        return [KeyFolder(holders[0])]
    patterns = [f"{stage}/*/*" for stage in STAGES[::-1]]
    patterns += ["*/*"] * (path.name in STAGES) + ["*"] * (path.parent.name in STAGES)
    return [KeyFolder(each) for p in patterns for each in sorted(path.glob(p)) if _is_key(each)]


def _is_key(path: Path) -> bool:
    is_placed = path.parent.parent.name in STAGES
    return is_placed and bool((path / "plan.json").exists() or _manifests(path))


def _manifests(folder: Path) -> list[Path]:
    """The tracked names of those of which either copy is left."""
    patterns = (prefix + pattern for pattern in _TRACKED for prefix in ("", "committed."))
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
                    verdict.findings.append(finding)  # Or this key would look sound.
            for above in sorted(verdict.upstream):
                if KeyFolder(above) not in seen and _is_key(above):
                    seen.add(KeyFolder(above))
                    order.append(KeyFolder(above))
            yield verdict

    def _check(self, verdict: Verdict) -> Iterator[Finding]:
        folder, unread = verdict.folder, verdict.findings
        is_run = folder.relative.startswith("sweeps/")
        plan = _read(Plan, folder.plan_file, unread)
        verdict.finished = _is_committed(folder)
        manifests: dict[Path, Manifest] = {}
        for tracked in _manifests(folder.path):
            yield from _compare_copies(tracked)
            file = committed(tracked) if committed(tracked).exists() else tracked
            if manifest := _read(Lineage if is_run else Manifest, file, unread):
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
        verdict.upstream |= {path.parent for path in above}
        yield from self.checksums.compare(
            {committed(path): sha for path, sha in above.items()},
            f"{verdict.folder.relative} was made from it",
        )
        yield from self._sources({i.path: i.sha256 for i in manifest.inputs if i.kind == "file"})
        if plan:
            planned = (plan.stage, plan.name, plan.key, plan.settings, plan.code.frozen)
            made = (manifest.stage, manifest.name, manifest.key, manifest.settings, code.name)
            upstream = {verdict.folder.results / plan.upstream} if plan.upstream else set()
            if planned != made or (above and upstream != {path.parent for path in above}):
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
            yield from self._sources(sources.read_checksums(folder))
        except FileNotFoundError:
            yield Finding("lost", code / INDEX, "frozen code")
        except (FirnlineError, OSError, ValueError, KeyError) as error:
            yield Finding("unreadable", folder.path, str(error))
        if plan.upstream:
            verdict.upstream.add(above := folder.results / plan.upstream)
            if not _is_key(above):
                yield Finding("lost", above, f"{folder.relative} is made from it")

    def _code(self, code: Path, files: dict[str, str]) -> Iterator[Finding]:
        if not code.is_dir():
            yield Finding("lost", code, "frozen code")
            return
        yield from self.checksums.compare({code / n: s for n, s in files.items()}, "frozen code")
        # Opening windows in a notebook imports a frozen transform, and Python caches that.
        added = added_files(code, {*files, INDEX}, "frozen code")
        yield from (finding for finding in added if finding.path.parent.name != "__pycache__")
        try:
            if read_json(code / INDEX)["files"] != files:
                yield Finding("changed", code / INDEX, "frozen code")
        except FileNotFoundError:
            yield Finding("lost", code / INDEX, "frozen code")
        except (OSError, ValueError, KeyError, TypeError):
            yield Finding("changed", code / INDEX, "frozen code")

    def _sources(self, recorded: dict[str, str]) -> Iterator[Finding]:
        if self._campaign is None:
            return
        located = {}
        for name, sha256 in recorded.items():
            try:
                located[sources.locate(name, self._campaign)] = sha256
            except FirnlineError as error:
                yield Finding("lost", Path(name), str(error))
        yield from self.checksums.compare(located, "source file")

    def _run(self, verdict: Verdict, manifests: dict[Path, Manifest]) -> Iterator[Finding]:
        run = verdict.folder.path
        files = sorted([*run.glob("ledger/*.json"), *run.glob("evaluations/*.json")])
        records = {file: e for file in files if (e := _read(Entry, file, verdict.findings))}
        code = {n for m in manifests.values() for n in m.code.files}
        code = {n.removeprefix(f"{USER_FOLDER}/") for n in code if n.startswith(f"{USER_FOLDER}/")}
        for file, entry in records.items():
            if entry.path and pruned_mark(run / entry.path).exists():
                verdict.pruned += 1
            elif entry.path:
                found = list(self._call(run, file, entry, code if manifests else None))
                # A running job may have pruned it while it was being read.
                yield from () if found and pruned_mark(run / entry.path).exists() else found
        for file, lineage in manifests.items():
            assert isinstance(lineage, Lineage)
            recorded = {run / name: sha256 for name, sha256 in lineage.outputs.items()}
            if any(self.checksums.compare(recorded)) or not recorded.keys() <= records.keys():
                continue  # The fault lies with the ledger, and has been told.
            if fault := _contradiction(lineage, {path: records[path] for path in recorded}):
                yield Finding("changed", file, f"the ledger contradicts its {fault}")

    def _call(
        self, run: Path, file: Path, entry: Entry, code: set[str] | None
    ) -> Iterator[Finding]:
        if tree_sha256(entry.files) != entry.sha256:
            yield Finding("changed", file, "its checksums contradict each other")
        what = (
            f"{'evaluation of' if file.parent.name == 'evaluations' else 'checkpoint'} {entry.id}"
        )
        folders = {entry.path: entry.files, entry.work_dir: entry.work_files}
        for name, files in folders.items():
            if not name:
                continue
            if files and not (run / name).is_dir():
                yield Finding("lost", run / name, what)
                continue
            yield from self.checksums.compare({run / name / n: s for n, s in files.items()}, what)
            if name != entry.work_dir:
                yield from added_files(run / name, files, what)
            elif code is not None:  # A working folder also holds a copy of the user's code.
                yield from added_files(run / name, {*files, *code}, what)


def _read(model: type[R], file: Path, findings: list[Finding]) -> R | None:
    try:
        return model.read(file)
    except FileNotFoundError:
        findings.append(Finding("lost", file))
    except (FirnlineError, OSError) as error:
        findings.append(Finding("unreadable", file, str(error).removeprefix(f"{file} ")))
    return None


def _is_committed(folder: KeyFolder) -> bool:
    return any(
        each == folder.tracked() or each.name.startswith("lineage")
        for each in _manifests(folder.path)
    )


def _inside(folder: Path, relative: str) -> Path:
    return Path(os.path.normpath(folder / relative))


def _whole_folders(manifest: Manifest) -> set[str]:
    """Those in which the manifest lists every file. A ledger may since have grown."""
    depth = {"datasets": 1, "windows": 2}.get(manifest.stage)
    parts = (name.split("/") for name in manifest.outputs) if depth else ()
    return {"/".join(each[:depth]) for each in parts if len(each) > (depth or 0)}


def _compare_copies(tracked: Path) -> Iterator[Finding]:
    record = committed(tracked)
    for file, other in (record, tracked), (tracked, record):
        if not file.exists():
            yield Finding("lost", file, f"copy {other.name} to bring it back")
            return
    if not _is_same(tracked, record):
        yield Finding("changed", tracked, f"it differs from {record.name}")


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
    elif finished:
        yield Finding("lost", link, "it is a link to the lineage last asked for")


def _contradiction(lineage: Lineage, recorded: dict[Path, Entry]) -> str | None:
    """The first field that does not follow from the records."""
    trained = [entry for file, entry in recorded.items() if file.parent.name == "ledger"]
    tested = [entry for file, entry in recorded.items() if file.parent.name != "ledger"]
    by_id = {entry.id: entry.checkpoint() for entry in trained}
    if lineage.checkpoints != list(by_id.values()):
        return "checkpoints"
    try:
        settings = lineage.settings
        winner = family.winner(by_id.values(), settings.get("metric"), settings.get("mode"))
        exploits, line = family.exploits(by_id), family.ancestry(winner, by_id)
    except (KeyError, ValueError):
        return "checkpoints"
    best, test = lineage.best, tested[0] if tested else None
    expected = {
        "exploits": (lineage.exploits, exploits),
        "generations": (lineage.generations, max(c.generation for c in by_id.values())),
        "winner": (best.checkpoint_id, winner.id),
        "schedule": (best.schedule, [checkpoint.params for checkpoint in line]),
        "variants": (best.variants, [checkpoint.variant for checkpoint in line]),
        "test scores": (
            (best.test, lineage.evaluation),
            (test and test.metrics, test and test.path),
        ),
    }
    return next((name for name, (said, true) in expected.items() if said != true), None)
