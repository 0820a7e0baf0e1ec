"""The page that opens each dataset, windows entry and run: its facts, warnings and origin."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

from firnline.config.values import size_text
from firnline.lineage import family
from firnline.records.models import Manifest
from firnline.report.drawing import SYNTHETIC
from firnline.report.pages import Markup, notices, page, table, tag
from firnline.report.runs import RunView, title_of
from firnline.status.survey import KeyStatus
from firnline.text import brief

_MOST_ROWS = 200


def plain_page(status: KeyStatus, manifest: Manifest, notes: list[str]) -> bytes:
    warnings = (manifest.model_extra or {}).get("warnings", [])
    files = [tag("h2", "Files"), *_rows((), [(name,) for name in manifest.outputs])]
    return _page(status.stage.capitalize(), status, [*notes, *warnings], files, manifest)


def dataset_page(status: KeyStatus, manifest: Manifest, notes: list[str]) -> bytes:
    details = manifest.model_extra or {}
    summary = details["summary"]
    facts = {
        "shape": " x ".join(f"{size:,} {axis}" for axis, size in summary["shape"].items()),
        "channels": _some([f"{name} ({unit})" for name, unit in summary["units"].items()]),
        "members": _some(summary["members"]),
        "period": " to ".join(summary["period"]),
        "step": summary["step"],
        "calendar": summary["calendar"],
        "grid": summary["grid"],
        "steps with data": f"{summary['coverage']:.2%}",
        "size": size_text(summary["bytes"]),
    }
    warnings = details["warnings"]
    scan = notices(warnings[:_MOST_ROWS]) or [tag("p", "None.")]
    parts = [table((), facts.items()), tag("h2", "Warnings of the scan"), *scan]
    return _page("Dataset", status, notes, parts, manifest)


def windows_page(status: KeyStatus, manifest: Manifest, notes: list[str]) -> bytes:
    details, parts = manifest.model_extra or {}, []
    if split := details.get("split"):
        rows = [
            (name, f"{part['steps']:,}", " to ".join(part["period"]), _some(part["members"]))
            for name, part in split.items()
        ]
        parts += [tag("h2", "Split"), table(("", "steps", "period", "members"), rows)]
    variants = details["variants"]
    names = list(variants[0]["settings"])
    counts = [each.get("samples") or {"files": each["files"]} for each in variants]
    listed = [
        [*(_value(each["settings"].get(name)) for name in names), *map("{:,}".format, n.values())]
        for each, n in zip(variants, counts, strict=True)
    ]
    heading = "Samples of each variant" if split else "Variants"
    parts += [tag("h2", heading), *_rows([*names, *counts[0]], listed)]
    return _page("Windows", status, [*notes, *details.get("warnings", [])], parts, manifest)


def run_page(run: RunView, notes: list[str]) -> bytes:
    status, lineage, line = run.status, run.lineage, run.ancestry
    failed = [checkpoint for checkpoint in run.checkpoints if checkpoint.status == "failed"]
    if status.state != "finished":
        shown = f"the finished {run.generations} generation(s)" if lineage else "the ledger so far"
        progress = f"{status.generation} of {status.generations} generation(s) are done"
        notes = [f"{status.state.capitalize()}: {progress}. This shows {shown}.", *notes]
    facts = {
        "winner" if lineage else "best so far": line[-1].id,
        "scheduler": run.scheduler.name,
        "trials x generations": f"{run.population} x {run.generations}",
        "calls": len(run.checkpoints),
        "exploits": len(family.exploits(run.by_id)),
        "failed calls": len(failed),
    }
    if cuts := Counter(checkpoint.generation for checkpoint in run.cut):
        facts["trials cut"] = ", ".join(f"{cuts[g]} after generation {g}" for g in sorted(cuts))
    if lineage and lineage.idle_share is not None:
        facts["idle share"] = f"{lineage.idle_share:.0%}"
    parts = [table((), facts.items())]
    test = lineage.best.test if lineage else None
    for heading, metrics in ("Its scores", line[-1].metrics), ("Its evaluation", test):
        parts += [tag("h2", heading), *_rows((), list(metrics.items()))] if metrics else []
    steps = [
        (child.id, child.metrics.get(run.metric or ""), _step(parent, child))
        for parent, child in zip([None, *line], line, strict=False)
        if parent is None
        or child is line[-1]
        or parent.trial_id != child.trial_id
        or family.changes(parent, child)
    ]
    parts += [tag("h2", "What its weights went through")]
    parts += _rows(("checkpoint", run.metric or "", "change"), steps)
    if failed:
        parts += [tag("h2", "Failed calls"), *_rows((), [(c.id, c.error) for c in failed])]
    return _page("Run", status, [*notes, *(lineage.warnings if lineage else [])], parts, lineage)


def _step(parent: Any, child: Any) -> str:
    if parent is None:
        settings = (child.variant | child.params).items()
        return "start: " + ", ".join(f"{name} {_value(value)}" for name, value in settings)
    took = [f"exploit of {parent.trial_id}"] * (parent.trial_id != child.trial_id)
    moved = family.changes(parent, child).items()
    return ", ".join([*took, *(f"{name} {_value(a)} → {_value(b)}" for name, (a, b) in moved)])


def _page(
    kind: str, status: KeyStatus, notes: list[str], parts: list[Markup], manifest: Manifest | None
) -> bytes:
    marks = [f"{SYNTHETIC}."] * status.synthetic
    if status.current is False:
        causes = [f"From this key to {status.compared_with}:"] * bool(status.differences)
        marks.append(
            "\n".join(["The config no longer asks for this.", *causes, *status.differences])
        )
    origin = _origin(manifest) if manifest else ()
    return page(f"{kind} {title_of(status)}", *notices([*marks, *notes]), *parts, *origin)


def _origin(manifest: Manifest) -> Iterator[Markup]:
    code = manifest.code
    dirty = ", with uncommitted changes" * bool(code.git_dirty)
    facts = {
        "made from": _some([each.path.removeprefix("../../../") for each in manifest.inputs]),
        "frozen code": code.folder.removeprefix("../../../"),
        "git commit": code.git_commit and f"{code.git_commit}{dirty}",
    }
    yield tag("h2", "Origin")
    yield table((), [(name, value) for name, value in facts.items() if value])
    yield tag("h2", "Jobs")
    jobs = [(j.part, j.lsf_id, _some(j.hosts), j.start, j.end, j.exit) for j in manifest.jobs]
    yield from _rows(("part", "LSF job", "hosts", "start", "end", "exit"), jobs)
    yield tag("h2", "Settings")
    yield from _rows((), [(name, _exact(value)) for name, value in manifest.settings.items()])


def _rows(header: Any, rows: list[Any]) -> list[Markup]:
    more = len(rows) - _MOST_ROWS
    return [table(header, rows[:_MOST_ROWS]), *[tag("p", f"And {more:,} more.")] * (more > 0)]


def _some(names: list[str], most: int = 40) -> str:
    return ", ".join(names[:most]) + f", and {len(names) - most:,} more" * (len(names) > most)


def _value(value: Any) -> str:
    return _exact(value) if isinstance(value, list | dict) else brief(value)


def _exact(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
