"""Recording what a job's calls used from outside its key, and stopping it if that changes."""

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
from firnline.code.watching.patterns import Patterns
from firnline.compute.jobs.job import Job
from firnline.core.files import replace_file

# What is read for one call, to tell later whether a file was only touched.
_MOST_BYTES = 1 << 30
_MOST_FILES = 10_000
# Up to this many files are listed beside a pattern that has them, so that a refusal names one.
_MOST_NAMED = 100


class Recorder:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._record = Dependencies.of(job.folder)
        self._hasher = Hasher(job.folder.results, may_write=True)

    def check(self) -> None:
        self._refuse(self._record)

    def add(self, usage: Usage) -> None:
        """Before a call's work is kept. Work that may have read a changed file is refused."""
        old = self._record
        # What the run has since written itself is its output.
        kept = [each for each in old.files if not _is_rewritten(each, usage)]
        self._refuse(Dependencies(files=kept))
        listed = self._job.plan.settings.get("environment", {})
        variables = {
            name: self._hasher.of_value(name, self._job.variables.get(name))
            for name in usage.variables
            if name not in listed
        }
        self._record = Dependencies(
            files=self._merged(kept, usage),
            variables=variables | old.variables,
            missing=old.missing | usage.missing,
            shared=old.shared | usage.shared,
        )
        if self._record != old:
            replace_file(self._job.folder.path / RECORD, self._record.to_bytes())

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
        new = self._measured(sorted(patterns.broadest() - known.keys()), True, usage.start)
        known |= {each.path: each for each in new}
        # A pattern is left out if the call wrote among its files.
        patterns.found = {each.path for each in known.values() if each.is_pattern}
        rest = {*single, *usage.absent}
        if len(rest) > _MOST_NAMED:
            rest = {path for path in rest if not patterns.covers(path)}
        new = self._measured(sorted(rest - known.keys()), False, usage.start)
        known |= {each.path: each for each in new}
        return [known[path] for path in (*sorted(rest), *sorted(patterns.found)) if path in known]

    def _unchanged(self, usage: Usage) -> Iterator[str]:
        """Of the files that the call read. It refuses one that others changed meanwhile."""
        folder = self._job.folder
        for path, then in usage.files.items():
            now, writers = list_files(path, is_pattern=False), writers_of(folder.results, path)
            if not now.files or folder.relative in writers:
                continue
            if (now.size, now.stamp) == (then.size, then.stamp):
                yield path
            elif not (then.may_write or writers):
                how = "changed during the call"
                self._job.checks.refuse(*changed_file(path, self._job.campaign, how))

    def _measured(self, paths: Iterable[str], is_pattern: bool, start: float) -> list[ReadFiles]:
        listings = {path: list_files(path, is_pattern) for path in paths}
        measured, size, count = [], 0, 0
        for path, now in sorted(listings.items(), key=lambda item: item[1].size):
            if now.changed >= start:
                continue
            size, count = size + now.size, count + len(now.files)
            is_read = now.files and size <= _MOST_BYTES and count <= _MOST_FILES
            measured.append(
                ReadFiles(
                    path=path,
                    is_pattern=is_pattern,
                    count=len(now.files),
                    shape=now.shape,
                    stamp=now.stamp,
                    content=self._hasher.of_content(now) if is_read else None,
                )
            )
        return measured


def _is_rewritten(then: ReadFiles, usage: Usage) -> bool:
    return then.path in usage.written and list_files(then.path, False).changed >= usage.start
