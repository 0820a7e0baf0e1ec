"""What a running statement hands on, and from which objects each part of that was computed.

The text tells only which variables are used. What they hold is observed.
"""

from __future__ import annotations

import ast
import io
import os
import warnings
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FrameType, ModuleType
from typing import Any, Iterator, NamedTuple

from .frames import attributes_of, is_float, variables_of
from .models import is_model

_UNKNOWN = object()
"""What only running the user's code would tell, such as a property."""

_MOST_ITEMS = 1000
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_INERT = (str, bytes, bool, type(None), os.PathLike, io.IOBase, ModuleType)
# Their functions only convert what they are given.
_CONVERTING = ("builtins", "io", "json", "math", "numpy", "pathlib", "posixpath", "time")


class Term(NamedTuple):
    number: Any
    """None where the statement computes it on the spot."""
    origins: list[Any]
    """Without texts, paths and conversions. A number that training left is its own origin."""


@lru_cache(maxsize=1000)
def end_of_training(code: CodeType, line: int) -> int:
    """The last line of the outermost loop, or else the call, that took a step at this line."""
    around = [each for each in _statements(code) if _spans(each, line)]
    loops = [each for each in around if isinstance(each, (ast.For, ast.While))]
    return max((each.end_lineno or line for each in loops or around[-1:]), default=line)


class Statement:
    """A frame's present one. Its variables are followed back through the lines after `since`."""

    def __init__(self, frame: FrameType, since: int, score_name: str) -> None:
        statements, line = _statements(frame.f_code), frame.f_lineno
        present, unopened = [each for each in statements if _spans(each, line)], {}
        if present and isinstance(
            present[-1], ast.With
        ):  # It opens the file that its block writes.
            unopened = {_variable(item.optional_vars): None for item in present[-1].items}
            present = list(_nested(present[-1]))
        self._present = [each for each in present if not hasattr(each, "body")]
        last = max((each.lineno for each in self._present), default=0)
        self._before = [each for each in statements if since < each.lineno <= last]
        self._variables = {**frame.f_builtins, **frame.f_globals, **variables_of(frame), **unopened}
        self._score_name = score_name

    def returned(self) -> list[Term]:
        returns = (each for each in self._present if isinstance(each, ast.Return))
        return [term for each in returns for term in self._terms(each)]

    def written(self) -> list[Term]:
        found: list[Term] = []
        for each in self._present:
            if isinstance(each, ast.Expr) and isinstance(each.value, ast.Call):
                writer, *parts = self._parts(each.value)
                parts += [writer] if is_model(self._value(writer)) else []
            else:
                parts = [getattr(each, "value", None) or each]
            found += (term for part in parts for term in self._terms(part))
        return found

    def _terms(self, node: ast.AST, followed: tuple[str, ...] = ()) -> Iterator[Term]:
        if _variable(node):
            yield from self._terms_of_variable(node, followed)
            return
        parts = [[*self._terms(part, followed)] for part in self._parts(node)]
        inner = [term for terms in parts for term in terms]
        if isinstance(node, ast.Call) and any(term.number is None for term in parts[0]):
            yield Term(None, [origin for term in inner for origin in term.origins])
        else:
            yield from inner

    def _terms_of_variable(self, node: ast.AST, followed: tuple[str, ...]) -> Iterator[Term]:
        name, value = _variable(node), self._value(node)
        if name in followed:
            return
        sources = [] if is_model(value) else list(self._sources(name))
        terms = [term for each in sources for term in self._terms(each, (*followed, name))]
        if not sources:
            yield from self._terms_in(value)
        elif is_float(value) or type(value) is int:
            yield Term(value, [origin for term in terms for origin in term.origins])
        else:
            yield from terms

    def _terms_in(self, value: Any, depth: int = 2) -> Iterator[Term]:
        if is_float(value) or type(value) is int:
            yield Term(value, [value])
        elif depth and issubclass(type(value), (dict, list, tuple)):
            items = _items(value, self._score_name)[-_MOST_ITEMS:]
            yield from (term for each in items for term in self._terms_in(each, depth - 1))
        elif not (issubclass(type(value), _INERT) or _is_conversion(value)):
            yield Term(None, [value])

    def _sources(self, name: str) -> Iterator[ast.AST]:
        """What was assigned to a variable, or put into it."""
        is_container = type(self._variables.get(name)) in (list, dict)
        for each in self._before:
            if isinstance(each, (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.For)):
                targets = each.targets if isinstance(each, ast.Assign) else [each.target]
                parts = (part for target in targets for part in getattr(target, "elts", [target]))
                source = each.iter if isinstance(each, ast.For) else each.value
                if source and name in map(_variable, parts):
                    yield source
            elif is_container and isinstance(call := getattr(each, "value", None), ast.Call):
                yield from call.args if _variable(call.func) == name else ()

    def _parts(self, node: ast.AST) -> list[ast.AST]:
        """Of a call, the first is what it calls. Of a mapping, the score stands for all."""
        if isinstance(node, ast.Dict):
            keys = [getattr(key, "value", None) for key in node.keys]
            if self._score_name in keys:
                return [node.values[keys.index(self._score_name)]]
        if isinstance(node, ast.Call):
            callee = node.func
            if isinstance(callee, ast.Attribute) and self._value(callee) is _UNKNOWN:
                callee = callee.value  # A method counts as its object.
            return [callee, *node.args, *node.keywords]
        return list(ast.iter_child_nodes(node))

    def _value(self, node: ast.AST) -> Any:
        if isinstance(node, ast.Name):
            return self._variables.get(node.id, _UNKNOWN)
        if isinstance(node, ast.Attribute):
            return attributes_of(self._value(node.value)).get(node.attr, _UNKNOWN)
        if not isinstance(node, ast.Subscript):
            return _UNKNOWN
        holder, index = self._value(node.value), node.slice
        if type(holder) in (dict, list, tuple):
            with suppress(LookupError, TypeError, ValueError):
                # Python 3.8 puts a node around the index.
                return holder[ast.literal_eval(index if hasattr(index, "lineno") else index.value)]  # type: ignore[attr-defined]
        return holder


