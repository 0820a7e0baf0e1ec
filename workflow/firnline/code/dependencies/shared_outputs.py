"""The claims on paths that calls write, from outside. watching/outputs.py describes them."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from firnline.code.watching.outputs import checksum, claims_folder, claims_on
from firnline.core.locking import guard
from firnline.core.records.layout import KeyFolder

OUTPUTS = "outputs"
_LARGEST_POINTER = 4096


def writer_name(folder: KeyFolder, trial: str = "") -> str:
    return f"{folder.relative.replace('/', ',')}@{trial}"


def _run_of(claim: str | Path) -> str:
    return os.path.basename(claim).rpartition("@")[0].replace(",", "/")


def writers_of(results: Path, path: str) -> set[str]:
    """The results whose jobs have written it, relative to results/."""
    return set(map(_run_of, claims_on(str(results / OUTPUTS), path)))


def conflicts(outputs: str, writer: str, written: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each path that has held something else than it does now, with another of its writers."""
    for path in sorted(written):
        claims = {Path(claim): _replaced(claim) for claim in claims_on(outputs, path)}
        own = next((claim for claim in claims if claim.name == writer), None)
        if own is None:
            continue
        replaced = set(claims.values()) - {""}
        other = next((claim for claim in claims if claim != own), None)
        if other and replaced and replaced != {checksum(path)}:
            yield path, f"{_run_of(other)} {other.name.rpartition('@')[2]}".strip()
        elif not os.path.exists(path):
            _withdraw(own)


def keep_for_checkpoint(outputs: str, writer: str, written: Iterable[str], folder: Path) -> None:
    """A checkpoint that is only a path needs that file as it is, so its own trial must spare it."""
    files = [file for file in islice(folder.rglob("*"), 10) if file.is_file()]
    if sum(file.stat().st_size for file in files) > _LARGEST_POINTER:
        return
    content = b"".join(file.read_bytes() for file in files)
    for path in (path for path in written if os.fsencode(path) in content):
        with suppress(FileNotFoundError):
            claim = f"{claims_folder(outputs, path)}/{writer}"
            os.rename(claim, f"{claim}-{folder.name}")


def _replaced(claim: str) -> str:
    with suppress(FileNotFoundError):  # Withdrawn just now.
        return Path(claim).read_text()[:64]  # Each of a program's ranks may have written it.
    return ""


def withdraw_claims(results: Path, wanted: set[str]) -> None:
    """A new key may write over the files of one that is neither asked for nor at work."""
    for claim in results.glob(f"{OUTPUTS}/*/*"):
        run = _run_of(claim)
        if run not in wanted and not guard.holder(KeyFolder(results / run).job().guard):
            _withdraw(claim)


def _withdraw(claim: Path) -> None:
    with suppress(OSError):
        claim.unlink()
        claim.parent.rmdir()
