"""Finding the user's code: what is named, what that imports, and what a command mentions."""

import ast
import glob
import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from firnline.code.freezing import hydra, shell
from firnline.code.freezing.fingerprint import parse
from firnline.code.freezing.frozen import environment_of, live_name
from firnline.code.freezing.imports import Import, imports_of, module_files
from firnline.code.freezing.libraries import Libraries, package_data
from firnline.code.watching.places import frozen_name, is_installed
from firnline.core.config.values import size_text
from firnline.core.errors import FirnlineError, suggest
from firnline.core.records.sources import portable

MAX_BYTES = 100 << 20
MAX_FILES = 10_000

SCRIPTS = (".py", ".sh", ".bash", ".R", ".r", ".jl", ".pl", ".m", ".lua")
_SETTINGS = (".yaml", ".yml", ".toml", ".ini", ".cfg", ".gin", ".nml")
_ON_TORCH = {"lightning", "pytorch_lightning", "lightning_fabric", "transformers", "accelerate"}
_ON_TORCH |= {"fastai", "skorch", "timm", "ignite", "stable_baselines3", "torchvision", "deepspeed"}
_NEVER_CODE = {"__pycache__", ".git", ".snakemake", ".ipynb_checkpoints", ".DS_Store"}
_NEVER_CODE |= {".mypy_cache", ".pytest_cache", ".ruff_cache"}
_FOR_DATA = "List data under `inputs:`, which is not copied."
_FOR_PACKAGES = (
    "Move its data out of the package, or install it with plain `pip install`: an installed "
    "package is recorded, and not copied."
)


