"""What a Python file imports, found without running it."""

import ast
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from firnline.code.freezing.fingerprint import parse


class Import(NamedTuple):
    module: str
    level: int = 0
    """The number of leading dots."""


def imports_of(content: bytes) -> Iterator[Import]:
    """Every module that may be imported, at any depth. `from a import b` gives `a.b`."""
    try:
        tree = parse(content)
    except (SyntaxError, ValueError, RecursionError):
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (Import(alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            prefix = f"{node.module}." if node.module else ""
            yield from (Import(prefix + alias.name, node.level) for alias in node.names)
        elif isinstance(node, ast.Call) and node.args:
            called = getattr(node.func, "attr", getattr(node.func, "id", None))
            name = node.args[0].value if isinstance(node.args[0], ast.Constant) else None
            if called in ("import_module", "__import__") and isinstance(name, str):
                yield Import(name.lstrip("."), len(name) - len(name.lstrip(".")))


def module_files(root: Path, module: str) -> list[str]:
    """The files below `root` that importing `module` runs, its packages' `__init__` included."""
    found: list[str] = []
    folder = ""
    for part in filter(None, module.split(".")):
        if part == "*" and found:  # A package's `__all__` may name any of its modules.
            return found + [folder + file.name for file in sorted((root / folder).glob("*.py"))]
        here = folder + part
        if os.path.isfile(root / here / "__init__.py"):
            found.append(f"{here}/__init__.py")
        elif os.path.isfile(root / f"{here}.py"):
            return [*found, f"{here}.py"]
        elif not os.path.isdir(root / here):
            built = [root / f"{here}.so", *(root / folder).glob(f"{part}.*.so")]
            return found + [folder + file.name for file in built if os.path.isfile(file)]
        folder = f"{here}/"
    return found
