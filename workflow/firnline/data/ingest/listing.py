"""Which files a dataset names. This runs at every launch, so it only lists and stats."""

import fnmatch
import functools
import os
import re
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

from firnline.core.errors import FirnlineError, suggest
from firnline.core.records.sources import PACKAGE, SourceFile, locate, measure, portable
from firnline.data.ingest.settings import DATE, MEMBER, STATION, DatasetConfig

_BYTES_PER_JOB = 32 * 2**30
_FILES_PER_JOB = 25_000
_MOST_JOBS = 64
_ZARR_FILES = ("zarr.json", ".zgroup", ".zmetadata")
_DIGITS = re.compile(r"[0-9]+")
_TOKEN = re.compile(r"\{(?:member|station|date)\}|\*+|\?|\[!?\]?[^\]]*\]|.", re.DOTALL)
_DATE = (
    r"(?<!\d)\d{4}(?:[-_.]?(?:0[1-9]|1[0-2])(?:[-_.]?(?:0[1-9]|[12]\d|3[01])"
    r"(?:[-_.T]?(?:[01]\d|2[0-4])(?:[-_:]?[0-5]\d){0,2})?)?|[-_.]?[0-3]\d\d)?(?!\d)"
)


def natural(name: str) -> str:
    """A sort key that puts r2 before r10."""
    return f"{_DIGITS.sub(lambda digits: digits[0].zfill(20), name)}\0{name}"


def is_zarr(path: str | Path) -> bool:
    return any(os.path.exists(f"{path}/{mark}") for mark in _ZARR_FILES)


def list_sources(
    config: DatasetConfig, campaign: Path, results: Path | None = None
) -> list[SourceFile]:
    """The files of each pattern in turn, in natural order. `overlap: first` refers to it."""
    found: dict[str, SourceFile] = {}
    problems, left_out = [], set()
    for pattern in (*config.files, *config.static_files):
        try:
            matches = list(match(pattern, campaign, results))
            if not matches:
                problems.append(_nothing(pattern, campaign))
            for name, member in matches:
                if member is not None and not _wanted(member, config.members):
                    left_out.add(member)
                elif name not in found and (size := _measure(name, campaign)):
                    found[name] = SourceFile(name, *size, member)
            if matches and not any(name in found or m in left_out for name, m in matches):
                problems.append(f"'{pattern}' matches only folders. Add /*.nc or the like.")
        except OSError as error:
            problems.append(
                f"'{pattern}': cannot read {error.filename}: {error.strerror}. Mend its link or "
                "its permissions, or narrow the pattern."
            )
    if config.members and all(MEMBER in pattern for pattern in config.files) and not problems:
        known = sorted(left_out | {s.member for s in found.values() if s.member}, key=natural)
        problems += [
            f"No file belongs to member '{name}'. {suggest(name, known)}"
            for name in config.members
            if not any(_wanted(member, [name]) for member in known)
        ]
    if problems:
        raise FirnlineError("\n".join(problems))
    return list(found.values())


def count_blocks(config: DatasetConfig, sources: Sequence[SourceFile]) -> int:
    """How many jobs write the store."""
    load = max(sum(s.size for s in sources) / _BYTES_PER_JOB, len(sources) / _FILES_PER_JOB)
    return config.jobs or min(_MOST_JOBS, int(load) + 1)


def _wanted(member: str, members: list[str] | None) -> bool:
    # A file that also has a member dimension holds members such as `r1/0`.
    return members is None or any(name.partition("/")[0] == member for name in members)


def _measure(name: str, campaign: Path) -> tuple[int, int] | None:
    """The size and stamp of a file or Zarr store, and None for anything else."""
    packaged = name.startswith(PACKAGE)
    path = locate(name, campaign) if packaged else name if name[0] == "/" else f"{campaign}/{name}"
    status = os.stat(path)
    if stat.S_ISREG(status.st_mode):
        return status.st_size, status.st_mtime_ns
    return measure(path) if is_zarr(path) else None


def _start(pattern: str, campaign: Path) -> tuple[str, str, list[str]]:
    """The folder where a pattern starts, that folder's part of a name, and the rest in pieces."""
    pattern = portable(pattern, campaign)
    if pattern.startswith(PACKAGE):
        package, _, rest = os.path.normpath(pattern).partition("/")
        return f"{locate(package, campaign)}/", f"{package}/", rest.split("/")
    if pattern.startswith("/"):
        return "/", "/", pattern.lstrip("/").split("/")
    return f"{campaign}/", "", pattern.split("/")


def match(
    pattern: str, campaign: Path, results: Path | None = None
) -> Iterator[tuple[str, str | None]]:
    """The name and member of all that a pattern matches."""
    folder, prefix, pieces = _start(pattern, campaign)
    inside = f"{campaign}/"
    real = os.path.realpath(results) if results else None
    for name, member in _walk(folder, pieces, None, frozenset(), real):
        yield (prefix + name).removeprefix(inside), member


