"""Windows by the folder of their key, or of their entry."""

from os import PathLike
from pathlib import Path
from typing import Any

from firnline.errors import FirnlineError
from firnline.windows import reader
from firnline.windows.index import INDEX


def open_windows(path: str | PathLike[str], **variant: Any) -> reader.Windows:
    """Open results/windows/NAME, NAME/KEY or its manifest. `length=4` or the like picks a variant.

    Of an entry with several keys, it is the one that the config asks for.
    """
    given = Path(path).expanduser()
    keys = sorted(index.parent for index in given.glob(f"*/{INDEX}"))
    if len(keys) > 1:
        keys = [_in_config(given.resolve(), keys)]
    return reader.open_windows(keys[0] if keys else given, **variant)


def _in_config(entry: Path, keys: list[Path]) -> Path:
    from firnline.notebook.campaign import chooser

    for place in (entry, None):
        try:
            asked = chooser(place).campaign().entries.get(("windows", entry.name), [])
        except FirnlineError:
            continue
        if len(asked) == 1 and asked[0].folder.path.parent == entry and asked[0].finished:
            return asked[0].folder.path
    raise FirnlineError(
        f"{entry} holds {len(keys)} keys, and the config asks for none of them. Name one: "
        f"{', '.join(key.name for key in keys[:20])}."
    )
