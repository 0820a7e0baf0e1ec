"""The settings that a search's winner had, generation by generation."""

from dataclasses import dataclass
from typing import Any

from firnline.core.records.models import Edge


@dataclass(frozen=True)
class Step:
    params: dict[str, Any]
    undecayed: dict[str, Any]
    variant: dict[str, Any]
    """Only on the axes that carry over."""


@dataclass(frozen=True)
class Schedule:
    run: Edge
    steps: list[Step]
    """Later generations keep the last."""
    choices: frozenset[str]
    """The params that the search chose as a whole."""
