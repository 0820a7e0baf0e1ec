"""Training campaigns with frozen code and exact lineage."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from firnline.errors import FirnlineError
    from firnline.lineage.run import load_run
    from firnline.training.trial import Source, Trial
    from firnline.windows.reader import open_windows

__all__ = ["FirnlineError", "Source", "Trial", "load_run", "open_windows"]

# Imported on first use, so that planning and the command line start without the heavy libraries.
_HOMES = {
    "FirnlineError": "firnline.errors",
    "Source": "firnline.training.trial",
    "Trial": "firnline.training.trial",
    "load_run": "firnline.lineage.run",
    "open_windows": "firnline.windows.reader",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'firnline' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