def covers(pattern: str, name: str, campaign: Path) -> bool:
    """Whether a pattern matches a listed file, without listing anything again."""
    return captures(pattern, name, campaign) is not None


@functools.lru_cache(maxsize=16)  # Each file is asked about several times in a row.
def captures(pattern: str, name: str, campaign: Path) -> dict[str, str] | None:
    """The `station` and `date` in a listed file's name. None if the pattern does not match it."""

    def fits(pieces: list[str], parts: list[str]) -> list[tuple[str, str]] | None:
        if not pieces or not parts:
            return None if pieces or parts else []
        if pieces[0] == "**":
            here = fits(pieces[1:] or ["*"], parts)
            return fits(pieces, parts[1:]) if here is None else here
        hit = _expression(pieces[0], None).fullmatch(parts[0])
        rest = fits(pieces[1:], parts[1:]) if hit or pieces[0] == parts[0] else None
        return None if rest is None else [*(hit.groupdict().items() if hit else ()), *rest]

    pieces = portable(pattern, campaign).split("/")
    for whole in (name, f"{campaign}/{name}"):
        if (found := fits(pieces, whole.split("/"))) is not None:
            # A folder for each year holds files named by their day.
            dates = [text for key, text in found if key.startswith("date")]
            stations = {key: text for key, text in reversed(found) if key == "station"}
            return stations | ({"date": max(dates, key=len)} if dates else {})
    return None


def _is_plain(folder: str, piece: str) -> bool:
    if any(mark in piece for mark in (MEMBER, STATION, DATE, "*", "?")):
        return False
    return "[" not in piece or os.path.lexists(folder + piece)


def _walk(
    folder: str, pieces: list[str], member: str | None, above: frozenset[str], results: str | None
) -> Iterator[tuple[str, str | None]]:
    piece, rest = pieces[0], pieces[1:]
    found: list[tuple[str, str | None]]
    if piece == "**":
        if (real := os.path.realpath(folder)) in above:
            return
        if results and results in above and _is_result(real, results):
            return
        yield from _walk(folder, rest or ["*"], member, above, results)
        below = [e.name for e in _entries(folder) if e.is_dir() and not is_zarr(e.path)]
        found = [(name, member) for name in below if not name.startswith(".")]
        rest, above = pieces, above | {real}
    elif _is_plain(folder, piece):
        found = [(piece, member)] if _exists(folder + piece) else []
    else:
        fits = _expression(piece, member).fullmatch
        found = [
            (entry.name, hit.groupdict().get("member", member))
            for entry in _entries(folder)
            if (hit := fits(entry.name))
        ]
    found.sort(key=lambda pair: natural(pair[0]))
    if not rest:
        yield from found
        return
    for name, whose in found:
        for deeper, final in _walk(f"{folder}{name}/", rest, whose, above, results):
            yield f"{name}/{deeper}", final


def _is_result(folder: str, results: str) -> bool:
    """Whether Firnline made a folder. The user's own may lie beside these, on scratch."""
    parts = os.path.relpath(folder, results).split("/")
    keyed = len(parts) == 3 and parts[0] != ".." and os.path.exists(f"{folder}/plan.json")
    return keyed or parts == ["frozen"]


def _exists(path: str) -> bool:
    """Unlike os.path.exists and glob, this does not take a locked folder for an empty one."""
    try:
        os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except (FileNotFoundError, NotADirectoryError):
        return []


@functools.lru_cache(maxsize=256)
def _expression(piece: str, member: str | None) -> re.Pattern[str]:
    parts = [] if piece.startswith(".") else [r"(?!\.)"]
    again = None if member is None else re.escape(member)
    for at, token in enumerate(tokens := _TOKEN.findall(piece)):
        if token == MEMBER:
            # The shortest fit, so that `{member}_*.nc` ends the member at the first underscore.
            parts.append(again or "(?P<member>.+?)")
            again = again or "(?P=member)"
        elif token == STATION:
            parts.append("(?P=station)" if STATION in tokens[:at] else "(?P<station>.+?)")
        elif token == DATE:
            parts.append(f"(?P<date{at}>{_DATE})")
        elif token[0] == "*":
            parts.append(".*?" if DATE in tokens[at:] else ".*")  # The first date in the name.
        else:
            parts.append(fnmatch.translate(token).removesuffix(r"\Z").removesuffix(r"\z"))
    return re.compile("".join(parts), re.DOTALL)


def _nothing(pattern: str, campaign: Path) -> str:
    folder, _, pieces = _start(pattern, campaign)
    for piece in pieces[:-1]:
        if not _is_plain(folder, piece):
            break
        if not os.path.isdir(folder + piece):
            return f"'{pattern}' matches no file: there is no folder {folder}{piece}. Correct it."
        folder += f"{piece}/"
    names = sorted((entry.name for entry in _entries(folder)), key=natural)
    holds = ", ".join(names[:4]) + (", ..." if len(names) > 4 else "") or "nothing"
    return f"'{pattern}' matches no file. Correct it: {folder} holds {holds}."
