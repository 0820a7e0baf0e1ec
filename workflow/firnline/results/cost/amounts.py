"""A cost, and its words."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

from firnline.compute.jobs.spending import spending_of
from firnline.core.config.values import size_text
from firnline.core.records.layout import KeyFolder
from firnline.core.records.usage import Spent
from firnline.core.text import duration_text

_LONG_NAMES = {
    "CPU h": "CPU hours",
    "GPU h": "GPU hours",
    "CPU h taken over": "CPU hours taken over",
    "GPU h taken over": "GPU hours taken over",
    "queued": "time in the queue",
    "memory": "peak memory",
}


@dataclass(frozen=True)
class Cost:
    """None stands for what is not known, as before any job has started."""

    cpu_hours: float | None = None
    """Held, whether they were used or not."""
    gpu_hours: float | None = None
    queue_seconds: float | None = None
    peak_mem_mb: float | None = None
    """On one host."""
    attempts: int = 0
    """How many jobs have started for it."""
    is_estimate: bool = False
    """Whether some of them left no measurement, as those of earlier releases."""
    taken_over: tuple[Spent, ...] = ()
    """What other runs spent on training that was taken over. The amounts above leave it out."""
    counted: frozenset[tuple[str, str]] = field(default=frozenset(), compare=False, repr=False)
    """The `run` and `since` of each key whose hours are in those amounts."""

    @classmethod
    def of(cls, folder: KeyFolder) -> Self:
        spending = spending_of(folder)
        return replace(
            cls._of_spent(own) if (own := spending.own) else cls(),
            queue_seconds=spending.queue_seconds,
            attempts=len(spending.jobs),
            is_estimate=not spending.is_measured,
            taken_over=tuple(spending.taken_over),
        )

    @classmethod
    def _of_spent(cls, spent: Spent) -> Self:
        return cls(
            cpu_hours=spent.cpu_hours,
            gpu_hours=spent.gpu_hours,
            peak_mem_mb=spent.peak_mem_mb,
            is_estimate=spent.is_estimate,
            counted=frozenset([(spent.run, spent.since)]),
        )

    @classmethod
    def total(cls, costs: Iterable["Cost"]) -> Self:
        """Training that several took over is listed once, and not at all if one of them did it."""
        parts = list(costs)
        counted = frozenset(key for each in parts for key in each.counted)
        taken = [spent for each in parts for spent in each.taken_over]
        # A run may have gone on between two takeovers. Then the later one stands.
        latest = {(s.run, s.since): s for s in sorted(taken, key=lambda spent: spent.cpu_hours)}
        peaks = [each.peak_mem_mb for each in parts if each.peak_mem_mb is not None]
        return cls(
            cpu_hours=_sum(each.cpu_hours for each in parts),
            gpu_hours=_sum(each.gpu_hours for each in parts),
            queue_seconds=_sum(each.queue_seconds for each in parts),
            peak_mem_mb=max(peaks, default=None),
            attempts=sum(each.attempts for each in parts),
            is_estimate=any(each.is_estimate for each in parts),
            taken_over=tuple(spent for key, spent in latest.items() if key not in counted),
            counted=counted,
        )

    @property
    def whole(self) -> "Cost":
        """With the training that was taken over counted in."""
        return Cost.total([self, self._taken])

    @property
    def _taken(self) -> "Cost":
        return Cost.total(map(self._of_spent, self.taken_over))

    @property
    def columns(self) -> dict[str, float | bool | None]:
        """For JSON and CSV."""
        amounts = ("cpu_hours", "gpu_hours", "queue_seconds", "peak_mem_mb")
        taken = self._taken
        return {name: getattr(self, name) for name in amounts} | {
            "cpu_hours_taken_over": taken.cpu_hours,
            "gpu_hours_taken_over": taken.gpu_hours,
            "cost_is_estimate": self.is_estimate or taken.is_estimate,
        }

    @property
    def cells(self) -> dict[str, str]:
        """For a table, by heading. What is unknown or zero is empty."""
        return {
            **self._hours,
            **{f"{heading} taken over": cell for heading, cell in self._taken._hours.items()},
            "queued": duration_text(self.queue_seconds) if self.queue_seconds else "",
            "memory": memory_text(self.peak_mem_mb) if self.peak_mem_mb else "",
        }

    @property
    def _hours(self) -> dict[str, str]:
        about = "~" if self.is_estimate else ""
        return {
            "CPU h": about + hours_text(self.cpu_hours) if self.cpu_hours else "",
            "GPU h": about + hours_text(self.gpu_hours) if self.gpu_hours else "",
        }

    @property
    def facts(self) -> dict[str, str]:
        """For a page, by name. What is unknown or zero is left out."""
        return _spelt_out(self.cells)

    @property
    def held(self) -> str:
        """Such as `12 CPU hours and 3 GPU hours`. Empty if that is unknown."""
        return " and ".join(f"{text} {name}" for name, text in _spelt_out(self._hours).items())

    @property
    def in_words(self) -> str:
        cells, taken = self.cells, self._taken.held
        parts = [
            self.held,
            taken and f"{taken} taken over",
            cells["queued"] and f"{cells['queued']} in the queue",
            cells["memory"] and f"a peak of {cells['memory']} of memory",
        ]
        return ", ".join(filter(None, parts))


def _spelt_out(cells: dict[str, str]) -> dict[str, str]:
    return {_LONG_NAMES[name]: cell.replace("~", "about ") for name, cell in cells.items() if cell}


def _sum(amounts: Iterable[float | None]) -> float | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if known else None


def hours_text(hours: float) -> str:
    """A short job does not round to zero."""
    if hours >= 100:
        return f"{hours:,.0f}"
    return f"{hours:.3g}" if hours >= 1 else f"{max(hours, 0.0001):.2g}"


def memory_text(megabytes: float) -> str:
    return f"{megabytes:.0f} MB" if megabytes < 1024 else size_text(megabytes * 2**20)
