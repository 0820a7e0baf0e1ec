"""Turning what `metrics_from:` matches into curves while the program runs.

The call's score never comes from here. It is read once the program has ended.
"""

import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from firnline.train.calls.call import Call
from firnline.train.calls.curve_writer import CurveWriter
from firnline.train.calls.first_use import own_reading
from firnline.train.calls.log_formats import Logged, reader_for
from firnline.train.calls.logged import files_in_source, metric_files, stamp_of
from firnline.train.calls.printed import (
    LONGEST_MATCH,
    every_number,
    parse_number,
    plain_text,
)
from firnline.train.calls.repeating import repeating
from firnline.train.calls.weights import natural_order
from firnline.train.settings.commands import MetricFile

MOST_BEHIND = 64 << 20
"""Bytes of output. If a program prints more between two looks, the older part is passed over."""
_KEPT_TEXT = 4096
"""For a pattern of several lines, some of which were printed before the last look."""


@contextmanager
def following(call: Call, sources: Mapping[str, str | MetricFile]) -> Iterator[None]:
    if not (sources and call.trial.curve_file):
        yield
        return
    writer = CurveWriter(call.trial.curve_file)
    patterns = {name: each for name, each in sources.items() if isinstance(each, str)}
    followers: list[OutputFollower | FileFollower] = [OutputFollower(call.log, patterns)]
    for name, source in sources.items():
        if isinstance(source, MetricFile):
            followers.append(FileFollower(call, name, source))

    def look(is_last: bool) -> None:
        for follower in followers:
            with suppress(OSError):  # The program has just moved a file.
                for name, step, text in follower.news(is_last):
                    with suppress(ValueError):
                        writer.log(step, {name: parse_number(text)}, warns=False)
        writer.flush()

    with repeating(look):
        yield


News = Iterator[tuple[str, object, str]]
"""Each point's metric, its step if it has one, and its value as the program wrote it."""


class OutputFollower:
    def __init__(self, log: Path, patterns: Mapping[str, str]) -> None:
        self._log = log
        self._patterns = patterns
        self._offset = 0
        self._text = ""
        self._searched = dict.fromkeys(patterns, 0)
        """Where in that text each pattern's last match ends."""

    def news(self, is_last: bool) -> News:
        for lines in self._new_lines(is_last) if self._patterns else ():
            dropped = max(len(self._text) - _KEPT_TEXT, 0)
            self._text = self._text[dropped:] + plain_text(lines)
            for name, pattern in self._patterns.items():
                # What is kept may start within a line, where no match is to be trusted.
                start = self._text.find("\n") + 1 if dropped else 0
                self._searched[name] = max(self._searched[name] - dropped, start)
                for match in every_number(pattern, self._text, self._searched[name]):
                    self._searched[name] = match.end()
                    yield name, None, match[1]

    def _new_lines(self, is_last: bool) -> Iterator[bytes]:
        """Whole lines only, since the end of a number may be yet to come."""
        with self._log.open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            if size - self._offset > MOST_BEHIND:
                file.seek(size - MOST_BEHIND)
                file.readline(LONGEST_MATCH)
                self._offset = file.tell()
            while self._offset < size:
                file.seek(self._offset)
                piece = file.read(LONGEST_MATCH)
                is_end = len(piece) < LONGEST_MATCH
                whole = max(piece.rfind(b"\n"), piece.rfind(b"\r", 0, -1)) + 1
                if (is_end and is_last) or not (is_end or whole):
                    whole = len(piece)
                if not whole:
                    return
                self._offset += whole
                yield piece[:whole]


@dataclass(frozen=True)
class _History:
    """The first so many values of a name in a file."""

    length: int
    checksum: bytes


class FileFollower:
    """Programs append to a log, write it anew, or copy it into each checkpoint.

    So what is new in a file is what follows the longest history that was seen before, in any file.
    """

    def __init__(self, call: Call, metric: str, source: MetricFile) -> None:
        self._call = call
        self._metric = metric
        self._pattern = source.file
        self._name = source.name or metric
        files = metric_files(call, self._pattern)
        self._stamps = {file: stamp_of(file) for file in files}
        self._histories = {file: self._history(file) for file in files}
        self._shrunk: set[Path] = set()

    def news(self, is_last: bool) -> News:
        stamps = {file: stamp_of(file) for file in metric_files(self._call, self._pattern)}
        written = [file for file in stamps if stamps[file] != self._stamps.get(file)]
        for file in files_in_source(self._call, {file.name for file in written}):
            if file not in self._histories:
                self._histories[file] = self._history(file)
        for file in sorted(written, key=lambda f: (stamps[f][1], natural_order(str(f)))):
            known = set(self._histories.values())
            seen, before_last, whole = 0, _History(0, b""), _History(0, b"")
            for history in self._prefixes(file):
                before_last, whole = whole, history
                seen = history.length if history in known else seen
            has_shrunk = whole.length < self._histories.get(file, whole).length
            if has_shrunk and not is_last and file not in self._shrunk:
                self._shrunk.add(file)  # It may be half way through being written anew.
                continue
            self._shrunk.discard(file)
            if is_last or (_ends_whole(file) and stamp_of(file) == stamps[file]):
                self._stamps[file] = stamps[file]
            else:
                whole = before_last
            if whole.length > seen:
                self._histories[file] = whole
                for logged in islice(self._values(file), seen, whole.length):
                    yield self._metric, logged.step, str(logged.value)

    def _history(self, file: Path) -> _History:
        """Of a file that was there before the program, which may be part of its source."""
        with own_reading([file]):
            return max(self._prefixes(file), key=lambda each: each.length, default=_History(0, b""))

    def _prefixes(self, file: Path) -> Iterator[_History]:
        checksum = hashlib.sha256()
        for length, logged in enumerate(self._values(file), 1):
            checksum.update(ascii((logged.value, logged.record)).encode())
            yield _History(length, checksum.digest())

    def _values(self, file: Path) -> Iterator[Logged]:
        if reader := reader_for(file):
            with suppress(ValueError, OSError):  # It is being written, or was moved just now.
                yield from (each for each in reader(file, self._name) if each.value is not None)


def _ends_whole(file: Path) -> bool:
    """A row that is cut off still reads as a row. JSON and events do not."""
    if "json" in file.suffix.lower() or "tfevents" in file.name:
        return True
    with file.open("rb") as content:
        content.seek(max(content.seek(0, os.SEEK_END) - 1, 0))
        return content.read(1) in (b"\n", b"\r")
