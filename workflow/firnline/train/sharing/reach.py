"""What can run of some files, starting from a function or a command. In any doubt, it can."""

import ast
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from firnline.code.freezing.fingerprint import parse

# With these, code can reach what it does not name.
_REFLECTIVE_NAMES = {"globals", "locals", "eval", "exec", "__import__"}
_REFLECTIVE_MODULES = {"importlib", "inspect", "runpy", "pkgutil", "pydoc", "fire", "__main__"}
_REFLECTIVE_ATTRIBUTES = {"__globals__", "f_globals"}
# Importing one of these, or decorating with one, changes nothing for other code.
_QUIET_MODULES = {"matplotlib", "numpy", "pandas", "scipy", "seaborn", "sklearn", "xarray"}
_QUIET_MODULES |= sys.stdlib_module_names - {"__future__"}
_QUIET_DECORATORS = re.compile(r"(\w+\.)*(no_grad|inference_mode|cache|lru_cache)(\(\))?")

Import = ast.Import | ast.ImportFrom


class Reach:
    """Of a Python file, definitions that nothing uses are left out. Other files count whole."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        self._files = files
        self._modules: dict[str, list[str]] = {}
        self.lines: dict[str, list[ast.stmt]] = {}
        """The top-level statements of each Python file, with one name to an import."""
        for name, content in files.items():
            path = Path(name)
            module = path.parent.name if path.stem == "__init__" else path.name.partition(".")[0]
            self._modules.setdefault(module, []).append(name)
            if name.endswith(".py") or b"python" in content[:200].partition(b"\n")[0]:
                with suppress(SyntaxError, ValueError, RecursionError):
                    self.lines[name] = list(_one_name_each(parse(content).body))
        self.reached: dict[str, set[ast.stmt]] = {}
        """For each file, its statements that can run."""
        self.imported: set[str] = set()
        self.is_reflective = False
        self._followed: set[ast.stmt] = set()
        self._texts: set[str] = set()

    def statements(self, name: str) -> list[ast.stmt]:
        return [line for line in self.lines[name] if line in self.reached[name]]

    def add_reference(self, reference: str) -> None:
        file, _, function = reference.rpartition(":")
        if file in self._files:
            self.add_file(file, [function])
        elif file:
            self.is_reflective = True

    def add_file(self, name: str, wanted: Iterable[str] | None = None) -> None:
        """All of it, or what importing it runs and these of its names."""
        if name not in self.reached:
            self.reached[name] = set()
            for folder in Path(name).parents:
                if (package := str(folder / "__init__.py")) in self._files:
                    self.add_file(package)
            if name not in self.lines:
                self.add_text(self._files[name].decode(errors="replace"))
        waiting = [None if wanted is None else set(wanted)]
        while waiting:
            names = waiting.pop()
            for line in self.lines.get(name, []):
                only_for = _only_for(line)
                if line not in self._followed and (names is None or only_for in (None, *names)):
                    self._followed.add(line)
                    self.reached[name].add(line)
                    waiting.append(self._follow(line))
                elif (
                    isinstance(line, Import) and line not in self.reached[name] and self._acts(line)
                ):
                    self.reached[name].add(line)
                    self._add_import(line, is_used=False)

    def add_text(self, text: str) -> None:
        """Words such as `score.py`, `-m score`, `import score` or `score:test` may name code."""
        if text in self._texts:
            return
        self._texts.add(text)
        for module, names in self._modules.items():
            word = re.escape(module)
            inside = re.findall(rf"(?<!\w){word}[.:](\w+)", text) if module in text else []
            is_run = module in text and re.search(rf"(\.|-m\W+|(from|import)\b.*\W){word}\b", text)
            for name in names:
                if is_run or (Path(name).name in text and (inside or "." not in name)):
                    self.add_file(name)
                elif inside and name in self.lines:
                    self.add_file(name, inside)

    def _acts(self, line: Import) -> bool:
        """Whether an import may do something for code that does not use its name."""
        top = _module_parts(line)[0]
        return top in self._modules or top not in _QUIET_MODULES

    def _follow(self, line: ast.stmt) -> set[str]:
        """Add what a statement reaches in other files. Returns the names that it uses."""
        names = set()
        remarks = {node.value for node in ast.walk(line) if isinstance(node, ast.Expr)}
        for node in ast.walk(line):
            if isinstance(node, ast.Name) and node.id != "__name__":
                names.add(node.id)
            elif isinstance(node, ast.Constant) and node not in remarks:
                text = node.value if isinstance(node.value, str) else ""
                self.add_text(text)
                names.update(re.findall(r"^[.:](\w+)", text))  # As in f"{__name__}:make_env".
            elif isinstance(node, Import):
                for single in _one_name_each([node]):
                    assert isinstance(single, Import)
                    self._add_import(single, is_used=True)
            self.is_reflective |= _is_reflective(node)
        return names

    def _add_import(self, line: Import, is_used: bool) -> None:
        parts = _module_parts(line)
        self.imported.update(parts)
        self.is_reflective |= is_used and bool(_REFLECTIVE_MODULES.intersection(parts))
        for place, module in enumerate(parts, 1):
            is_named = isinstance(line, ast.ImportFrom) and place == len(parts) - 1
            wanted = [parts[-1]] if is_named and parts[-1] != "*" else None
            for name in self._modules.get(module, []):
                self.add_file(name, wanted if is_used else [])


def _one_name_each(lines: Iterable[ast.stmt]) -> Iterator[ast.stmt]:
    for line in lines:
        if isinstance(line, ast.Import):
            yield from (ast.Import([alias]) for alias in line.names)
        elif isinstance(line, ast.ImportFrom):
            yield from (ast.ImportFrom(line.module, [alias], line.level) for alias in line.names)
        else:
            yield line


def _module_parts(line: Import) -> list[str]:
    return [*filter(None, f"{getattr(line, 'module', None) or ''}.{line.names[0].name}".split("."))]


def _only_for(line: ast.stmt) -> str | None:
    """The name without whose use a statement has no effect. A main block's is never used."""
    match line:
        case ast.Import(names=[alias]) | ast.ImportFrom(names=[alias]) if alias.name != "*":
            name = alias.asname or alias.name.partition(".")[0]
        case ast.Assign(targets=[ast.Name(id=name)]) if not _does_something(line.value):
            pass
        case ast.FunctionDef(name=name) if not _does_something(line.args, line.returns):
            if not all(_QUIET_DECORATORS.fullmatch(ast.unparse(d)) for d in line.decorator_list):
                return None
        case ast.If(orelse=[]) if ast.unparse(line.test) == "__name__ == '__main__'":
            return "__name__"
        case _:
            return None
    return None if name.startswith("__") else name


def _does_something(*parts: ast.AST | None) -> bool:
    nodes = (node for part in parts if part for node in ast.walk(part))
    return any(isinstance(node, ast.Call | ast.NamedExpr) for node in nodes)


def _is_reflective(node: ast.AST) -> bool:
    if isinstance(node, ast.Attribute):
        return node.attr in _REFLECTIVE_ATTRIBUTES or ast.unparse(node) == "sys.modules"
    if isinstance(node, ast.ImportFrom):
        return node.module == "sys" and any(alias.name == "modules" for alias in node.names)
    if isinstance(node, ast.Call):
        return not node.args and getattr(node.func, "id", None) in ("vars", "dir")
    return isinstance(node, ast.Name) and node.id in _REFLECTIVE_NAMES
