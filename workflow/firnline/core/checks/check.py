"""A check that has a name, and its refusal."""

from dataclasses import dataclass

from firnline.core.errors import FirnlineError


@dataclass(frozen=True)
class Check:
    """What can only be wrong has no check: it is a plain `FirnlineError`."""

    name: str
    refuses: str
    """What it stops, in a sentence for the docs."""
    accept_if: str
    """When the result is right all the same, as it reads after "Accept it if"."""

    def refusal(self, finding: str) -> str:
        """`finding` says what was seen, and how to mend that."""
        return f"{finding} If {self.accept_if}, give the entry `accept: [{self.name}]`"


class Refusal(FirnlineError):
    """A check has failed that the entry does not accept."""
