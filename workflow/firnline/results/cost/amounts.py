"""A cost, and its words."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from firnline.core.config.values import size_text
from firnline.core.text import duration_text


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

    @classmethod
    def total(cls, costs: Iterable["Cost"]) -> Self:
        parts = list(costs)
        peaks = [each.peak_mem_mb for each in parts if each.peak_mem_mb is not None]
        return cls(
            cpu_hours=_sum(each.cpu_hours for each in parts),
            gpu_hours=_sum(each.gpu_hours for each in parts),
            queue_seconds=_sum(each.queue_seconds for each in parts),
            peak_mem_mb=max(peaks, default=None),
            attempts=sum(each.attempts for each in parts),
            is_estimate=any(each.is_estimate for each in parts),
        )

    @property
    def columns(self) -> dict[str, float | bool | None]:
        """For JSON and CSV."""
        amounts = ("cpu_hours", "gpu_hours", "queue_seconds", "peak_mem_mb")
        return {name: getattr(self, name) for name in amounts} | {
            "cost_is_estimate": self.is_estimate
        }

    @property
    def cells(self) -> dict[str, str]:
        """For a table, by heading. What is unknown or zero is empty."""
        about = "~" if self.is_estimate else ""
        return {
            "CPU h": about + hours_text(self.cpu_hours) if self.cpu_hours else "",
            "GPU h": about + hours_text(self.gpu_hours) if self.gpu_hours else "",
            "queued": duration_text(self.queue_seconds) if self.queue_seconds else "",
            "memory": memory_text(self.peak_mem_mb) if self.peak_mem_mb else "",
        }

    @property
    def facts(self) -> dict[str, str]:
        """For a page, by name. What is unknown or zero is left out."""
        names = ("CPU hours", "GPU hours", "time in the queue", "peak memory")
        cells = zip(names, self.cells.values(), strict=True)
        return {name: cell.replace("~", "about ") for name, cell in cells if cell}

    @property
    def held(self) -> str:
        """Such as `12 CPU hours and 3 GPU hours`. Empty if that is unknown."""
        return " and ".join(
            f"{text} {name}" for name, text in self.facts.items() if "hours" in name
        )

    @property
    def in_words(self) -> str:
        cells = self.cells
        parts = [
            self.held,
            cells["queued"] and f"{cells['queued']} in the queue",
            cells["memory"] and f"a peak of {cells['memory']} of memory",
        ]
        return ", ".join(filter(None, parts))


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
