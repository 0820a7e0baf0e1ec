"""What one call used from outside its key, worked out from its watch's events as it ends."""

import glob
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from firnline.code.dependencies.fingerprints import list_files
from firnline.code.dependencies.mentions import words_in
from firnline.code.dependencies.shared_outputs import conflicts, keep_for_checkpoint
from firnline.code.watching.outputs import checksum
from firnline.code.watching.patterns import may_match, suffix_of
from firnline.code.watching.places import SETTINGS, is_within

Event = dict[str, Any]

# Frozen code is copied and exported, and a `.env` file often holds passwords.
_CODE = (*(suffix for suffix in SETTINGS if suffix != ".env"), ".py", ".sh")


@dataclass(frozen=True)
class Read:
    """A file, as it was when it was first opened."""

    size: int
    stamp: int
    may_write: bool
    """Whether a change since then may be the call's own doing."""


@dataclass(frozen=True)
class Usage:
    start: float = 0.0
    """Files that are newer were made by the call."""
    files: dict[str, Read] = field(default_factory=dict)
    patterns: list[str] = field(default_factory=list)
    """All their matches count as read."""
    written: dict[str, float] = field(default_factory=dict)
    """Each with its modification time until then."""
    touched: frozenset[str] = frozenset()
    """Those of them that are known to have kept their content."""
    absent: list[str] = field(default_factory=list)
    variables: list[str] = field(default_factory=list)
    missing: dict[str, str] = field(default_factory=dict)
    missed_by_libraries: dict[str, str] = field(default_factory=dict)
    """Libraries look for many files of their own, so these only help to explain a failure."""
    shared: dict[str, str] = field(default_factory=dict)


def usage_of(events: list[Event], orders: dict[str, Any]) -> Usage:
    def of(kind: str) -> list[Event]:
        return [event for event in events if event["kind"] == kind]

    written = {event["path"]: event["modified"] for event in reversed(of("written"))}
    hashed = {event["path"]: event["checksum"] for event in of("written") if "checksum" in event}
    writable = set(written) | {event["path"] for event in of("file") if event["may_write"]}
    # A command names its log as it does its data, and may find nothing to add to it.
    logs = {event["path"] for event in of("appended")}
    files = {
        event["path"]: Read(event["size"], event["stamp"], event["path"] in writable)
        for event in reversed(of("file"))
        if not (event["may_write"] and event["path"] in logs)
        and not (event["path"] in written and _has_pending_writes(event["path"], orders["start"]))
    }
    searches = {event["pattern"] for event in of("searched")}
    folders = {event["folder"] for event in of("listed")}
    patterns = {event["pattern"] for event in of("files")}
    shared = dict(conflicts(orders["outputs"], orders["writer"], written))
    if written and orders["writable"]:
        checkpoint = Path(orders["writable"][0])
        keep_for_checkpoint(orders["outputs"], orders["writer"], written, checkpoint)
    wanted = [event for event in of("missing") if _is_wanted(event, orders)]
    others = [e for e in of("missing") if e not in wanted and os.path.isfile(e["path"])]
    return Usage(
        start=orders["start"],
        files=files,
        patterns=sorted(patterns.union(_read_whole(searches, folders, set(files)))),
        written=written,
        touched=frozenset(path for path, then in hashed.items() if checksum(path) == then),
        absent=sorted({event["path"] for event in of("absent")} - set(written)),
        variables=sorted({event["name"] for event in of("variable")}),
        missing=dict(_missing(wanted, orders, [*files, *patterns])),
        missed_by_libraries=dict(_missing(others, orders, [*files, *patterns])),
        shared=shared,
    )


def _has_pending_writes(database: str, start: float) -> bool:
    """DuckDB and SQLite keep writes in a file beside a database for as long as that is open."""
    journals = (list_files(database + suffix, is_pattern=False) for suffix in (".wal", "-wal"))
    return any(journal.size and journal.changed >= start for journal in journals)


def _read_whole(searches: set[str], folders: set[str], read: set[str]) -> Iterator[str]:
    """The searches whose every match was read. A new match would then be read too."""
    # A search lists folders itself, and says more exactly what it wants from them.
    unexplained = (
        path
        for path in read
        if os.path.dirname(path) in folders
        and not any(may_match(path, search) for search in searches)
    )
    listings = {f"{glob.escape(os.path.dirname(path))}/*{suffix_of(path)}" for path in unexplained}
    for pattern in searches | listings if read else ():
        matches = filter(os.path.isfile, glob.iglob(pattern, recursive=True))
        if next(matches, None) in read and all(match in read for match in matches):
            yield pattern


def _is_wanted(missed: Event, orders: dict[str, Any]) -> bool:
    """Whether the user's code looked for the file, or names it."""
    words = words_in(orders["frozen"], orders["settings"])
    return missed["is_users"] or os.path.basename(missed["path"]) in words


def _missing(
    events: list[Event], orders: dict[str, Any], read: list[str]
) -> Iterator[tuple[str, str]]:
    for event in events:
        live, sought = event["path"], event["sought"]
        is_found_later = any(is_within(path, live) for path in read)
        if not is_found_later and not _is_made_anew(sought, live):
            is_code = live.endswith(_CODE) or is_within(sought, glob.escape(orders["frozen"]))
            is_search = "*" in sought and os.path.dirname(live) != orders["campaign"]
            path = Path(os.path.dirname(live) if is_search else live)
            inside = path.is_relative_to(orders["campaign"])
            name = path.relative_to(orders["campaign"]) if inside else path
            yield str(name), "code" if is_code else "inputs"


def _is_made_anew(sought: str, live: str) -> bool:
    """As an output is, which a run by hand has left in the campaign folder.

    Settings that come out otherwise are no such case: the call has then used its defaults.
    """
    made = next(glob.iglob(sought, recursive=True), None)
    if made and live.endswith(SETTINGS) and not live.endswith(".json") and os.path.isfile(made):
        return Path(made).read_bytes() == Path(live).read_bytes()
    return made is not None
