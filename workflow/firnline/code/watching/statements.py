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
from itertools import islice
from types import CodeType, FrameType, ModuleType
from typing import Any, Iterator, NamedTuple, Tuple

from .frames import attributes_of, is_number, variables_of
from .models import is_model

_UNKNOWN = object()
"""What only running the user's code would tell, such as a property."""

_Path = Tuple[Any, ...]
_MOST_ITEMS = 1000
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_LOOPS = (ast.For, ast.While)
_INERT = (str, bytes, bool, type(None), os.PathLike, io.IOBase, ModuleType)
# Their functions only convert what they are given.
_CONVERTING = ("builtins", "io", "json", "math", "numpy", "pathlib", "posixpath", "time")
_PICKING = ("min", "max", "amin", "amax")


class Term(NamedTuple):
    number: Any
    """None where the statement computes it on the spot, as it does the mean of a list."""
    origins: list[Any]
    """Without texts, paths and conversions. A number that training left is its own origin."""


@lru_cache(maxsize=1000)
def end_of_training(code: CodeType, line: int) -> int:
    """The last line of the outermost loop, or else the call, that took a step at this line."""
    around = _around(code, line, _LOOPS) or _around(code, line)[-1:]
    return max((each.end_lineno or line for each in around), default=line)


@lru_cache(maxsize=1000)
def running_bests(code: CodeType, line: int, mode: str) -> dict[_Path, bool]:
    """The variables that a loop sets only as in `best = max(best, ...)`, after its step here.

    With each, whether the pick makes a new number even of one that stays, as NumPy's does.
    """
    loops = _around(code, line, _LOOPS)
    found = {}
    for each in _nested(loops[0]) if loops else ():
        if isinstance(each, ast.Assign) and each.lineno > line and (pick := _pick(each, mode)):
            best = _path(each.targets[0])
            loop = [around for around in loops if _spans(around, each.lineno)][-1]
            if not (_is_set_anew(best, loop, mode) or _heeds_ties(best, loop)):
                found[best] = pick != (mode,)
    return found


def _pick(assignment: ast.Assign, mode: str) -> _Path:
    """The function by which it picks between its target and others. Empty if it does not."""
    target, value = _path(assignment.targets[0]), assignment.value
    called = _path(value.func) if isinstance(value, ast.Call) else ()
    is_pick = called[-1:] in ((mode,), (f"{mode}imum",))
    return called if target and is_pick and target in map(_path, ast.walk(value)) else ()


def _is_set_anew(variable: _Path, loop: ast.stmt, mode: str) -> bool:
    """Then a pick only clips one epoch's score, or takes the best of its thresholds."""
    picked = [e.targets[0] for e in _nested(loop) if isinstance(e, ast.Assign) and _pick(e, mode)]
    stored = (e for e in ast.walk(loop) if isinstance(getattr(e, "ctx", None), ast.Store))
    return any(_overlaps(_path(each), variable) for each in stored if each not in picked)


def _heeds_ties(best: _Path, loop: ast.stmt) -> bool:
    """As in `if score >= best`. Then the best may stay, and yet be that of the saved weights."""
    for each in ast.walk(loop):
        if isinstance(each, ast.Compare) and isinstance(each.ops[0], (ast.GtE, ast.LtE, ast.Eq)):
            sides = [each.left, each.comparators[0]]
            if best in map(_path, sides) and all(_literal(side) is _UNKNOWN for side in sides):
                return True
    return False