def _variable(node: ast.AST | None) -> str:
    """`state` of `state.scores["val"]`. Empty for any other kind of expression."""
    while isinstance(node, (ast.Attribute, ast.Subscript)):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


def _items(container: Any, score_name: str) -> list[Any]:
    if issubclass(type(container), dict):
        has_score = dict.__contains__(container, score_name)
        return [dict.get(container, score_name)] if has_score else [*dict.values(container)]
    return [*(list if issubclass(type(container), list) else tuple).__iter__(container)]


def _is_conversion(value: Any) -> bool:
    module = getattr(value, "__module__", None) if callable(value) else None
    return str(module).partition(".")[0] in _CONVERTING


def _spans(statement: ast.stmt, line: int) -> bool:
    return statement.lineno <= line <= (statement.end_lineno or 0)


@lru_cache(maxsize=1000)
def _statements(code: CodeType) -> list[ast.stmt]:
    """Those of a function or a module, outer before inner, without those of its own functions."""
    tree = _tree(code.co_filename)
    if code.co_name == "<module>":
        return list(_nested(tree))
    for each in ast.walk(tree):
        if isinstance(each, ast.FunctionDef) and each.name == code.co_name:
            first = each.decorator_list[0].lineno if each.decorator_list else each.lineno
            if first == code.co_firstlineno:
                return list(_nested(each))
    return []


def _nested(node: ast.AST) -> Iterator[ast.stmt]:
    for each in ast.iter_child_nodes(node):
        if isinstance(each, ast.stmt):
            yield each
        if not isinstance(each, (ast.expr, *_DEFINITIONS)):
            yield from _nested(each)


@lru_cache(maxsize=100)
def _tree(file: str) -> ast.Module:
    with open(file, "rb") as source, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Python has shown them once.
        return ast.parse(source.read())
