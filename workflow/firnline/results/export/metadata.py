"""A crate's description, after https://w3id.org/ro/wfrun/process: an action for each result."""

import json
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote

from rocrate.model import ContextEntity
from rocrate.rocrate import ROCrate

from firnline.core.config.params import dotted
from firnline.results.export.contents import WEIGHTS, Contents, Result
from firnline.results.export.pages import ANCESTRY, README, REQUIREMENTS, summary

PROFILE = "https://w3id.org/ro/wfrun/process/0.5"
_TERMS = "https://w3id.org/ro/terms/workflow-run"
_ABOUT = {
    README: "What this crate holds",
    ANCESTRY: "Each generation that the weights went through",
    REQUIREMENTS: "The installed packages",
}
_FORMATS = {".json": "application/json", ".txt": "text/plain"}


def write_metadata(
    folder: Path, contents: Contents, title: str, checksums: Mapping[str, str]
) -> None:
    """`checksums` has the files in `folder`. Those of frozen code are left to the manifests."""
    crate = ROCrate(version="1.1")  # The version that the profile extends.
    crate.metadata.extra_terms["sha256"] = f"{_TERMS}#sha256"
    crate.name = f"The winner of {title}"
    crate.description = summary(contents, title)
    crate.license = "No licence is stated. Ask whoever made this run."
    profile = {"name": "Process Run Crate", "version": PROFILE.rpartition("/")[2]}
    crate.root_dataset["conformsTo"] = _entity(crate, PROFILE, "CreativeWork", profile)

    codes = {each.code: _code(crate, folder, each) for each in contents.results.values()}
    in_code = tuple(f"{name}/" for name in codes)
    files = {
        name: _file(crate, folder, name, sha256)
        for name, sha256 in checksums.items()
        if not name.startswith(in_code)
    }
    weights = crate.add_dataset(folder / WEIGHTS, WEIGHTS, properties={"name": "The weights"})
    _link(weights, "hasPart", [f for name, f in files.items() if name.startswith(f"{WEIGHTS}/")])
    crate.root_dataset["isBasedOn"] = files[contents.run.name]
    codes[contents.run.code]["softwareRequirements"] = files[REQUIREMENTS]

    for result in contents.results.values():
        action = _action(crate, result)
        action["instrument"] = codes[result.code]
        steps = [files[step.name] for step in contents.ancestry if step.run is result.manifest]
        used, made = [files[name] for name in result.inputs], [files[result.name], *steps]
        made += [
            files[n] for n in contents.statistics if Path(n).parent == Path(result.name).parent
        ]
        used += _values(crate, f"{action.id}/settings", result.manifest.settings)
        if result is contents.run:
            winner = contents.ancestry[-1]
            scores = {"metrics": winner.record.metrics, "test": winner.run.best.test or {}}
            made = [weights, *made, *_values(crate, action.id, scores)]
        _link(action, "object", used)
        _link(action, "result", made)
        crate.root_dataset.append_to("mentions", action, compact=True)
    crate.metadata.write(folder)


def _link(entity: Any, name: str, others: list[Any]) -> None:
    if others:
        entity.append_to(name, others, compact=True)


def _entity(crate: ROCrate, identifier: str, kind: str, properties: dict[str, Any]) -> Any:
    return crate.add(ContextEntity(crate, identifier, {"@type": kind} | properties))


def _file(crate: ROCrate, folder: Path, name: str, sha256: str) -> Any:
    file = folder / name
    properties = {
        "name": _ABOUT.get(name, file.name),
        "sha256": sha256,
        "contentSize": str(file.stat().st_size),
        "encodingFormat": _FORMATS.get(file.suffix, "application/octet-stream"),
    }
    return crate.add_file(file, name, properties=properties)


def _code(crate: ROCrate, folder: Path, result: Result) -> Any:
    code, name = result.manifest.code, Path(result.code).name
    description = (
        "The rule's script, Firnline's library and the user's code, as they were launched."
    )
    if code.git_commit:
        changes = " with uncommitted changes" if code.git_dirty else ""
        description += f" The campaign was at git commit {code.git_commit}{changes}."
    properties = {
        "@type": ["Dataset", "SoftwareSourceCode"],
        "name": f"Firnline's frozen code {name}",
        "version": name.rpartition("-")[2],
        "description": description,
        "runtimePlatform": f"Python {result.manifest.environment['python']}",
    }
    return crate.add_dataset(folder / result.code, result.code, properties=properties)


def _action(crate: ROCrate, result: Result) -> Any:
    made = result.manifest
    sources = sum(each.kind == "file" for each in made.inputs)
    description = f"Made in {len(made.jobs)} start(s) of a job."
    if sources:
        description += f" It read {sources:,} source file(s), whose checksums its manifest has."
    if taken := getattr(made, "taken_over", None):
        description += f" It {taken.in_words}."
    properties = {
        "name": f"Make {made.section}/{made.name}",
        "description": description,
        "actionStatus": "http://schema.org/CompletedActionStatus",
    }
    if ends := [job.end for job in made.jobs if job.end]:
        properties |= {"startTime": _seconds(made.jobs[0].start), "endTime": _seconds(max(ends))}
    return _entity(crate, f"#{quote(result.name.partition('/')[2])}", "CreateAction", properties)


def _seconds(moment: str) -> str:
    return datetime.fromisoformat(moment).isoformat(timespec="seconds")


def _values(crate: ROCrate, prefix: str, values: dict[str, Any]) -> list[Any]:
    return [
        _entity(
            crate,
            f"{prefix}/{quote(name, safe='')}",
            "PropertyValue",
            {"name": name, "value": value if isinstance(value, str) else json.dumps(value)},
        )
        for name, value in dotted(values).items()
        if value not in (None, [], {})
    ]
