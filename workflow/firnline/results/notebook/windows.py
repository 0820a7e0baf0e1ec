"""Windows by the folder of their key, or of their entry."""

from os import PathLike
from pathlib import Path
from typing import Any

from firnline.core.errors import FirnlineError
from firnline.core.records.layout import KeyFolder, committed
from firnline.data.windows import reader


def open_windows(path: str | PathLike[str], **variant: Any) -> reader.Windows:
    """Open results/windows/NAME, NAME/KEY or its manifest. `length=4` or the like picks a variant.

    Of an entry with several keys, it is the one that the config asks for.
    """
    given = Path(path).expanduser()
    inner = (KeyFolder(plan.parent) for plan in sorted(given.glob("*/plan.json")))
    keys = [key.path for key in inner if committed(key.manifest()).exists()]
    if len(keys) > 1:
        keys = [_in_config(given.resolve(), keys)]
    return reader.open_windows(keys[0] if keys else given, **variant)


def _in_config(entry: Path, keys: list[Path]) -> Path:
    from firnline.results.notebook.campaign import asked_keys

    asked = [key.path for key in asked_keys(entry.parents[1]) if key.path.parent == entry]
    if len(asked) == 1 and asked[0].name in (key.name for key in keys):
        return asked[0]
    raise FirnlineError(
        f"{entry} holds {len(keys)} keys, and the config asks for none of them. Name one: "
        f"{', '.join(key.name for key in keys[:20])}."
    )