class Statement:
    """A frame's present one. Its variables are followed back through the lines after `since`."""

    def __init__(self, frame: FrameType, since: int, score_name: str) -> None:
        statements, line = _statements(frame.f_code), frame.f_lineno
        present = [each for each in statements if _spans(each, line)]
        unopened: dict[str, None] = {}
        if present and isinstance(block := present[-1], ast.With):  # It opens the file to write.
            unopened = {name: None for each in block.items for name in _path(each.optional_vars)}
            present = list(_nested(block))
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

    def _terms(self, node: ast.AST, followed: tuple[_Path, ...] = ()) -> list[Term]:
        if _path(node):
            return self._terms_of_variable(node, followed)
        parts = [self._terms(part, followed) for part in self._parts(node)]
        terms = [term for part in parts for term in part]
        if not isinstance(node, ast.Call):
            return terms
        origins = _origins(terms)
        if any(term.number is None for term in parts[0]):
            return [Term(None, origins)]
        is_pick = len(node.args) == 1 and any(name in _PICKING for name in _path(node.func))
        if is_pick and all(map(is_number, origins)):
            return [Term(each, [each]) for each in origins]
        return terms

    def _terms_of_variable(self, node: ast.AST, followed: tuple[_Path, ...]) -> list[Term]:
        path, value = _path(node), self._value(node)
        if issubclass(type(value), dict) and dict.__contains__(value, self._score_name):
            path = (*path, self._score_name)
        if path in followed:
            return []
        sources = [] if is_model(value) else list(self._sources(path))
        if sources:
            terms = [term for each in sources for term in self._terms(each, (*followed, path))]
            return [Term(value, _origins(terms))] if is_number(value) else terms
        items = islice(_items(value, self._score_name), _MOST_ITEMS)
        origins = [each for each in items if not _is_inert(each)]
        is_one_number = len(origins) == 1 and is_number(origins[0])
        return [Term(origins[0] if is_one_number else None, origins)] if origins else []

    def _sources(self, path: _Path) -> Iterator[ast.AST]:
        """What was assigned to a variable, or put into it."""
        for each in self._before:
            if isinstance(each, (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.For)):
                targets = each.targets if isinstance(each, ast.Assign) else [each.target]
                parts = (part for target in targets for part in getattr(target, "elts", [target]))
                source = each.iter if isinstance(each, ast.For) else each.value
                if source and any(_overlaps(_path(part), path) for part in parts):
                    yield source
            elif isinstance(each, ast.Expr) and isinstance(each.value, ast.Call):
                holder = self._parts(each.value)[0]
                if _overlaps(_path(holder), path) and type(self._value(holder)) in (list, dict):
                    yield from each.value.args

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
            if self._value(callee) is len:
                return [callee]
            return [callee, *node.args, *node.keywords]
        return list(ast.iter_child_nodes(node))

    def _value(self, node: ast.AST) -> Any:
        if isinstance(node, ast.Name):
            return self._variables.get(node.id, _UNKNOWN)
        if isinstance(node, ast.Attribute):
            return attributes_of(self._value(node.value)).get(node.attr, _UNKNOWN)
        if not isinstance(node, ast.Subscript):
            return _UNKNOWN
        holder, index = self._value(node.value), _index(node)
        key = self._value(index) if isinstance(index, ast.Name) else _literal(index)
        if type(holder) in (dict, list, tuple) and type(key) in (str, int):
            with suppress(LookupError, TypeError):
                return holder[key]
        return holder


def _path(node: ast.AST | None) -> _Path:
    """`("state", "scores", "val")` of `state.scores["val"]`. Empty for other expressions."""
    if isinstance(node, (ast.Attribute, ast.Subscript)):
        key = node.attr if isinstance(node, ast.Attribute) else _literal(_index(node))
        return (*holder, key) if (holder := _path(node.value)) else ()
    return (node.id,) if isinstance(node, ast.Name) else ()


def _overlaps(one: _Path, other: _Path) -> bool:
    return bool(one) and all(a == b or _UNKNOWN in (a, b) for a, b in zip(one, other))


def _index(node: ast.Subscript) -> ast.expr:
    """Python 3.8 puts a node around it."""
    index: Any = node.slice
    return index.value if type(index).__name__ == "Index" else node.slice


def _literal(node: ast.expr) -> Any:
    with suppress(TypeError, ValueError):
        return ast.literal_eval(node)
    return _UNKNOWN


def _origins(terms: list[Term]) -> list[Any]:
    return [origin for term in terms for origin in term.origins]


def _items(value: Any, score_name: str, depth: int = 3) -> Iterator[Any]:
    """Those of nested containers, the latest first. Of a mapping, the score stands for all."""
    kind = next((each for each in (dict, list, tuple) if issubclass(type(value), each)), None)
    if not (kind and depth):
        yield value
        return
    if kind is not dict:
        items = kind.__getitem__(value, slice(-_MOST_ITEMS, None))
    elif dict.__contains__(value, score_name):
        items = [dict.get(value, score_name)]
    else:
        items = [*dict.values(value)]
    for each in reversed(items):
        yield from _items(each, score_name, depth - 1)


def _is_inert(value: Any) -> bool:
    module = getattr(value, "__module__", None) if callable(value) else None
    return issubclass(type(value), _INERT) or str(module).partition(".")[0] in _CONVERTING


def _around(code: CodeType, line: int, kinds: tuple[type, ...] = (ast.stmt,)) -> list[ast.stmt]:
    """The statements that span a line, outer before inner."""
    return [each for each in _statements(code) if isinstance(each, kinds) and _spans(each, line)]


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
