"""A file's share of a key: what its code does, not how it is laid out or commented."""

import ast
import hashlib
import warnings
from contextlib import suppress
from typing import Any

_DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


def parse(content: bytes) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(content)


def fingerprint(name: str, content: bytes) -> str:
    if name.endswith(".py"):
        # What does not parse may be meant for another interpreter, so its bytes count.
        with suppress(SyntaxError, ValueError, RecursionError):
            content = ascii(_outline(parse(content))).encode()
    return hashlib.sha256(content).hexdigest()


def _outline(node: Any) -> Any:
    """The tree as nested lists. Unlike `ast.dump` and `ast.unparse`, alike in every Python."""
    if isinstance(node, list):
        return [_outline(item) for item in node if not _is_remark(item)]
    if isinstance(node, ast.Constant):
        return [node.value]
    if not isinstance(node, ast.AST):
        return node
    fields = dict(ast.iter_fields(node))
    if isinstance(node, ast.JoinedStr):  # Some versions add empty pieces to an f-string.
        fields["values"] = [v for v in node.values if _outline(v) != [""]]
    if isinstance(node, _DOCUMENTED):  # `pass` may give way to a docstring.
        fields["body"] = [line for line in node.body if not isinstance(line, ast.Pass)]
    outlines = ((name, _outline(value)) for name, value in sorted(fields.items()))
    # Each version adds fields, which are empty in older code.
    return [type(node).__name__, *(pair for pair in outlines if pair[1] not in (None, []))]


def _is_remark(node: Any) -> bool:
    """A docstring, or any other text that stands as a statement."""
    value = node.value if isinstance(node, ast.Expr) else None
    return isinstance(value, ast.Constant) and isinstance(value.value, str)
