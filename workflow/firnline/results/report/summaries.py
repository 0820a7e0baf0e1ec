"""The page that opens each result: its facts, warnings, failure and origin."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from firnline.core.config.values import size_text
from firnline.core.records.layout import RUNS, KeyFolder
from firnline.core.records.models import Manifest
from firnline.results.report.drawing import SYNTHETIC
from firnline.results.report.failures import failure
from firnline.results.report.origin import origin
from firnline.results.report.pages import (
    MOST_ROWS,
    Markup,
    capped_table,
    notices,
    page,
    rounded,
    some,
    table,
    tag,
    tiles,
)
from firnline.results.report.runs import title_of
from firnline.results.status.survey import KeyStatus

FIGURES = tag("div", attributes='class="figures"')
"""Where the report's script puts a result's pictures."""


def plain_page(status: KeyStatus, manifest: Manifest, notes: list[str]) -> bytes:
    warnings = (manifest.model_extra or {}).get("warnings", [])
    files = [tag("h2", "Files"), *capped_table((), [(name,) for name in manifest.outputs])]
    return key_page(status.section.capitalize(), status, [*notes, *warnings], files, manifest)


def dataset_page(status: KeyStatus, manifest: Manifest, notes: list[str]) -> bytes:
    details = manifest.model_extra or {}
    summary = details["summary"]
    derived = manifest.settings.get("derive")
    facts = {
        **({"derived by": derived} if derived else {}),
        "shape": " x ".join(f"{size:,} {axis}" for axis, size in summary["shape"].items()),
        "channels": some([f"{name} ({unit})" for name, unit in summary["units"].items()]),
        "members": some(summary["members"]),
        "period": " to ".join(summary["period"]),
        "step": summary["step"],
        "calendar": summary["calendar"],
        "grid": summary["grid"],
        "steps with data": f"{summary['coverage']:.2%}",
        "size": size_text(summary["bytes"]),
    }
    warnings = details["warnings"]
    scan = notices(warnings[:MOST_ROWS]) or [tag("p", "None.")]
    parts = [table((), facts.items()), tag("h2", "Warnings"), *scan]
    return key_page("Dataset", status, notes, parts, manifest)


def windows_page(status: KeyStatus, manifest: Manifest, notes: list[str]) -> bytes:
    details, parts = manifest.model_extra or {}, []
    if split := details.get("split"):
        rows = [
            (name, f"{part['steps']:,}", " to ".join(part["period"]), some(part["members"]))
            for name, part in split.items()
        ]
        parts += [tag("h2", "Split"), table(("", "steps", "period", "members"), rows)]
    variants = details["variants"]
    names = list(variants[0]["settings"])
    counts = [each.get("samples") or {"files": each["files"]} for each in variants]
    listed = [
        [*(rounded(each["settings"].get(name)) for name in names), *map("{:,}".format, n.values())]
        for each, n in zip(variants, counts, strict=True)
    ]
    heading = "Samples of each variant" if split else "Variants"
    parts += [tag("h2", heading), *capped_table([*names, *counts[0]], listed)]
    return key_page("Windows", status, [*notes, *details.get("warnings", [])], parts, manifest)


def unfinished_page(status: KeyStatus, curves: Iterable[Markup] = ()) -> bytes:
    """Of a result that has nothing to show but the state of its job, and what it has logged."""
    told = (
        [f"{status.state.capitalize()}: it has no result yet."]
        if not has_ended_early(status)
        else []
    )
    kind = "Run" if status.section == RUNS else status.section.capitalize()
    return key_page(kind, status, told, list(curves), None)


def has_ended_early(status: KeyStatus) -> bool:
    return status.state in ("failed", "stopped")


def key_page(
    kind: str,
    status: KeyStatus,
    notes: list[str],
    parts: list[Markup],
    manifest: Manifest | None,
    scores: Mapping[str, str] | None = None,
) -> bytes:
    """It leads with the `scores` and the cost. Without `FIGURES` in `parts`, those follow them."""
    remarks = [f"{SYNTHETIC}."] if status.synthetic else []
    if status.accepted:
        remarks.append(f"It rests on overruled checks. Accepted: {', '.join(status.accepted)}.")
    if status.current is False:
        causes = [f"From this key to {status.compared_with}:"] if status.differences else []
        remarks.append(
            "\n".join(["The config no longer asks for this.", *causes, *status.differences])
        )
    return page(
        f"{kind} {title_of(status)}",
        tiles({**(scores or {}), **status.cost.facts}),
        *notices([*remarks, *notes]),
        *(failure(status) if has_ended_early(status) else ()),
        *parts,
        *([] if FIGURES in parts else [FIGURES]),
        *origin(KeyFolder(Path(status.folder)), manifest),
    )
