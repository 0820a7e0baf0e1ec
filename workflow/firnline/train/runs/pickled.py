"""Params that came back with a pickled model, as scikit-learn's do, and undid a mutation."""

import struct
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from firnline.core.config.params import dotted
from firnline.train.calls.weights import is_like_weights
from firnline.train.lineage.models import CallRecord
from firnline.train.runs.applied_params import is_odd, not_arrived

# A model's settings come before its weights, so a large pickle need not be read through.
_START = 1 << 14
_MOST_FILES = 8
_LARGEST_INDEX = 1 << 22


def kept_params(source: CallRecord, entry: CallRecord, folder: Path) -> Iterator[str]:
    """A warning for each changed param of which the new pickles hold only the source's value."""
    before, told = dotted(source.params), set(not_arrived(source, entry))
    changed = {
        name: value
        for name, value in dotted(entry.params).items()
        if isinstance(value, float) and is_odd(before.get(name)) and before[name] != value
    }
    old = set(source.files.values())
    names = [name for name, sha in entry.files.items() if sha not in old and is_like_weights(name)]
    # An unpickled optimizer keeps its first settings as defaults, and is judged by its steps.
    if not changed or len(names) > _MOST_FILES or any(not each.built for each in entry.optimizers):
        return
    saved = b"".join(_pickle_in(folder / name) for name in names)
    for name, value in changed.items():
        if name not in told and _holds(saved, before[name]) and not _holds(saved, value):
            yield (
                f"A call saved its source's {name} and not its own, so it seems to have trained "
                "with the source's, whatever the lineage says. Set it after loading, as with "
                "`set_params`, or write `mutate: false` on it."
            )


def _pickle_in(file: Path) -> bytes:
    with suppress(OSError, zipfile.BadZipFile), file.open("rb") as opened:
        start = opened.read(_START)
        if start.startswith(b"\x80"):
            return start
        if start.startswith(b"PK"):  # torch keeps its pickle apart from the tensors.
            archive = zipfile.ZipFile(opened)
            for each in archive.infolist():
                if each.filename.endswith("/data.pkl") and each.file_size <= _LARGEST_INDEX:
                    return archive.read(each)
    return b""


def _holds(pickled: bytes, value: float) -> bool:
    """As a float of Python's, or of NumPy's."""
    return any(struct.pack(order, value) in pickled for order in (">d", "<d"))
