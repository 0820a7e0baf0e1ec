"""A run's label as people read and type it: `nn/lr=0.01,seed=2`."""

from collections.abc import Iterable, Mapping
from typing import Any

_GROUPS = ("params.", "variant.")


def run_name(sweep: str, label: Mapping[str, Any]) -> str:
    """What every command takes for the run that has this label."""
    shown = {name: value for name, value in label.items() if not _is_drawn(name, label)}
    short = short_names(shown)
    pairs = ",".join(f"{short[name]}={value_text(value)}" for name, value in shown.items())
    return f"{sweep}/{pairs}" if pairs else sweep


def short_names(names: Iterable[str]) -> dict[str, str]:
    """`lr` for `params.lr`, unless another of the names would then read the same."""
    short = {name: name.partition(".")[2] if name.startswith(_GROUPS) else name for name in names}
    taken = list(short.values())
    return {name: own if taken.count(own) == 1 else name for name, own in short.items()}


def value_text(value: Any) -> str:
    """Never rounded: two points of a grid may differ only in their fifth digit."""
    if isinstance(value, list) and value:
        return "+".join(map(value_text, value))
    if isinstance(value, dict) and value:
        return "+".join(f"{name}:{value_text(inner)}" for name, inner in value.items())
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return str(value)


def _is_drawn(name: str, label: Mapping[str, Any]) -> bool:
    """A sample's number stands for its draws, which follow it in the label."""
    names = list(label)
    return (
        "sample" in label and name.startswith("params.") and name in names[names.index("sample") :]
    )
