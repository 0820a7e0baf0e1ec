"""Refusing a result unless its entry accepts the check, and remembering what was accepted."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from firnline.core.checks.check import Check, Refusal
from firnline.core.files import create_once
from firnline.core.records.layout import KeyFolder


@dataclass(frozen=True)
class Checks:
    """The checks of one result. It may be sent to other processes and hosts."""

    folder: KeyFolder
    accept: Collection[str]

    def refuse(self, check: Check, finding: str) -> None:
        """Raise a `Refusal`, or return if the entry accepts the check.

        `finding` says in whole sentences what was seen, and how to mend that.
        """
        self._refuse_all({check.name: check.refusal(finding)})

    def refuse_as(self, earlier: KeyFolder) -> None:
        """Work that was done under `accept` goes on, or is taken over, only under the same."""
        files = (earlier.accepted_file(name) for name in earlier.accepted())
        self._refuse_all({file.name: file.read_text() for file in files})

    def _refuse_all(self, refusals: Mapping[str, str]) -> None:
        for name, refusal in refusals.items():
            if name not in self.accept:
                raise Refusal(refusal)
        record_accepted(self.folder, refusals)


def record_accepted(folder: KeyFolder, refusals: Mapping[str, str]) -> None:
    """The first refusal of each check is kept."""
    for name, refusal in refusals.items():
        if not (file := folder.accepted_file(name)).exists():
            create_once(file, refusal.encode(errors="backslashreplace"))
