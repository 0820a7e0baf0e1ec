"""A frozen folder, as a job uses it.

__main__.py   the rule's script
firnline/     the library, with its bytecode
campaign/     the user's code, under its usual names
frozen.json   the SHA-256 of each of these, except the bytecode
"""

import hashlib
import importlib.util
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from firnline.code.watching import compiling
from firnline.code.watching.places import frozen_name
from firnline.core.errors import FirnlineError, suggest
from firnline.core.files import is_whole_json, read_json
from firnline.core.records.models import Plan

INDEX = "frozen.json"
USER_FOLDER = "campaign"


def environment_of(path: Path) -> Path | None:
    """The virtual or conda environment that holds `path`."""
    for folder in (path, *path.parents):
        if os.path.exists(folder / "pyvenv.cfg") or os.path.isdir(folder / "conda-meta"):
            return folder
    return None


def live_name(entry: str, campaign: Path) -> str | None:
    """For an import path that leads to the campaign folder's own code, its name there."""
    for path in (Path(os.path.abspath(campaign / entry)), (campaign / entry).resolve()):
        if path.is_relative_to(campaign):
            holder = environment_of(path)
            if holder and holder != campaign and holder.is_relative_to(campaign):
                return None
            if any((folder / INDEX).exists() for folder in (path, *path.parents)):
                return None
            return str(path.relative_to(campaign))
    return None


@dataclass(frozen=True)
class FrozenCode:
    path: Path
    roots: tuple[str, ...] = ()

    @classmethod
    def of(cls, results: Path, plan: Plan) -> Self:
        return cls(results / "frozen" / plan.code.frozen, tuple(plan.code.roots))

    @property
    def user_folder(self) -> Path:
        return self.path / USER_FOLDER

    @property
    def import_path(self) -> list[str]:
        return [str(self.path), *(str(self.user_folder / root) for root in self.roots)]

    def checksums(self) -> dict[str, str]:
        return dict(read_json(self.path / INDEX)["files"])

    def check(self) -> None:
        if not is_whole_json(self.path / INDEX):
            raise FirnlineError(f"{self.path} is damaged. Delete it and launch again.")
        for name, sha256 in self.checksums().items():
            if _sha256(file := f"{self.path}/{name}") != sha256:
                raise FirnlineError(
                    f"The frozen file {file} was changed or removed. Delete {self.path} and "
                    "launch again."
                )

    def isolate(self, campaign: Path) -> None:
        """Make this process and its children import this copy, never the campaign folder."""

        def frozen_first(entries: list[str]) -> list[str]:
            # Absolute, because a relative entry would change its meaning with the working folder.
            kept = [str(campaign / e) for e in entries if live_name(e, campaign) is None]
            return list(dict.fromkeys([*self.import_path, *kept]))

        sys.path[:] = frozen_first(sys.path)
        inherited = os.environ.get("PYTHONPATH", "").split(os.pathsep)
        os.environ["PYTHONPATH"] = os.pathsep.join(frozen_first(inherited))
        os.environ[compiling.VARIABLE] = compiling.forbidding()
        compiling.write_bytecode_for_packages()

    def load(self, reference: str) -> Any:
        """What `file.py:name` names, from this copy. The module is imported once."""
        file, _, name = reference.rpartition(":")
        sys.path.extend(entry for entry in self.import_path[1:] if entry not in sys.path)
        module = _import_file(self.user_folder / frozen_name(file))
        if not hasattr(module, name):
            public = [n for n, v in vars(module).items() if callable(v) and not n.startswith("_")]
            raise FirnlineError(f"{file} defines no '{name}'. {suggest(name, public)}")
        return getattr(module, name)


def _sha256(file: str) -> str | None:
    """Each job reads hundreds of these small files, so it takes them whole."""
    try:
        with open(file, "rb", buffering=0) as opened:
            return hashlib.sha256(opened.read()).hexdigest()
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
        return None


def _import_file(path: Path) -> Any:
    """Import under the usual name where possible, so that pickles work in other processes."""
    name, folder = path.stem, path.parent
    while (folder / "__init__.py").exists() and folder.name != USER_FOLDER:
        name, folder = f"{folder.name}.{name}", folder.parent
    name = name.removesuffix(".__init__")
    try:
        usual = importlib.util.find_spec(name)
    except (ModuleNotFoundError, ValueError):
        usual = None
    if usual and usual.origin and Path(usual.origin) == path:
        return importlib.import_module(name)
    # Another module has that name, as for a user's `random.py` or a second `train.py`.
    name = f"{path.stem}_{os.fsencode(path).hex()}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
