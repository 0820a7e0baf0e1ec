"""What the manifest says of the scores, for the terminal and the report."""

from firnline.core.records.models import Manifest, Record
from firnline.core.text import brief
from firnline.train.predict.formulas import FORMULAS

SCORES = "scores.csv"
COLUMNS = ("forecast", "variable", "lead", "station", "score", "value", "low", "high")
WINNER = "winner"
"""An ensemble's first realization. The manifest has its scores, and scores.csv does not."""


class Spread(Record):
    """Root mean squares of an ensemble's spread, and of its mean's error, in the same classes."""

    spread: list[float | None]
    error: list[float | None]


class TargetSummary(Record):
    units: str
    overall: dict[str, dict[str, float | None]]
    """By score and then by forecast, over all leads and stations."""
    spread_by_lead: Spread | None = None
    spread_by_size: Spread | None = None
    """In classes of rising spread, with about the same weight each."""


def summaries(manifest: Manifest) -> dict[str, TargetSummary]:
    """By target. Empty without `scores`."""
    stored = (manifest.model_extra or {}).get("scores", {})
    return {target: TargetSummary.model_validate(each) for target, each in stored.items()}


def overall_table(manifest: Manifest) -> list[list[str]]:
    """A heading, and a row for each target and score. Empty without `scores`."""
    size = manifest.settings.get("ensemble", 1)
    titles = {"model": f"ensemble of {size}", WINNER: WINNER} if size > 1 else {"model": "model"}
    titles |= {name: name for name in ("persistence", "climatology")}
    rows = [
        [target, score_title(score, summary.units), *(brief(values.get(name)) for name in titles)]
        for target, summary in summaries(manifest).items()
        for score, values in summary.overall.items()
    ]
    return [["variable", "score", *titles.values()], *rows] if rows else []


def score_title(score: str, units: str) -> str:
    return f"{score} ({units})" if units and FORMULAS[score].has_units else score
