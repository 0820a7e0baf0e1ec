"""Whether some code or text names a file, or a function in it. In any doubt, it does."""

import ast
import re
from dataclasses import dataclass, field
from pathlib import Path

# With these, code can call what it does not name.
_REFLECTIVE_NAMES = {"globals", "eval", "exec", "__import__"}
_REFLECTIVE_MODULES = {"importlib", "inspect", "runpy", "pkgutil", "pydoc", "__main__"}
_REFLECTIVE_MODULES |= {"fire", "jsonargparse"}  # Their command lines offer every function.
_REFLECTIVE_ATTRIBUTES = {"__globals__", "f_globals", "f_locals"}
_OPEN_SCRIPT_NAME = re.compile(r"(^|[*}]|[$%]\w+)\.(py|sh)\b")


@dataclass
class Mentions:
    """What one file, or some settings, refer to."""

    file: str = ""
    texts: list[str] = field(default_factory=list)
    """The strings of Python code, or the whole of any other text."""
    variables: set[str] = field(default_factory=set)
    imports: set[tuple[str, ...]] = field(default_factory=set)
    """Each as its parts: `from a.b import c` and `import a.b.c` give the same."""
    is_reflective: bool = False

    @classmethod
    def in_code(cls, file: str, statements: list[ast.stmt]) -> "Mentions":
        found = cls(file, is_reflective=any(map(_lists_its_module, statements)))
        nodes = [node for statement in statements for node in ast.walk(statement)]
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            found.is_reflective |= _is_reflective(node)
            match node:
                case ast.Name():
                    found.variables.add(node.id)
                case ast.Constant(value=str(text)) if node not in docstrings:
                    found.texts.append(text)
                case ast.Attribute(value=ast.Attribute(attr=owner)):
                    found.texts.append(f"{owner}.{node.attr}")  # As in `package.module.function`.
                case ast.Import():
                    found.imports.update(tuple(alias.name.split(".")) for alias in node.names)
                case ast.ImportFrom():
                    module = node.module.split(".") if node.module else []
                    found.imports.update((*module, alias.name) for alias in node.names)
        # Many trainers define an `eval` of their own.
        defined = {each.name for each in statements if isinstance(each, ast.FunctionDef)}
        found.is_reflective |= bool((found.variables - defined) & _REFLECTIVE_NAMES)
        found.is_reflective |= bool(found.modules & _REFLECTIVE_MODULES)
        return found

    @property
    def modules(self) -> set[str]:
        return {part for parts in self.imports for part in parts}

    @property
    def may_name_any_script(self) -> bool:
        """By a name that is put together, as in f"{step}.py" or `$STEP.py`."""
        return any(map(_OPEN_SCRIPT_NAME.search, self.texts))

    def names_file(self, file: str) -> bool:
        """By an import, or in words such as `score.py`, `-m score` or `score:test`."""
        module = _module_of(file)
        word = re.escape(module)
        pattern = rf"(?<!\w){word}[.:]\w|(\.|-m\W+|\b(from|import)\b.*\W){word}\b"
        return module in self.modules or any(
            module in text and (Path(file).name in text or re.search(pattern, text))
            for text in self.texts
        )

    def names_function(self, file: str, function: str) -> bool:
        """Code that holds the whole module, as after `import train`, counts as naming all in it."""
        module = _module_of(file)
        if self.file == file and function in self.variables:
            return True
        if any(_may_give(parts, file, function) for parts in self.imports):
            return True
        word = re.escape(module)
        # Code in a string that imports the module, which `from train import train` does not.
        whole = rf"(?<!from {word} )\bimport ([\w.]+, *)*(\w+\.)*{word}\b|\b{word} import \*"
        if any(module in text and re.search(whole, text) for text in self.texts):
            return True
        # The first form is that of f"{__name__}:test".
        pattern = rf"(^|(?<!\w){word}(\.py)?)[.:]{function}\b|\b(from|import)\b.*\W{word}\b"
        return any(function in text and re.search(pattern, text) for text in self.texts)


def _may_give(parts: tuple[str, ...], file: str, function: str) -> bool:
    """Whether an import gives the function, its module, or a package that holds the module."""
    module = _module_of(file)
    if f"/{'/'.join(parts)}/" in f"/{Path(file).with_suffix('')}/":
        return True
    inside = parts[parts.index(module) + 1 :] if module in parts else None
    return inside is not None and (not inside or inside[-1] in (function, "*"))


def _module_of(file: str) -> str:
    path = Path(file)
    return path.parent.name if path.stem == "__init__" else path.name.partition(".")[0]


def _is_reflective(node: ast.AST) -> bool:
    match node:
        case ast.Attribute(value=ast.Name(id="sys"), attr="modules"):
            return True
        case ast.Attribute():
            return node.attr in _REFLECTIVE_ATTRIBUTES
        case ast.ImportFrom(module="sys"):
            return any(alias.name == "modules" for alias in node.names)
        case ast.alias(name="sys", asname=str()):
            return True
    return False


def _lists_its_module(node: ast.AST) -> bool:
    """Inside a function, `locals()` and its like list only that function's variables."""
    match node:
        case ast.FunctionDef(args=arguments, decorator_list=decorators):
            return any(map(_lists_its_module, [arguments, *decorators]))
        case ast.Call(func=ast.Name(id="locals" | "vars" | "dir"), args=[]):
            return True
    return any(map(_lists_its_module, ast.iter_child_nodes(node)))