class UserCode:
    """Collects files by their portable names. Each is read once, so hash and copy agree."""

    def __init__(
        self, campaign: Path, results: Path, inputs: Iterable[str], outside: Libraries
    ) -> None:
        self.scripts: set[str] = set()
        """The files that a shell runs."""
        self.library_roots: list[str] = []
        self._outside = outside
        self._packages: set[str] = set()
        self._set_by_shell: list[str] = []
        self.files: dict[str, bytes] = {}
        self.executables: set[str] = set()
        self.roots: list[str] = []
        self.environments: set[str] = set()
        self.libraries: set[str] = set()
        self._campaign = campaign
        self._results = results
        self._inputs = [Path(name) for name in inputs]
        inherited = [*os.environ.get("PYTHONPATH", "").split(os.pathsep), *sys.path]
        names = (live_name(entry, campaign) for entry in inherited)
        self._inherited = list(dict.fromkeys([".", *filter(None, names)]))

    def add_import_folder(self, path: str) -> None:
        name = portable(path, self._campaign)
        if not (self._campaign / name).is_dir():
            raise FirnlineError(f"there is no folder {name}. {self._nearby(name)}")
        self._add_root(name)
        self.add_path(name)

    def add_path(self, path: str) -> None:
        """A file, a folder or a glob."""
        name = portable(path, self._campaign)
        matches = [name] if (self._campaign / name).exists() else self._glob(name)
        if not matches:
            raise FirnlineError(f"{name} does not exist. {self._nearby(name)}")
        names = [file for match in matches for file in self._below(match)]
        self._refuse_bulk(name, names)
        for file in names:
            self._add_file(file)

    def add_reference(self, reference: str) -> None:
        file, _, attribute = reference.rpartition(":")
        name = portable(file, self._campaign)
        if not (self._campaign / name).is_file():
            raise FirnlineError(f"{name} does not exist. {self._nearby(name)}")
        package = os.path.dirname(name)
        markers = []
        while package.strip("/.") and (self._campaign / package / "__init__.py").is_file():
            markers.append(f"{package}/__init__.py")
            package = os.path.dirname(package)
        self._add_root(package or ".")
        self._add_root(".")
        for each in (*markers, name):
            self._add_file(each)
        _require_definition(name, self.files[name], attribute)

    def add_command(self, words: list[str]) -> list[str]:
        """Freeze the files that a command names. Returns it with their names in the frozen copy."""
        rewritten: list[str] = []
        self.add_import_path(" ".join(words))
        for previous, word in zip(["", *words], words, strict=False):
            if previous == "-m":
                self._follow(Import(f"{word}.__main__"), "__main__.py")
            elif re.fullmatch(r"-\w*c", previous) and Path(words[0]).name in ("sh", "bash"):
                self.add_shell(word)
            option, value = re.fullmatch(r"(--?[\w.-]+=|)(.*)", word, re.DOTALL).groups()  # type: ignore[union-attr]
            is_run = Path(words[0]).name in shell.SHELLS and all(
                each.startswith("-") for each in rewritten[1:]
            )
            frozen = self._add_mentioned(value)
            if frozen and is_run and previous:
                self._add_script(portable(value, self._campaign))
            if frozen and not previous and "/" not in frozen:
                frozen = f"./{frozen}"
            elif not frozen and self._is_missing_script(value, previous):
                raise FirnlineError(f"{value} does not exist. {self._nearby(value)}")
            rewritten.append(option + (frozen or value))
        return rewritten

    def add_shell(self, text: str, folder: str = ".") -> None:
        """Freeze the scripts that shell lines mention."""
        text = re.sub(r"(?m)^\s*#.*", "", text)
        self.add_import_path(text)
        self._refuse_live_paths(shell.without_import_folders(text))
        words = re.findall(r"[\w./+-]+", text)
        for word in words:
            if word.endswith(SCRIPTS) or "/bin/" in word:
                for candidate in (word, os.path.join(folder, word.lstrip("/"))):
                    if not os.path.isabs(candidate):
                        self._add_mentioned(candidate)
        for previous, word in zip(["", *words], words, strict=False):
            if previous == "-m" and re.fullmatch(r"[A-Za-z_][\w.]*", word):
                self._follow(Import(f"{word}.__main__"), "__main__.py")
            elif (word.endswith(_SETTINGS) and not os.path.isabs(word)) or (
                word.endswith(".py") and not is_installed(os.path.dirname(word))
            ):
                self._add_mentioned(word)

    def add_import_path(self, text: str) -> None:
        """Look for imports where these shell lines have Python look, and in their environments."""
        folders = list(shell.import_folders(text))
        inside = (live_name(entry, self._campaign) for entry in folders)
        self._outside.add_folders(folders, first=True)
        self._set_by_shell += filter(None, inside)
        for word in re.findall(r"[\w./+~-]+(?=/bin/)", text.replace("$HOME", "~")):
            if holder := environment_of(self._campaign / os.path.expanduser(word)):
                self._outside.add_environment(holder)

    def add_hydra_configs(self, command: str) -> None:
        """Last, since any file that is frozen by now may be the app."""
        apps = [n for n, text in self.files.items() if hydra.is_app(n, text)]
        command = " ".join([command, *(os.fsdecode(self.files[name]) for name in self.scripts)])
        for app in apps:
            names = list(hydra.configs_of(self._campaign, app, self.files[app], command))
            self._refuse_bulk(f"The Hydra config of {app}", names)
            for name in names:
                self._add_file(name)
            texts = [command, *(os.fsdecode(text) for text in self.files.values())]
            for target in hydra.targets_in("\n".join(texts)):
                self._follow(Import(target), app)

    def _add_script(self, name: str) -> None:
        """A file that a shell is told to run, whatever its name and its first line."""
        if name in self.files and name not in self.scripts:
            self.scripts.add(name)
            self.add_shell(self.files[name].decode(errors="replace"), os.path.dirname(name))

    def _refuse_live_paths(self, text: str) -> None:
        """`cd` into the campaign folder, or a full path to its code, would undo the freezing."""
        text = re.sub(r"\$HOME\b|\$\{HOME\}|~(?=/)", lambda _: os.path.expanduser("~"), text)
        for rest in re.findall(re.escape(str(self._campaign)) + r"(?![\w.-])([\w./+-]*)", text):
            path = self._campaign / rest.lstrip("/")
            is_code = rest.endswith(SCRIPTS) or path == self._campaign or any(path.glob("*.py"))
            if is_code and path.exists() and live_name(str(path), self._campaign):
                raise FirnlineError(
                    f"a shell line names {path}, so the job would run whatever is there when it "
                    "starts. Use a relative path: the job starts among frozen copies."
                )

    def _is_missing_script(self, word: str, previous: str) -> bool:
        interpreter = re.fullmatch(r"python[\d.]*|bash|sh|Rscript|julia", Path(previous).name)
        plain_name = re.fullmatch(r"[\w./-]+", word) and word.endswith(SCRIPTS)
        return bool(interpreter and plain_name and not (self._campaign / word).exists())

    def _add_mentioned(self, word: str) -> str | None:
        if not word or "\0" in word:
            return None
        name = portable(word, self._campaign)
        path = self._campaign / name
        outside = name.startswith(("/", "../"))
        if not os.path.isfile(path):
            return None
        if (holder := environment_of(path)) and not self._campaign.is_relative_to(holder):
            if not outside:
                self.environments.add(str(holder.relative_to(self._campaign)))
            return None
        if self._is_input(name) and not name.endswith(SCRIPTS):
            return None if outside else name
        if outside and not name.endswith(SCRIPTS + _SETTINGS):
            return None
        self._refuse_bulk(name, [name])
        self._add_file(name)
        return frozen_name(name)

    def _is_input(self, name: str) -> bool:
        return any(Path(name).is_relative_to(i) or Path(name).match(str(i)) for i in self._inputs)

    def _add_root(self, name: str) -> None:
        if name not in self.roots:
            self.roots.append(name)

    def _add_file(self, name: str) -> None:
        if name in self.files:
            return
        path = self._campaign / name
        try:
            content = self.files[name] = path.read_bytes()
        except OSError as error:
            raise FirnlineError(f"cannot read {name}: {error.strerror}.") from None
        if path.stat().st_mode & 0o100:
            self.executables.add(name)
        first_line = content[:200].partition(b"\n")[0] if content.startswith(b"#!") else b""
        if name.endswith(".py") or b"python" in first_line:
            for imported in imports_of(content):
                self._follow(imported, name)
        elif name.endswith((".sh", ".bash")) or first_line.endswith(b"sh"):
            self.scripts.add(name)
            self.add_shell(content.decode(errors="replace"), os.path.dirname(name))
        elif shell.is_shell(name, content):
            self._add_script(name)

    def _follow(self, imported: Import, importer: str) -> None:
        top = imported.module.partition(".")[0]
        beside = os.path.dirname(importer) or "."
        if imported.level:
            folders = [os.path.normpath(os.path.join(beside, *[".."] * (imported.level - 1)))]
            if (self._campaign / folders[0] / "__init__.py").is_file():
                self._add_file(os.path.normpath(f"{folders[0]}/__init__.py"))
        elif top == "firnline":
            return
        else:
            self.libraries |= {top} & {"numpy", "ray", "torch"}
            self.libraries |= {"keras"} if top in ("keras", "tensorflow") else set()
            self.libraries |= {"torch"} if top in _ON_TORCH else set()
            folders = list(dict.fromkeys([beside, *self.roots, *self._inherited]))
        # Every match is frozen, since which one wins depends on how the program is started.
        is_found = bool(imported.level)
        for folder in folders:
            found = module_files(self._campaign / folder, imported.module)
            is_package = os.path.isfile(self._campaign / folder / "__init__.py")
            is_found |= bool(found) and not (folder == beside and is_package)
            if found and folder in self._inherited and not imported.level:
                self._add_root(folder)
            for file in found:
                self._add_file(os.path.normpath(os.path.join(folder, file)))
        for folder in self._set_by_shell if not imported.level else ():
            self._add_library(self._campaign / folder, imported.module)
        if not is_found and top not in sys.stdlib_module_names:
            for root, module in self._outside.places(imported.module):
                if self._add_library(root, module):
                    break

    def _add_library(self, root: Path, module: str) -> bool:
        """What importing `module` from there runs, with the data of its package."""
        folder = portable(str(root), self._campaign)
        names = [os.path.normpath(f"{folder}/{file}") for file in module_files(root, module)]
        if names and folder not in self.library_roots:
            self.library_roots.append(folder)
        for name in names:
            self._add_file(name)
        package = os.path.normpath(f"{folder}/{module.partition('.')[0]}")
        if names and package not in self._packages and (self._campaign / package).is_dir():
            self._packages.add(package)
            more = package_data(self._campaign, list(self._below(package)))
            self._refuse_bulk(package, more, _FOR_PACKAGES)
            for name in more:
                self._add_file(name)
        return bool(names)

    def _glob(self, pattern: str) -> list[str]:
        return sorted(glob.glob(pattern, root_dir=self._campaign, recursive=True))

    def _below(self, name: str, ancestors: tuple[Path, ...] = ()) -> Iterator[str]:
        path = self._campaign / name
        if path.name in _NEVER_CODE or name.endswith((".pyc", ".swp", "~")):
            return
        if path.is_file():
            yield name
        elif path.is_dir() and (real := path.resolve()) not in (*ancestors, self._results):
            if ancestors and environment_of(path) == path:
                return
            for child in sorted(os.listdir(path)):
                yield from self._below(os.path.normpath(f"{name}/{child}"), (*ancestors, real))

    def _refuse_bulk(self, entry: str, names: list[str], fix: str = _FOR_DATA) -> None:
        size = sum((self._campaign / name).stat().st_size for name in names)
        if size > MAX_BYTES or len(names) > MAX_FILES:
            raise FirnlineError(
                f"{entry} is {size_text(size)} in {len(names):,} file(s), too much to freeze as "
                f"code (the limit is {size_text(MAX_BYTES)} or {MAX_FILES:,} files). {fix}"
            )

    def _nearby(self, name: str) -> str:
        folder = (self._campaign / name).parent
        siblings = sorted(os.listdir(folder)) if folder.is_dir() else []
        guess = suggest(os.path.basename(name), siblings)
        return guess if guess.endswith("?") else "Relative paths start at the campaign folder."


def _require_definition(file: str, content: bytes, name: str) -> None:
    """Catch a typo now, not after a night in the queue."""
    try:
        tree = parse(content)
    except (SyntaxError, ValueError) as error:
        raise FirnlineError(f"{file} is not valid Python: {error}.") from None
    defined = [node.name for node in tree.body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    bound = {"*"} if "__getattr__" in defined else set()
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            bound.add(node.name)
        elif isinstance(node, ast.alias):
            bound.add(node.asname or node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            bound.add(node.id)
    if not bound & {name, "*"}:
        raise FirnlineError(f"{file} defines no '{name}'. {suggest(name, defined)}")
