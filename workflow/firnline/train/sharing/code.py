"""The share of a result's frozen code that training can reach."""

import ast
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path

from firnline.code.freezing.fingerprint import fingerprint
from firnline.code.freezing.frozen import FrozenCode, frozen_name
from firnline.code.freezing.imports import module_files
from firnline.code.freezing.user_code import SCRIPTS
from firnline.core.records.models import Plan
from firnline.train.settings.runs import RunSettings
from firnline.train.sharing.reach import Reach


@dataclass(frozen=True)
class ReachedCode:
    fingerprints: dict[str, str]
    roots: list[str]
    statements: list[ast.stmt] = field(compare=False)
    """The user's Python that can run."""


def training_code(results: Path, plan: Plan, texts: Iterable[str]) -> ReachedCode:
    """Without `evaluate`, and what else no training call runs. `texts` may name code too."""
    settings, files = RunSettings.of(plan), _files(results, plan)
    references = settings.references()
    evaluation, training = Reach(files), Reach(files)
    evaluation.add_reference(references.pop(("evaluate",), ""))
    evaluation.add_text(" ".join(settings.commands().get("evaluate", [])))

    written = json.dumps(plan.settings | {"evaluate": None, "variants": None}, ensure_ascii=False)
    for reference in references.values():
        training.add_reference(reference)
        written = written.replace(json.dumps(reference, ensure_ascii=False), "")
    for text in (written, *texts):
        training.add_text(text)
    # A program can enter a library in ways that do not show, as through a console script.
    whole = [*settings.code, *(settings.pythonpath if "command" in settings.commands() else [])]
    for name in files:
        listed = any(fnmatch(name, c) or Path(name).is_relative_to(c) for c in whole)
        if listed or name.startswith(("/", "../")) or not name.endswith(SCRIPTS):
            training.add_file(name)
    for name in files.keys() - evaluation.reached.keys() - training.reached.keys():
        training.add_file(name)  # It was frozen for a reason that does not show here.
    return _reached(results, plan, training)


def code_of(results: Path, plan: Plan, references: Iterable[str]) -> ReachedCode:
    """That which these functions reach."""
    reach = Reach(_files(results, plan))
    for reference in references:
        reach.add_reference(reference)
    return _reached(results, plan, reach)


def all_statements(results: Path, plan: Plan) -> list[ast.stmt]:
    return [line for lines in Reach(_files(results, plan)).lines.values() for line in lines]


def _files(results: Path, plan: Plan) -> dict[str, bytes]:
    folder = FrozenCode.of(results, plan).user_folder
    own = (name for name in plan.code.fingerprints if not _is_built_in(name))
    return {name: (folder / frozen_name(name)).read_bytes() for name in own}


def _is_built_in(name: str) -> bool:
    return name.startswith("firnline/")


def _reached(results: Path, plan: Plan, reach: Reach) -> ReachedCode:
    whole, folder = plan.code.fingerprints, FrozenCode.of(results, plan).user_folder
    if reach.is_reflective:
        return ReachedCode(whole, plan.code.roots, all_statements(results, plan))
    prints = {name: whole[name] for name in whole if name in reach.reached or _is_built_in(name)}
    kept = {name: reach.statements(name) for name in reach.reached if name in reach.lines}
    for name, lines in kept.items():
        prints[name] = fingerprint(name, ast.unparse(ast.Module(lines, [])).encode())

    def is_searched(root: Path) -> bool:
        """`evaluate` may add a folder to the import path, which training has no use for."""
        return any(module_files(root, m) or (root / m).is_dir() for m in reach.imported)

    roots = [root for root in plan.code.roots if is_searched(folder / root)]
    return ReachedCode(prints, roots, [line for lines in kept.values() for line in lines])
