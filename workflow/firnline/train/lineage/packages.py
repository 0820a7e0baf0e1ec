"""The versions of the installed packages that calls imported."""

from collections.abc import Iterable

Versions = dict[str, list[str]]
"""By package. It has several if a program uses several environments, or a change was accepted."""


def merged(parts: Iterable[Versions]) -> Versions:
    found: dict[str, set[str]] = {}
    for part in parts:
        for name, versions in part.items():
            found.setdefault(name, set()).update(versions)
    return {name: sorted(found[name]) for name in sorted(found)}


def differing(first: Versions, second: Versions) -> list[str]:
    """A package that only one of them imported is no difference in version."""
    return [name for name in sorted(first.keys() & second.keys()) if first[name] != second[name]]


def in_words(versions: Versions, names: list[str]) -> str:
    listed = ", ".join(f"{name} {' and '.join(versions[name])}" for name in names[:5])
    return listed + (f" and {len(names) - 5} more" if len(names) > 5 else "")
