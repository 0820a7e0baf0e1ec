"""The calls that a job hands to its pool, and how well they fill it."""

from collections.abc import Callable, Iterable, Sequence

from firnline.core.checksums import digest
from firnline.core.config.params import dotted
from firnline.train.calls.call import Call
from firnline.train.lineage.ledger import Ledger
from firnline.train.lineage.models import Assignment, CallRecord
from firnline.train.runs.folders import RunFolders


class Dispatch:
    def __init__(self, folders: RunFolders, ledger: Ledger, clock: Callable[[], float]) -> None:
        self.calls: list[Callable[[], Call]] = []
        """It grows while the pool works through it."""
        self.assignments: list[Assignment] = []
        self._folders = folders
        self._ledger = ledger
        self._clock = clock
        self._handed: set[str] = set()
        self._counted_until: float | None = None

    def add(self, assignments: Iterable[Assignment]) -> None:
        """Those that are neither recorded nor handed over yet, the longest first."""
        by_id = self._ledger.by_id
        due = [
            each
            for each in assignments
            if each.checkpoint_id not in by_id and each.checkpoint_id not in self._handed
        ]
        for each in longest_first(due, self._ledger.entries()) if len(due) > 1 else due:
            self._handed.add(each.checkpoint_id)
            self.assignments.append(each)
            self.calls.append(self._attempt(each, by_id.get(each.parent_id or "")))

    def repeat(self, assignment: Assignment) -> None:
        self._handed.discard(assignment.checkpoint_id)
        self.add([assignment])

    def slot_seconds(self) -> float:
        """What the slots offered since this was last asked, or since the first call began."""
        since, self._counted_until = self._counted_until, self._clock()
        return 0 if since is None else self._counted_until - since

    def _attempt(self, assignment: Assignment, parent: CallRecord | None) -> Callable[[], Call]:
        def make() -> Call:
            if self._counted_until is None:
                self._counted_until = self._clock()
            return self._folders.new_call(assignment, parent)

        return make


def longest_first(due: Sequence[Assignment], past: Sequence[CallRecord]) -> list[Assignment]:
    """A call should last as long as the latest one most like it. At first, windows tell."""
    healthy = [entry for entry in past if entry.status == "ok"]
    by_id = {entry.id: entry for entry in healthy}
    # A window, a width or a batch size costs time, and a rate does not.
    alike = {_sizes(entry): entry for entry in healthy[-4 * len(due) :]}
    by_variant = {digest(entry.variant): entry for entry in healthy[-4 * len(due) :]}

    def expected(each: Assignment) -> tuple[float, float]:
        like = by_id.get(each.parent_id or "")
        if like is None or _sizes(like) != _sizes(each):
            same_variant = like if like and like.variant == each.variant else None
            like = alike.get(_sizes(each)) or same_variant or by_variant.get(digest(each.variant))
        length = each.variant.get("length")
        # What nothing resembles may be the longest. Hundredths of a second are noise.
        seconds = round(like.seconds, 1) if like else float("inf")
        return -seconds, -length if isinstance(length, int) else 0

    return sorted(due, key=expected)


def _sizes(assignment: Assignment) -> str:
    params = dotted(assignment.params)
    return digest([assignment.variant, {k: v for k, v in params.items() if type(v) is not float}])


def idle_share(entries: Iterable[CallRecord]) -> float | None:
    timed = [entry for entry in entries if entry.slot_seconds is not None]
    offered = sum(entry.slot_seconds or 0 for entry in timed)
    return round(max(1 - sum(e.seconds for e in timed) / offered, 0), 3) if offered else None
