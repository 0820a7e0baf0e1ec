"""The files that a crate has for people, and for tools that do not know Firnline."""

import json
from pathlib import Path
from typing import Any

from firnline.core.files import json_bytes
from firnline.core.records.models import Manifest
from firnline.core.text import printable
from firnline.data.windows.index import CLIMATOLOGY, INDEX, SEASONS, TARGET_CLIMATOLOGY
from firnline.results.export.contents import RECORDS, WEIGHTS, Contents
from firnline.train.lineage.models import Lineage

README = "README.txt"
ANCESTRY = "ancestry.json"
REQUIREMENTS = "requirements.txt"

_STATISTICS = {
    INDEX: "the mean and spread of each channel",
    CLIMATOLOGY: "the climatology, as (season, channel, y, x)",
    TARGET_CLIMATOLOGY: "the targets' climatology",
    SEASONS: "the season of each of the dataset's steps",
}
_LAYOUT = f"""\
{WEIGHTS}/                the winner's checkpoint, as its trainer saved it
{ANCESTRY}           each generation that these weights went through, with its settings
{REQUIREMENTS}        the packages that were installed when the run finished
{RECORDS}/                the run's lineage, and the manifests of all that it was made from
{RECORDS}/frozen/         the code that made each of them; the user's own is in campaign/
ro-crate-metadata.json  all this as a Process Run Crate

The data is left out. The manifests give the name and SHA-256 of each source file.
`firnline verify FOLDER` checks every file here against the run's records.
"""


def pages(contents: Contents, title: str, defaults: dict[str, Any]) -> dict[str, bytes]:
    return {
        README: _readme(contents, title, defaults).encode(errors="backslashreplace"),
        ANCESTRY: json_bytes(_ancestry(contents)),
        REQUIREMENTS: _requirements(contents.run.manifest).encode(),
    }


def summary(contents: Contents, title: str) -> str:
    run, winner = contents.ancestry[-1].run, contents.ancestry[-1].record
    return (
        f"The winner of the Firnline run {title} (key {run.key}): checkpoint {winner.id}, after "
        f"{len(contents.ancestry)} generation(s)."
        + (" It was trained on synthetic data." if run.synthetic else "")
    )


def _readme(contents: Contents, title: str, defaults: dict[str, Any]) -> str:
    run, winner = contents.ancestry[-1].run, contents.ancestry[-1].record
    facts = {
        **{name: run.settings.get(name) for name in ("trainer", "tune", "command")},
        "params": defaults | winner.params,
        "variant": winner.variant,
        "metrics": winner.metrics,
        "test": run.best.test,
        "accepted": run.accepted,
    }
    lines = [summary(contents, title), ""]
    lines += [f"{n}: {json.dumps(fact, ensure_ascii=False)}" for n, fact in facts.items() if fact]
    lines += [f"code: {contents.run.code}", f"lineage: {contents.run.name}"]
    lines += [f"{_STATISTICS[Path(name).name]}: {name}" for name in contents.statistics]
    if run.taken_over:
        lines.append(f"It {run.taken_over.in_words}.")
    if run.started_from:
        lines.append(f"It {run.started_from.in_words}.")
    for result in contents.results.values():
        made = result.manifest
        told = made.warnings if isinstance(made, Lineage) else getattr(made, "warnings", [])
        lines += [f"warning of {made.section}/{made.name}: {warning}" for warning in told]
    return "\n".join([*map(printable, lines), "", _LAYOUT])


def _ancestry(contents: Contents) -> list[dict[str, Any]]:
    return [
        {"run": f"{step.run.name}/{step.run.key}", "id": step.record.id, "record": step.name}
        | step.record.checkpoint().model_dump(mode="json", exclude={"path", "status", "error"})
        for step in contents.ancestry
    ]


def _requirements(run: Manifest) -> str:
    pins = {name: f"{name}=={version}" for name, version in run.environment["packages"].items()}
    lines = [f"# Python {run.environment['python']}"]
    if run.settings.get("command"):
        lines.append("# These are the job's packages. Its command may have started another Python.")
    # pip would ask PyPI for it, where the name is not ours.
    if own := pins.pop("firnline", None):
        lines.append(f"# {own}, whose library is in {RECORDS}/frozen/")
    return "\n".join([*lines, *pins.values(), ""])
