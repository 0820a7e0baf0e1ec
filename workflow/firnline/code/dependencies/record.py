"""dependencies.json, and what has happened since to the things that it lists."""

import os
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path

from firnline.code.dependencies.fingerprints import Hasher, Listing, list_files
from firnline.code.watching.places import SETTINGS
from firnline.core.checks.check import Check
from firnline.core.checks.dependencies import (
    CHANGED_FILE,
    CHANGED_VARIABLE,
    MISSING_FILE,
    SHARED_OUTPUT,
)
from firnline.core.records.layout import KeyFolder
from firnline.core.records.models import FORMAT, Record
from firnline.core.records.sources import portable

RECORD = "dependencies.json"

Finding = tuple[Check, str]


class ReadFiles(Record):
    """A file that the code has read, or the many that a glob pattern matches."""

    path: str
    is_pattern: bool = False
    before: float | None = None
    """Matches from this time on are left out, since a call may have written them itself."""
    count: int
    """0 for a settings file that was looked for and not there."""
    shape: str
    stamp: int
    content: str | None = None
    """None for what was too much to read."""


class Dependencies(Record):
    format: int = FORMAT
    files: list[ReadFiles] = []
    variables: dict[str, str | None] = {}
    """A keyed hash of each value. None for one that was not set."""
    missing: dict[str, str] = {}
    """Live files that the code looked for in its frozen surroundings, each with its setting."""
    shared: dict[str, str] = {}
    """Paths to which another run or trial wrote something else, each with that writer."""
    is_unchecked: bool = False
    """Whether calls were kept since its largest patterns were last compared with their files."""

    @classmethod
    def of(cls, folder: KeyFolder) -> "Dependencies":
        file = folder.path / RECORD
        return cls.read(file) if file.exists() else cls()


def changed_file(path: str, campaign: Path, how: str = "has changed since") -> Finding:
    name = portable(path, campaign)
    return CHANGED_FILE, (
        f"{name} was read, is not under `inputs:`, and {how}. Add `inputs: [{_quoted(name)}]`: "
        "each version of it then gets a key of its own."
    )


def _quoted(name: str) -> str:
    """As YAML needs it in a list, and with `$` as the setting does."""
    is_plain = all(letter.isalnum() or letter in "/._-+" for letter in name)
    return name if is_plain else "'" + name.replace("'", "''").replace("$", "$$") + "'"


def missing_file(name: str, setting: str) -> str:
    # One data file is rarely all that a program wants from its folder.
    listed = name.partition("/")[0] if setting == "inputs" and name[0] not in "/." else name
    mend = f"add `{setting}: [{_quoted(listed)}]`"
    if name.endswith(".env") and setting == "code":  # Its passwords would be copied into results/.
        mend = f"add `inputs: [{_quoted(name)}]`, and open it from the working folder"
    return (
        f"{name} was looked for, but a job sees only frozen code and inputs. If it is needed, "
        f"{mend}."
    )


class Comparison:
    """With the present. It looks at each file once, however many records list it."""

    def __init__(self, results: Path, campaign: Path, variables: Mapping[str, str] | None) -> None:
        """Without `variables`, only files are compared."""
        self._campaign = campaign
        self._variables = variables
        self._hasher = Hasher(results)
        self._listing = cache(list_files)
        self._content = cache(lambda *at: self._hasher.of_content(self._listing(*at)))

    def findings(self, record: Dependencies) -> Iterator[Finding]:
        for path, writer in record.shared.items():
            text = (
                f"{path} was also written by {writer}, with other content, so each may have read "
                "back the other's. Write it in the working folder, or under `{checkpoint_dir}`."
            )
            yield SHARED_OUTPUT, text
        for name, setting in record.missing.items():
            if (self._campaign / name).exists():
                text = f"{missing_file(name, setting)} If it is only left over, move it away."
                yield MISSING_FILE, text
        for then in record.files:
            if how := self._change(then):
                yield changed_file(then.path, self._campaign, how)
        for name, hashed in record.variables.items() if self._variables is not None else ():
            if how := self._variable_change(name, hashed):
                text = (
                    f"The variable {name} was asked for, is not under `environment:`, and {how}. "
                    f"Set it as it was, or add `environment: [{name}]`: each value is then stored, "
                    "and gets a key of its own."
                )
                yield CHANGED_VARIABLE, text

    def gone(self, record: Dependencies) -> list[str]:
        return [each.path for each in record.files if self._is_gone(each)]

    def _is_gone(self, then: ReadFiles) -> bool:
        return bool(then.count) and not self._listing(then.path, then.is_pattern, None).count

    def _change(self, then: ReadFiles) -> str | None:
        now: Listing = self._listing(then.path, then.is_pattern, then.before)
        if not now.count and self._is_gone(then):
            # Data may be purged or on a node's own disk. Without its settings, a program differs.
            is_settings = then.path.endswith(SETTINGS) and not then.path.endswith(".json")
            return "is gone" if is_settings and os.path.isdir(os.path.dirname(then.path)) else None
        if now.shape != then.shape:
            return "has changed since" if then.count else "did not exist then"
        if now.stamp == then.stamp:
            return None
        if then.content is None:
            return "has a new modification time. It was too much to compare by content"
        is_same = self._content(then.path, then.is_pattern, then.before) == then.content
        return None if is_same else "has changed since"

    def _variable_change(self, name: str, then: str | None) -> str | None:
        now = self._hasher.of_value(name, (self._variables or {}).get(name))
        if now == then:
            return None
        if then is None:
            return "was not set then"
        return "is not set now" if now is None else "has another value now"
