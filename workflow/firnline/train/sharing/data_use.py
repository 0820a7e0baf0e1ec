"""What a trainer's code asks of `trial.data`, beyond the values of its steps."""

import ast
from collections.abc import Iterator, Sequence

POINTERS = "pointers"
"""It may depend on their numbers, which shift for later members when a dataset grows."""

_NOT_WINDOWS = {"np", "numpy", "jnp", "tf", "self"}
_GIVE_POINTERS = {"pointers", "pointer_batches", "stretches", "pointer", "to_ray"}
_TAKE_POINTERS = {"gather", "gather_targets", "frames", "physical", "climatology", "dates", "len"}
_TAKE_POINTERS |= {"truth", "forcings", "target_climatology", "target_dates"}


def uses_of(statements: Sequence[ast.stmt]) -> set[str]:
    """The attributes that it asks for, and `POINTERS` if it does more than hand them back."""
    nodes = [node for line in statements for node in ast.walk(line)]
    words = {name for node in nodes for name in _asked_for(node)} - {POINTERS}
    holders = [n for n in nodes if _word(n) in _GIVE_POINTERS and not isinstance(n, ast.Name)]
    above = {child: node for node in nodes for child in ast.iter_child_nodes(node)}
    followed: set[str] = set()
    while holders:
        names = _bound_to(holders.pop(), above)
        if names is None:
            return words | {POINTERS}
        reads = (n for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load))
        holders += [node for node in reads if node.id in names - followed]
        followed |= names
    return words


def _asked_for(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Attribute(value=owner) if _word(owner) not in _NOT_WINDOWS:
            yield node.attr
        case ast.Call(func=ast.Name(id="getattr"), args=[_, ast.Constant(value=str(name)), *_]):
            yield name
        case ast.alias():
            yield node.name


def _word(node: ast.AST) -> str:
    if isinstance(node, ast.Constant):
        return node.value if isinstance(node.value, str) else ""
    return getattr(node, "attr", None) or getattr(node, "id", "")


def _bound_to(node: ast.AST, above: dict[ast.AST, ast.AST]) -> set[str] | None:
    """The variables that get the pointers in `node`. None if they go anywhere else."""
    match user := above.get(node):
        case ast.Call(func=called) if called is not node:
            return set() if _word(called) in _TAKE_POINTERS else None
        case ast.Call() | ast.BinOp(op=ast.Add() | ast.Sub()):
            return _bound_to(user, above)
        case ast.Subscript(value=value) if value is node:
            return _bound_to(user, above)
        case (
            ast.Assign(targets=[ast.Name(id=name)])
            | ast.For(target=ast.Name(id=name))
            | ast.comprehension(target=ast.Name(id=name))
        ):
            return {name}
    return None
