"""The share of a run's frozen code that its training can reach. In any doubt, a file counts."""

import ast
import json
import re
from collections.abc import Container, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path

from firnline.config.runs import RunSettings
from firnline.freezing.fingerprint import fingerprint, parse
from firnline.freezing.frozen import FrozenCode, frozen_name
from firnline.freezing.imports import module_files
from firnline.freezing.user_code import SCRIPTS
from firnline.records.models import Plan

# With these, code can reach what it does not name.
_REFLECTIVE_NAMES = {"globals", "locals", "eval", "exec", "__import__"}
_REFLECTIVE_MODULES = {"importlib", "inspect", "runpy", "pkgutil", "pydoc", "fire", "__main__"}
_REFLECTIVE_ATTRIBUTES = {"__globals__", "f_globals"}


@dataclass(frozen=True)
class TrainingCode:
    fingerprints: dict[str, str]
    """Without `evaluate`, and whatever else no training call can run."""
    roots: list[str]
    statements: list[ast.stmt] = field(compare=False)
    """The user's Python that training can run."""


def training_code(results: Path, plan: Plan, *, evaluating: bool = False) -> TrainingCode:
    """With `evaluating`, nothing is left out."""
    settings, folder = RunSettings.of(plan), FrozenCode.of(results, plan).user_folder
    whole = plan.code.fingerprints
    own = [name for name in whole if not name.startswith("firnline/")]
    files = {name: (folder / frozen_name(name)).read_bytes() for name in own}
    references = settings.references()

    evaluation = _Reach(files)
    evaluation.add_reference(references.pop(("evaluate",), ""))
    evaluation.add_text(" ".join(settings.commands().get("evaluate", [])))

    training = _Reach(files)
    for reference in references.values():
        training.add_reference(reference)
    text = json.dumps(plan.settings | {"evaluate": None}, ensure_ascii=False)
    for reference in references.values():
        text = text.replace(json.dumps(reference, ensure_ascii=False), "")
    training.add_text(text)
    for name in files:
        listed = any(fnmatch(name, c) or Path(name).is_relative_to(c) for c in settings.code)
        if listed or not name.endswith(SCRIPTS):
            training.add_file(name)
    for name in files.keys() - evaluation.reached.keys() - training.reached.keys():
        training.add_file(name)  # It was frozen for a reason that does not show here.

    if training.is_reflective or evaluating:
        statements = [line for tree in training.trees.values() for line in tree.body]
        return TrainingCode(whole, plan.code.roots, statements)
    prints = {name: whole[name] for name in whole if name in training.reached or name not in files}
    kept = {name: training.statements(name) for name in training.reached if name in training.trees}
    for name, lines in kept.items():
        prints[name] = fingerprint(name, ast.unparse(ast.Module(lines, [])).encode())
    # `evaluate` may add a folder to the import path. That matters only if training imports there.
    roots = [
        root
        for root in plan.code.roots
        if any(
            module_files(folder / root, module) or (folder / root / module).is_dir()
            for module in training.imported
            if module
        )
    ]
    return TrainingCode(prints, roots, [line for lines in kept.values() for line in lines])


class _Reach:
    """What can run, starting from what is added. Only plain top-level functions are left out."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        self._files = files
        self._modules: dict[str, list[str]] = {}
        self._texts: set[str] = set()
        self.trees: dict[str, ast.Module] = {}
        for name, content in files.items():
            path = Path(name)
            module = path.parent.name if path.stem == "__init__" else path.name.partition(".")[0]
            self._modules.setdefault(module, []).append(name)
            if name.endswith(".py") or b"python" in content[:200].partition(b"\n")[0]:
                with suppress(SyntaxError, ValueError, RecursionError):
                    self.trees[name] = parse(content)
        self.reached: dict[str, set[ast.stmt]] = {}
        """For each file, its statements that can run."""
        self.imported: set[str] = set()
        self.is_reflective = False

    def statements(self, name: str) -> list[ast.stmt]:
        return [line for line in self.trees[name].body if line in self.reached[name]]

    def add_reference(self, reference: str) -> None:
        file, _, function = reference.rpartition(":")
        if file in self._files:
            self.add_file(file, [function])
        elif file:
            self.is_reflective = True

    def add_file(self, name: str, functions: Container[str] | None = None) -> None:
        """All of it, or what importing it runs and these functions."""
        if name not in self.reached:
            self.reached[name] = set()
            for folder in Path(name).parents:
                if (package := str(folder / "__init__.py")) in self._files:
                    self.add_file(package)
            if name not in self.trees:
                self.add_text(self._files[name].decode(errors="replace"))
        waiting = [functions] if name in self.trees else []
        while waiting:
            wanted = waiting.pop()
            for line in self.trees[name].body:
                called = _plain_function(line)
                is_due = wanted is None or called is None or called in wanted
                if is_due and line not in self.reached[name]:
                    self.reached[name].add(line)
                    waiting.append(self._follow(line))

    def add_text(self, text: str) -> None:
        """Words such as `score.py`, `score:test` or `-m score` may name a file."""
        if text in self._texts:
            return
        self._texts.add(text)
        for module, names in self._modules.items():
            word = re.escape(module)
            if module in text and re.search(rf"(?<!\w){word}[.:]\w|(\.|-m\W+){word}\b", text):
                for name in names:
                    self.add_file(name)

    def _follow(self, line: ast.stmt) -> set[str]:
        """Add what a statement reaches in other files. Returns the names that it uses."""
        names = set()
        remarks = {node.value for node in ast.walk(line) if isinstance(node, ast.Expr)}
        for node in ast.walk(line):
            if isinstance(node, ast.Name):
                names.add(node.id)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                self.add_text("" if node in remarks else node.value)
            elif isinstance(node, ast.Import):
                for alias in node.names:
                    self._add_modules(alias.name.split("."))
            elif isinstance(node, ast.ImportFrom):
                *packages, module = (node.module or "").split(".")
                taken = [alias.name for alias in node.names]
                self._add_modules([*packages, *taken])
                self._add_modules([module], None if "*" in taken else taken)
            self.is_reflective |= _is_reflective(node)
        return names

    def _add_modules(self, modules: list[str], functions: list[str] | None = None) -> None:
        self.imported.update(modules)
        self.is_reflective |= bool(_REFLECTIVE_MODULES.intersection(modules))
        for module in modules:
            for name in self._modules.get(module, []):
                self.add_file(name, functions)


def _plain_function(line: ast.stmt) -> str | None:
    """The name of a function whose definition does nothing but bind that name."""
    if not isinstance(line, ast.FunctionDef) or line.decorator_list or line.name.startswith("__"):
        return None
    heading = (node for part in (line.args, line.returns) if part for node in ast.walk(part))
    return (
        None if any(isinstance(node, ast.Call | ast.NamedExpr) for node in heading) else line.name
    )


def _is_reflective(node: ast.AST) -> bool:
    if isinstance(node, ast.Attribute):
        return node.attr in _REFLECTIVE_ATTRIBUTES or ast.unparse(node) == "sys.modules"
    if isinstance(node, ast.ImportFrom):
        return node.module == "sys" and any(alias.name == "modules" for alias in node.names)
    if isinstance(node, ast.Call):
        return not node.args and getattr(node.func, "id", None) in ("vars", "dir")
    return isinstance(node, ast.Name) and node.id in _REFLECTIVE_NAMES
