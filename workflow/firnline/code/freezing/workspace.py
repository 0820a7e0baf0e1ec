"""A call's working folder: frozen code and `inputs:` under their usual names, and nothing live."""

import os
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from firnline.code.freezing.frozen import FrozenCode
from firnline.core.files import walk_files
from firnline.core.records.inputs import MOST_LINKS
from firnline.core.records.sources import SourceFile


def live_links(
    inputs: Iterable[str], listing: list[SourceFile], environments: Iterable[str], campaign: Path
) -> dict[str, Path]:
    names = [source.name for source in listing]
    if len(names) > MOST_LINKS:
        folders = [os.path.normpath(entry) for entry in inputs if (campaign / entry).is_dir()]
        prefixes = tuple(f"{folder}/" for folder in folders)
        names = folders + [name for name in names if not name.startswith(prefixes)]
    relative = [name for name in names if not name.startswith(("/", "package:"))]
    return {name: campaign / name for name in (*relative, *environments)}


def working_folder(base: Path, links: Iterable[str]) -> Path:
    """`base`, or a folder deep enough inside it for inputs such as `../data` to stay within."""
    depth = max((name.split("/").count("..") for name in links), default=0)
    return base.joinpath(*["campaign"] * depth)


def furnish(folder: Path, code: FrozenCode, links: Mapping[str, Path]) -> None:
    """Fill `folder`, leaving what an earlier attempt saved there."""
    folder.mkdir(parents=True, exist_ok=True)
    # Copies, so that a script which writes over one, or beside `__file__`, writes here.
    for name in walk_files(code.user_folder) if code.user_folder.exists() else ():
        frozen, here = code.user_folder / name, folder / name
        here.parent.mkdir(parents=True, exist_ok=True)
        here.unlink(missing_ok=True)
        shutil.copyfile(frozen, here)
        here.chmod(frozen.stat().st_mode | 0o200)
    for name, target in links.items():
        _link(Path(os.path.normpath(folder / name)), target)


def _link(here: Path, target: Path) -> None:
    if here.is_symlink() and here.readlink().is_absolute():
        here.unlink()  # The campaign folder may have moved since the last attempt.
    if not os.path.lexists(here):
        here.parent.mkdir(parents=True, exist_ok=True)
        here.symlink_to(target)
    elif here.is_dir() and target.is_dir():  # Frozen code shares this folder with data.
        for child in target.iterdir():
            if child.suffix != ".py":
                _link(here / child.name, child)


def unfurnish(folder: Path, code: FrozenCode, links: Mapping[str, Path]) -> None:
    """Take back the links and unchanged scripts, since a kept folder counts against a quota."""
    given = [Path(os.path.normpath(folder / name)) for name in links]
    given += [child for here in given if not here.is_symlink() for child in here.rglob("*")]
    taken = [here for here in given if here.is_symlink() and here.readlink().is_absolute()]
    for name in walk_files(code.user_folder) if code.user_folder.exists() else ():
        here, frozen = folder / name, code.user_folder / name
        is_copy = name.endswith(".py") and here.is_file() and folder in here.resolve().parents
        if is_copy and here.read_bytes() == frozen.read_bytes():
            taken.append(here)
    for here in taken:
        here.unlink(missing_ok=True)
    parents = {here.parent for here in taken} - {folder}
    inner = {
        above for each in parents for above in (each, *each.parents) if folder in above.parents
    }
    for above in sorted(inner, reverse=True):
        with suppress(OSError):  # The call has put something there.
            above.rmdir()
