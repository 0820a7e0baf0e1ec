"""Writing a crate: whole and checked, or not at all."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from firnline.core.checksums import file_sha256
from firnline.core.errors import FirnlineError
from firnline.core.files import scratch_name, walk_files
from firnline.core.records.layout import MAIN, KeyFolder
from firnline.results.export.contents import METADATA, WEIGHTS, Contents, Item
from firnline.results.export.metadata import write_metadata
from firnline.results.export.pages import pages
from firnline.results.verify.consistency import contradiction
from firnline.train.lineage.defaults import default_params
from firnline.train.lineage.models import CallRecord
from firnline.train.lineage.origin import call_records
from firnline.train.lineage.run import Run


def export(run: Run, title: str, folder: Path, say: Callable[[str], None]) -> Contents:
    key = KeyFolder(run.folder)
    if folder.resolve().is_relative_to(key.results):
        raise FirnlineError(f"{folder} is inside the results folder. Name one outside it.")
    try:
        if (existed := folder.exists()) and (not folder.is_dir() or any(folder.iterdir())):
            raise FirnlineError(f"{folder} is in use. Name a new or empty folder.")
        weights = run.checkpoint_dir()
        contents = Contents.of(key.manifest(MAIN, run.lineage.generations))
        _require_sound(contents, run.folder)
        _add_links(contents, weights, run.folder, say)
        scratch = scratch_name(folder / "export")
        try:
            _fill(scratch, contents, title, default_params(key.results, key.plan()))
            for each in sorted(scratch.iterdir(), key=lambda each: each.name == METADATA):
                each.rename(folder / each.name)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
            if not existed:
                with suppress(OSError):  # It goes only if it is empty.
                    folder.rmdir()
    except FileNotFoundError as error:
        raise _damaged(f"{error.filename} is gone", run.folder) from None
    except OSError as error:
        raise FirnlineError(f"Cannot export to {folder}: {error}.") from None
    if not any(name.startswith(f"{WEIGHTS}/") for name in contents.items):
        say(f"warning: {run.best.id} saved no files, so {WEIGHTS}/ is empty.")
    return contents


def _require_sound(contents: Contents, run: Path) -> None:
    """No checksum vouches for the lineage itself, so it is compared with the whole ledger."""
    lineage = contents.ancestry[-1].run
    recorded = {run / name: CallRecord.read(run / name) for name in call_records(lineage)}
    if fault := contradiction(lineage, recorded):
        raise _damaged(f"the ledger contradicts the lineage's {fault}", run)


def _fill(folder: Path, contents: Contents, title: str, defaults: dict[str, Any]) -> None:
    (folder / WEIGHTS).mkdir(parents=True)
    checksums = {}
    for name, item in contents.items.items():
        (file := folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(item.source, file)
        file.chmod(file.stat().st_mode | item.source.stat().st_mode & 0o111)
        checksums[name] = file_sha256(file)
        if item.sha256 not in (None, checksums[name]):
            run = contents.items[contents.run.name].source.parent
            raise _damaged(f"{item.source} has changed since it was recorded", run)
    for name, content in pages(contents, title, defaults).items():
        (folder / name).write_bytes(content)
        checksums[name] = file_sha256(folder / name)
    write_metadata(folder, contents, title, checksums)


def _add_links(contents: Contents, weights: Path, run: Path, say: Callable[[str], None]) -> None:
    """A link such as `last.ckpt` becomes a file, since archives and other systems lose links."""
    winner = contents.ancestry[-1].record
    for link in sorted(path for path in weights.rglob("*") if path.is_symlink()):
        name = Path(WEIGHTS, link.relative_to(weights))
        if link.exists() and link.resolve().is_relative_to(run):
            for each in walk_files(link) if link.is_dir() else [""]:
                contents.items[str(name / each)] = Item(link / each, None)
        elif winner.path != winner.work_dir:  # A working folder has links to the code and inputs.
            say(f"warning: {name} is left out: it links to {link.readlink()}, outside the run.")


def _damaged(fault: str, run: Path) -> FirnlineError:
    return FirnlineError(f"Nothing was exported: {fault}. `firnline verify {run}` tells more.")
