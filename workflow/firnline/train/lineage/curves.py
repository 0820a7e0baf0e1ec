"""The curves of a run's calls, as far as they have come."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from firnline.core.errors import FirnlineError
from firnline.train.lineage.curve_file import SUFFIX, Curves, read_points, thinned
from firnline.train.lineage.ledger import Ledger
from firnline.train.lineage.models import CallRecord, Decision

_ATTEMPT = re.compile(rf"g(\d+)-a(\d+)(\.log|{re.escape(SUFFIX)})")


@dataclass(frozen=True)
class BegunCall:
    id: str
    trial_id: str
    generation: int
    parent_id: str | None
    log: str
    """That of the attempt which counts, relative to the run: the recorded one, else the latest."""
    curve_files: tuple[str, ...]
    """That attempt's, and then the earlier ones', latest first. Empty if it has logged nothing."""


@dataclass(frozen=True)
class CallCurves:
    id: str
    trial_id: str
    generation: int
    parent_id: str | None
    curves: Curves


@dataclass(frozen=True)
class _Span:
    """The steps of one curve in one call, as it logged them, and what is added to them."""

    first: float
    last: float
    offset: float


def read_curves(run: Path, most: int | None = None) -> list[CallCurves]:
    """Of each call that has logged anything, by generation and then trial.

    `most` limits the points of each curve in each call.
    """
    if not any(run.glob(f"trials/*/*{SUFFIX}")):
        return []
    reader, found = CurveReader(run), []
    for call in begun_calls(run, Ledger(run).by_id):
        if curves := reader.read(call, most):
            found.append(
                CallCurves(call.id, call.trial_id, call.generation, call.parent_id, curves)
            )
    return found


def begun_calls(run: Path, by_id: Mapping[str, CallRecord]) -> list[BegunCall]:
    """The recorded calls and those that are under way, by generation and then trial."""
    logs: dict[tuple[int, str], list[int]] = {
        (r.generation, r.trial_id): [] for r in by_id.values()
    }
    curves: dict[tuple[int, str], list[int]] = {}
    for trial in _names(run / "trials"):
        for match in filter(None, map(_ATTEMPT.fullmatch, _names(run / "trials" / trial))):
            attempts = curves if match[3] == SUFFIX else logs
            attempts.setdefault((int(match[1]), trial), []).append(int(match[2]))
    calls = []
    decided: dict[int, dict[str, str | None]] = {}
    for (generation, trial), numbers in sorted(logs.items()):
        call_id, stem = f"{trial}-g{generation:04}", f"trials/{trial}/g{generation:04}-a"
        if record := by_id.get(call_id):
            parent_id, kept = record.parent_id, int(record.log[:-4].rpartition("-a")[2])
        else:
            if generation not in decided:
                decided[generation] = _decided_parents(run, generation)
            # A trial that is ahead of the decisions goes on from its own last call.
            parent_id = decided[generation].get(trial, f"{trial}-g{generation - 1:04}")
            kept = max(numbers)
        logged = sorted(curves.get((generation, trial), ()), reverse=True)
        files = tuple(f"{stem}{n}{SUFFIX}" for n in logged if n <= kept and kept in logged)
        calls.append(BegunCall(call_id, trial, generation, parent_id, f"{stem}{kept}.log", files))
    return calls


class CurveReader:
    """It must be given a call's parent before the call, whose steps may go on from that one's."""

    def __init__(self, run: Path) -> None:
        self._run = run
        self._spans: dict[str | None, dict[str, _Span]] = {}

    def read(self, call: BegunCall, most: int | None = None) -> Curves:
        curves = _joined([read_points(self._run / file) for file in call.curve_files])
        spans = self._spans[call.id] = dict(self._spans.get(call.parent_id, {}))
        for name, points in curves.items():
            first, last = points[0].step, points[-1].step
            offset = _offset(first, spans.get(name))
            spans[name] = _Span(first, last, offset)
            points = thinned(points, most) if most else points
            curves[name] = [p._replace(step=p.step + offset) for p in points] if offset else points
        return curves


def _offset(first: float, before: _Span | None) -> float:
    """Some trainers count their steps over all generations, and others anew in each."""
    if before is None:
        return 0
    if first > (before.first + before.last) / 2:
        return before.offset
    end = before.offset + before.last
    return end if first > 0 else end + 1 - first


def _joined(latest_first: list[Curves]) -> Curves:
    """An earlier attempt's points count only up to the step from which a later one went on."""
    curves = latest_first[0] if latest_first else {}
    for earlier in latest_first[1:]:
        for name, points in curves.items():
            curves[name] = [p for p in earlier.get(name, ()) if p.step < points[0].step] + points
    return curves


def _decided_parents(run: Path, generation: int) -> dict[str, str | None]:
    with suppress(OSError, FirnlineError):
        decision = Decision.read(run / "decisions" / f"g{generation:04}.json")
        return {each.trial_id: each.parent_id for each in decision.assignments}
    return {}


def _names(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []
