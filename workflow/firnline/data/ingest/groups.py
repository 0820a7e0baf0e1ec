"""Finding a variable, and what may be its coordinates, among the groups of a file."""

import functools
from collections.abc import Iterator

from firnline.core.errors import FirnlineError
from firnline.data.ingest.variables import Group, Variable


class Groups:
    """Those below the root are opened only if the root lacks a variable."""

    def __init__(self, root: Group) -> None:
        self.root = root

    @functools.cached_property
    def _all(self) -> dict[str, Group]:
        return {"": self.root} | self.root.below()

    def variable(self, address: str) -> Variable:
        path, _, name = address.rpartition("/")
        return (self._all[path] if path else self.root).variables[name]

    def _opened(self) -> Iterator[tuple[str, Variable]]:
        for group in vars(self).get("_all", {"": self.root}).values():
            yield from group.variables.items()

    def names(self) -> list[str]:
        """Of the fields in the groups that were opened."""
        return [name for name, v in self._opened() if v.dims != (name,) and (v.dims or v.numeric)]

    def has(self, name: str) -> bool:
        """As a variable or a dimension."""
        return any(name in (own, *variable.dims) for own, variable in self._opened())

    def holding(self, name: str, chosen: str | None) -> str | None:
        """The path of the group to read a variable from."""
        if not chosen and name in self.root.variables:
            return ""
        paths = [path for path, group in self._all.items() if name in group.variables]
        if chosen in paths:
            return chosen
        if len(paths) > 1 or (chosen and any(paths) and chosen not in self._all):
            raise FirnlineError(
                f"{name} is in the group(s) {', '.join(path or '/' for path in paths)}. Choose "
                f"one as in `group: {paths[-1] if not paths[0] else paths[0]}`."
            )
        return paths[0] if paths else None

    def scope(self, path: str) -> Group:
        """A group with what it sees: first its own, then its ancestors', then any other's."""
        if not path or path not in self._all:
            return self.root
        line = [other for other in self._all if not other or f"{path}/".startswith(f"{other}/")]
        variables = {n: v for other in line for n, v in self._all[other].variables.items()}
        attrs = {n: value for other in line for n, value in self._all[other].attrs.items()}
        sizes = {d: n for v in variables.values() for d, n in zip(v.dims, v.shape, strict=True)}
        others: dict[str, list[Variable]] = {}
        for other in (other for other in self._all if other not in line):
            for name, v in self._all[other].variables.items():
                if v.long_dims and tuple(map(sizes.get, v.dims)) == v.shape:
                    others.setdefault(name, []).append(v)
        alone = {name: found[0] for name, found in others.items() if len(found) == 1}
        return Group(alone | variables, attrs)
