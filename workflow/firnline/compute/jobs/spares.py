"""Mending the records of a key that were cut short, as by a full disk or an interrupted copy.

Each has a second copy. A manifest has Snakemake's, a ledger's record has one beside the call's log,
and the others share `spare.json`. A record without an intact copy is set aside if it can be made
again.
"""

import os
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from firnline.compute.batch.submission import Submission
from firnline.core.files import is_whole_json, json_bytes, read_json, replace_file
from firnline.core.records.layout import SPARE_RECORD, KeyFolder, committed
from firnline.core.records.models import Attempt, Record

_SPARE = "spare.json"
_IRREPLACEABLE = (
    "plan.json",
    "request.json",
    "sources.json",
    "dependencies.json",
    "taken-over.json",
)
_MANIFEST = re.compile(r"(committed\.)?(manifest|scan|block-\d+|lineage-g\d+)\.json")


def keep_spares(folder: KeyFolder) -> None:
    """Copy the records that have no other copy. It is for whoever has just written some."""
    before, texts = _spare_texts(folder), {}
    for file in _without_own_copy(folder):
        name = str(file.relative_to(folder.path))
        if text := file.read_text() if is_whole_json(file) else before.get(name):
            texts[name] = text
    if texts != before:
        replace_file(folder.path / _SPARE, json_bytes(texts), durable=False)


def mend(folder: KeyFolder, *, every_record: bool = False) -> Iterator[str]:
    """Says what it did.

    To be quick with thousands of runs, it passes over records that are older than `spare.json`,
    unless `every_record` is set. Manifests are always read.
    """
    spare = folder.path / _SPARE
    since = spare.stat().st_mtime_ns if spare.exists() and not every_record else 0
    records = [*_without_own_copy(folder), *_records_in(folder.path / "ledger")]
    records += [file for job in folder.jobs() for file in _records_in(job.path)]
    manifests = [file for file in _records_in(folder.path) if _MANIFEST.fullmatch(file.name)]
    for file in (*manifests, *(file for file in records if file.stat().st_mtime_ns >= since)):
        if not is_whole_json(file) and file.exists() and (done := _mend(folder, file)):
            yield f"{file} was damaged, and {done}"


def restore_from_spare(folder: KeyFolder, file: Path) -> bool:
    """False if it has no intact copy."""
    if text := _spare_texts(folder).get(str(file.relative_to(folder.path))):
        replace_file(file, text.encode())
        return True
    for copy in filter(is_whole_json, _copies(folder, file)):
        replace_file(file, copy.read_bytes())
        return True
    return False


def _copies(folder: KeyFolder, file: Path) -> list[Path]:
    if file.parent.name == "ledger":
        trial, _, generation = file.stem.partition("-")
        return list(folder.path.glob(f"trials/{trial}/{generation}-a*{SPARE_RECORD}"))
    if file.name.startswith("committed."):
        return [file.with_name(file.name.removeprefix("committed."))]
    return [committed(file)]


def _mend(folder: KeyFolder, file: Path) -> str | None:
    if restore_from_spare(folder, file):
        return "is back from its spare"
    if file.name in _IRREPLACEABLE:
        return None
    if stand_in := _stand_in(folder, file):
        replace_file(file, stand_in.to_bytes())
        return "now says that the ending is unknown"
    for each in filter(Path.exists, [file, *_copies(folder, file)]):
        each.rename(each.with_name(f"{each.name}.damaged"))
    return "has no intact copy. It is set aside, and made again when it is needed"


def _stand_in(folder: KeyFolder, file: Path) -> Record | None:
    """Attempts and submissions are numbered, so none may go missing."""
    kind, _, number = file.stem.partition("-")
    time = datetime.fromtimestamp(file.stat().st_mtime, UTC).isoformat(timespec="microseconds")
    if kind == "attempt":
        log = str(file.with_suffix(".log").relative_to(folder.path))
        return Attempt(part=file.parent.name, hosts=[], start=time, log=log)
    if kind == "submission":  # Should its job still run, the next one waits for the key's guard.
        return Submission(
            number=int(number), name="unknown", submitted=time, arguments=[], ending="interrupted"
        )
    return None


def _without_own_copy(folder: KeyFolder) -> list[Path]:
    files = [folder.path / name for name in (*_IRREPLACEABLE, "checksums.json")]
    files += _records_in(folder.path / "decisions") + _records_in(folder.path / "evaluations")
    return [file for file in files if file.exists()]


def _spare_texts(folder: KeyFolder) -> dict[str, str]:
    try:
        return dict(read_json(folder.path / _SPARE))
    except (FileNotFoundError, ValueError):
        return {}


def _records_in(path: Path) -> list[Path]:
    """Without the files that tell a program of its trial, which are named after its attempt."""
    names = sorted(os.listdir(path)) if path.is_dir() else []
    return [path / name for name in names if re.fullmatch(r"(?!\.|.*-a\d+\.).*\.json", name)]
