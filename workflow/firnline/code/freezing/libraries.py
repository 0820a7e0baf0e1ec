"""Where a user's own libraries lie outside the campaign folder, open to edits at any time."""

import ast
import os
import re
import site
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from firnline.code.freezing.frozen import INDEX
from firnline.code.freezing.library import SOURCE_ROOT
from firnline.code.watching.places import is_installed

_MOST_DATA = 10 << 20
_COMPUTED = re.compile(rb"import_module|__import__|iter_modules|walk_packages")
_MAPPING = re.compile(r"^MAPPING\b[^=]*= *(\{.*\})$", re.MULTILINE)
_MAPPED = re.compile(r"""map_module\((['"].+?['"]), *(['"].+?['"])\)""")


class Libraries:
    def __init__(self, campaign: Path) -> None:
        self.folders: list[Path] = []
        """In the order in which Python would search them."""
        self.packages: dict[str, Path] = {}
        """Those that `pip install -e` maps one by one: each name with its folder or file."""
        self._campaign = campaign
        self.add_folders([*os.environ.get("PYTHONPATH", "").split(os.pathsep), *sys.path[1:]])
        for folder in (*site.getsitepackages(), site.getusersitepackages()):
            self._add_editable(Path(folder))

    def places(self, module: str) -> Iterator[tuple[Path, str]]:
        """Each folder that the module may be imported from, with its name in that folder."""
        yield from ((folder, module) for folder in self.folders)
        for name, path in self.packages.items():
            if f"{module}.".startswith(f"{name}."):
                yield path.parent, path.name + module.removeprefix(name)

    def add_folders(self, entries: Iterable[str], *, first: bool = False) -> None:
        paths = (Path(os.path.normpath(self._campaign / entry)) for entry in entries)
        new = [path for path in paths if _is_editable(path)]
        self.folders = list(
            dict.fromkeys([*new, *self.folders] if first else [*self.folders, *new])
        )

    def add_environment(self, environment: Path) -> None:
        for folder in environment.glob("lib/python*/site-packages"):
            self._add_editable(folder)

    def _add_editable(self, site_folder: Path) -> None:
        for line in _path_lines(site_folder):
            if not (imported := re.match(r"import[ \t]+(_\w+)", line)):
                self.add_folders([str(site_folder / line)])
                continue
            with suppress(OSError, ValueError, SyntaxError):
                text = (site_folder / f"{imported[1]}.py").read_text()
                pairs = [tuple(map(ast.literal_eval, pair)) for pair in _MAPPED.findall(text)]
                for mapping in _MAPPING.findall(text):
                    pairs += ast.literal_eval(mapping).items()
                for name, path in pairs:
                    self.packages[name] = Path(
                        path.removesuffix("/__init__.py").removesuffix(".py")
                    )


def package_data(campaign: Path, names: list[str]) -> list[str]:
    """Of a package's files, those that it may need though no import statement names them."""
    code = [name for name in names if name.endswith(".py")]
    computes = any(_COMPUTED.search((campaign / name).read_bytes()) for name in code)
    return [
        name
        for name in names
        if (computes if name.endswith(".py") else (campaign / name).stat().st_size <= _MOST_DATA)
    ]


def _path_lines(site_folder: Path) -> Iterator[str]:
    for file in sorted(site_folder.glob("*.pth")):
        with suppress(OSError, ValueError):
            yield from (line.strip() for line in file.read_text().splitlines() if line.strip())


def _is_editable(path: Path) -> bool:
    if not os.path.isdir(path) or path == SOURCE_ROOT or is_installed(str(path)):
        return False
    return not any((folder / INDEX).exists() for folder in (path, *path.parents))
