"""A result's frozen code, without what is only called after training.

Files are compared whole. Left out are only a function that evaluates or predicts, and the files
that were frozen for its sake, and only as long as nothing else names them.
"""

import ast
import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path

from firnline.code.freezing.fingerprint import fingerprint, parse
from firnline.code.freezing.frozen import FrozenCode, frozen_name
from firnline.code.freezing.imports import module_files
from firnline.code.freezing.user_code import SCRIPTS
from firnline.core.records.models import Plan
from firnline.train.sharing.mentions import Mentions

# Any other decorator may hand the function to training, as one that registers it does.
_HARMLESS_DECORATOR = re.compile(r"(\w+\.)*(no_grad|inference_mode)(\(\))?")


@dataclass(frozen=True)
class TrainingCode:
    fingerprints: dict[str, str]
    roots: list[str]
    statements: list[ast.stmt] = field(compare=False)
    """The Python among it."""


def training_code(
    results: Path, plan: Plan, later: Iterable[str] = (), texts: Iterable[str] = ()
) -> TrainingCode:
    """`later` are the functions that evaluate or predict, as `file.py:name`.

    `texts` are those of other files that may name code, such as settings under `inputs:`.
    """
    folder = FrozenCode.of(results, plan).user_folder
    files = _read(results, plan)
    code = _Files(files, later)
    settings = plan.settings | {"evaluate": None, "variants": None}
    told = Mentions(texts=[json.dumps(settings, ensure_ascii=False), *texts])
    evaluation = Mentions(texts=[json.dumps(plan.settings.get("evaluate"), ensure_ascii=False)])
    # A program can enter a library in ways that do not show, as through a console script.
    listed = [*plan.settings.get("code", [])]
    if "command" in plan.settings:
        listed += plan.settings.get("pythonpath", [])

    optional = code.named_by([evaluation, *code.mentions_left_out()])
    needed = {name for name in files if name not in optional or _always_counts(name, listed)}
    while True:
        counted = code.named_by([told], needed)
        mentions = [told, *map(code.mentions, counted)]
        if any(each.is_reflective for each in mentions):
            return TrainingCode(plan.code.fingerprints, plan.code.roots, code.all_statements)
        if len(counted) < len(files) and any(each.may_name_any_script for each in mentions):
            needed = set(files)
        elif not code.put_back_named(mentions):
            break

    # An evaluation may add a folder to the import path, which training has no use for.
    imported = {module for each in mentions for module in each.modules}
    roots = [root for root in plan.code.roots if _offers_any(folder / root, imported)]
    prints = {name: code.fingerprint(name) for name in counted}
    return TrainingCode(prints, roots, [line for name in counted for line in code.statements(name)])


def all_statements(results: Path, plan: Plan) -> list[ast.stmt]:
    return _Files(_read(results, plan), ()).all_statements


def _read(results: Path, plan: Plan) -> dict[str, bytes]:
    folder = FrozenCode.of(results, plan).user_folder
    return {name: (folder / frozen_name(name)).read_bytes() for name in plan.code.fingerprints}


class _Files:
    """The user's files, less some functions."""

    def __init__(self, files: Mapping[str, bytes], left_out: Iterable[str]) -> None:
        self._files = files
        self._python: dict[str, list[ast.stmt]] = {}
        for name, content in files.items():
            if name.endswith(".py") or b"python" in content[:200].partition(b"\n")[0]:
                with suppress(SyntaxError, ValueError, RecursionError):
                    self._python[name] = parse(content).body
        self._left_out = {
            statement: file
            for file, _, function in (reference.rpartition(":") for reference in left_out)
            for statement in self._python.get(file, [])
            if isinstance(statement, ast.FunctionDef) and statement.name == function
            if all(_HARMLESS_DECORATOR.fullmatch(ast.unparse(d)) for d in statement.decorator_list)
        }
        self._mentions: dict[str, Mentions] = {}

    @property
    def all_statements(self) -> list[ast.stmt]:
        return [statement for body in self._python.values() for statement in body]

    def statements(self, name: str) -> list[ast.stmt]:
        kept: list[ast.stmt] = []
        for statement in self._python.get(name, []):
            if isinstance(statement, ast.FunctionDef) and statement in self._left_out:
                kept += _run_when_defined(statement)
            else:
                kept.append(statement)
        return kept

    def fingerprint(self, name: str) -> str:
        if name not in self._python:
            return fingerprint(name, self._files[name])
        return fingerprint(name, ast.unparse(ast.Module(self.statements(name), [])).encode())

    def mentions(self, name: str) -> Mentions:
        if name not in self._python:
            return Mentions(name, [self._files[name].decode(errors="replace")])
        if name not in self._mentions:
            self._mentions[name] = Mentions.in_code(name, self.statements(name))
        return self._mentions[name]

    def mentions_left_out(self) -> list[Mentions]:
        return [Mentions.in_code(file, [function]) for function, file in self._left_out.items()]

    def named_by(self, first: list[Mentions], known: Iterable[str] = ()) -> set[str]:
        """The `known` files, those that they or `first` name, those that these name, and so on."""
        found = set(known)
        waiting = [*first, *map(self.mentions, found)]
        while waiting:
            named = set(filter(waiting.pop().names_file, self._files.keys() - found))
            found |= named
            waiting += map(self.mentions, named)
        return found

    def put_back_named(self, mentions: list[Mentions]) -> bool:
        """Stop leaving out each function that these name. Returns whether there was one."""
        named = [
            function
            for function, file in self._left_out.items()
            if any(each.names_function(file, function.name) for each in mentions)
        ]
        for function in named:
            self._mentions.pop(self._left_out.pop(function), None)
        return bool(named)


def _run_when_defined(function: ast.FunctionDef) -> list[ast.stmt]:
    """The calls in its defaults and annotations, which Python makes when it imports the file."""
    header = [function.args, *filter(None, [function.returns])]
    nodes = (node for part in header for node in ast.walk(part))
    return [ast.Expr(node) for node in nodes if isinstance(node, ast.Call | ast.NamedExpr)]


def _always_counts(name: str, listed: list[str]) -> bool:
    """What the config lists, libraries outside the campaign folder, and all that is no script."""
    is_listed = any(fnmatch(name, path) or Path(name).is_relative_to(path) for path in listed)
    is_outside = name.startswith(("/", "../"))
    return is_listed or is_outside or not name.endswith(SCRIPTS)


def _offers_any(root: Path, modules: set[str]) -> bool:
    return any(module_files(root, module) or (root / module).is_dir() for module in modules)
