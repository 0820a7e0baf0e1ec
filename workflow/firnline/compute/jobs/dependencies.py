"""Recording what a job's calls used from outside its key, and stopping it if that changes."""

import time
from collections.abc import Iterable, Iterator

from firnline.code.dependencies.fingerprints import Hasher, list_files
from firnline.code.dependencies.record import (
    RECORD,
    Comparison,
    Dependencies,
    ReadFiles,
    changed_file,
)
from firnline.code.dependencies.shared_outputs import writers_of
from firnline.code.dependencies.usage import Usage
from firnline.code.watching.patterns import Patterns, may_match
from firnline.compute.jobs.job import Job
from firnline.core.checks.check import Refusal
from firnline.core.files import replace_file

# What is read for one call, to tell later whether a file was only touched.
_MOST_BYTES = 1 << 30
_MOST_FILES = 10_000
# Up to this many files are listed beside a pattern that has them, so that a refusal names one.
_MOST_NAMED = 100
# The pause between two looks at a pattern of more than `_MOST_FILES`, for each of its files.
_PAUSE_SECONDS = 0.0005


class Recorder:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._record = Dependencies.of(job.folder)
        self._hasher = Hasher(job.folder.results, may_write=True)
        self._compared = time.monotonic()

    def check(self) -> None:
        """As a job starts."""
        self._check_large()
        small = [each for each in self._record.files if not _is_large(each)]
        self._refuse(self._record.model_copy(update={"files": small}))

    def finish(self) -> None:
        """Before a job's manifest is written."""
        if self._record.is_unchecked:
            self._check_large()
        self.check_calls()

    def add(self, usage: Usage) -> None:
        """Before a call's work is kept. Work that may have read a changed file is refused."""
        self._store(self.with_call(usage))

    def with_call(self, usage: Usage) -> Dependencies:
        """The record as it would be with that call's work."""
        self._record = Dependencies.of(self._job.folder)  # A killed attempt may have been added.
        count = sum(each.count for each in self._record.files if _is_large(each))
        is_put_off = time.monotonic() < self._compared + count * _PAUSE_SECONDS
        if not is_put_off:
            self._check_large()
        old = self._record
        kept = list(_without_outputs(old.files, usage))
        self._refuse(Dependencies(files=[each for each in kept if not _is_large(each)]))
        listed = self._job.plan.settings.get("environment", {})
        variables = {
            name: self._hasher.of_value(name, self._job.variables.get(name))
            for name in usage.variables
            if name not in listed
        }
        return Dependencies(
            files=self._merged(kept, usage),
            variables=variables | old.variables,
            missing=old.missing | usage.missing,
            shared=old.shared | usage.shared,
            is_unchecked=is_put_off,
        )

    def adopt(self, earlier: Dependencies) -> None:
        """What `with_call` gave for work that is kept only now."""
        self._refuse(Dependencies(files=earlier.files, variables=earlier.variables))
        own = self._record
        merged = {
            "files": list({each.path: each for each in (*earlier.files, *own.files)}.values()),
            "variables": earlier.variables | own.variables,
            "missing": earlier.missing | own.missing,
            "shared": earlier.shared | own.shared,
        }
        self._store(own.model_copy(update=merged))

    def _store(self, record: Dependencies) -> None:
        if record != self._record:
            replace_file(self._job.folder.path / RECORD, record.to_bytes())
        self._record = record

    def _check_large(self) -> None:
        record = self._record
        for large in filter(_is_large, record.files):
            try:
                self._refuse(Dependencies(files=[large]))
            except Refusal:
                if record.is_unchecked:
                    # Kept calls may have read the change, so undoing it must not lift the refusal.
                    spoilt = large.model_copy(update={"shape": ""})
                    files = [spoilt if each is large else each for each in record.files]
                    self._store(record.model_copy(update={"files": files}))
                raise
        self._store(record.model_copy(update={"is_unchecked": False}))
        self._compared = time.monotonic()

    def check_calls(self) -> None:
        """After a call's work is kept, so that `accept` goes on from it."""
        self._refuse(Dependencies(missing=self._record.missing, shared=self._record.shared))

    def _refuse(self, record: Dependencies) -> None:
        comparison = Comparison(self._job.folder.results, self._job.campaign, self._job.variables)
        for finding in comparison.findings(record):
            self._job.checks.refuse(*finding)

    def _merged(self, kept: list[ReadFiles], usage: Usage) -> list[ReadFiles]:
        known = {each.path: each for each in kept}
        patterns = Patterns()
        patterns.found.update(usage.patterns, (each.path for each in kept if each.is_pattern))
        single = [each.path for each in kept if not each.is_pattern] + list(self._unchanged(usage))
        for path in dict.fromkeys(single):
            if not patterns.covers(path):
                patterns.add(path)
        whole = {each.path for each in kept if each.before is None}
        for each in self._measured(sorted(patterns.broadest() - whole), True, usage):
            if each.before is None or each.path not in known:
                known[each.path] = each
        # A pattern is left out if the call made all its files.
        patterns.found = {each.path for each in known.values() if each.is_pattern}
        rest = {*single, *usage.absent}
        if len(rest) > _MOST_NAMED:
            rest = {path for path in rest if not patterns.covers(path)}
        new = self._measured(sorted(rest - known.keys()), False, usage)
        known |= {each.path: each for each in new}
        return [known[path] for path in (*sorted(rest), *sorted(patterns.found)) if path in known]

    def _unchanged(self, usage: Usage) -> Iterator[str]:
        """Of the files that the call read. It refuses one that others changed meanwhile."""
        folder = self._job.folder
        for path, then in usage.files.items():
            now, writers = list_files(path, is_pattern=False), writers_of(folder.results, path)
            if not now.count or folder.relative in writers:
                continue
            if (now.size, now.stamp) == (then.size, then.stamp) or path in usage.touched:
                yield path
            elif not (then.may_write or writers):
                how = "changed during the call"
                self._job.checks.refuse(*changed_file(path, self._job.campaign, how))

    def _measured(self, paths: Iterable[str], is_pattern: bool, usage: Usage) -> list[ReadFiles]:
        start = usage.start
        listings = {path: list_files(path, is_pattern) for path in paths}
        first_writes = {each.path: each.before for each in self._record.files}
        measured, size, count = [], 0, 0
        for path, now in sorted(listings.items(), key=lambda item: item[1].size):
            before = None
            if is_pattern and now.changed >= start:
                # Earlier calls may have written among them too.
                planned = self._job.folder.plan_file.stat().st_mtime
                before = min(start, first_writes.get(path) or planned)
                now = list_files(path, is_pattern, before)
            fits = size + now.size <= _MOST_BYTES and count + now.count <= _MOST_FILES
            is_made = now.changed >= start and not (fits and path in usage.touched)
            if is_made or (is_pattern and not now.count):
                continue
            size, count = size + now.size, count + now.count
            measured.append(
                ReadFiles(
                    path=path,
                    is_pattern=is_pattern,
                    before=before,
                    count=now.count,
                    shape=now.shape,
                    stamp=now.stamp,
                    content=self._hasher.of_content(now) if fits and now.count else None,
                )
            )
        return measured


def _is_large(files: ReadFiles) -> bool:
    return files.count > _MOST_FILES


def _without_outputs(files: list[ReadFiles], usage: Usage) -> Iterator[ReadFiles]:
    """What the run has since written itself is its output."""
    written = [path for path in usage.written if list_files(path, False).changed >= usage.start]
    for then in files:
        if not then.is_pattern:
            if then.path not in written or then.path in usage.touched:
                yield then
        elif times := [usage.written[path] for path in written if _matches(path, then.path)]:
            before = then.before or usage.start
            if min(times) >= before:  # None of them was among the pattern's recorded files.
                yield then.model_copy(update={"before": before})
        else:
            yield then


def _matches(path: str, pattern: str) -> bool:
    is_as_deep = "**/" in pattern or path.count("/") == pattern.count("/")
    return is_as_deep and may_match(path, pattern)
