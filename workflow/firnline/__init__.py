"""Training campaigns with frozen code and exact lineage."""

from typing import TYPE_CHECKING

from firnline.exports import on_first_use

if TYPE_CHECKING:
    from firnline.calls.current import current_trial
    from firnline.calls.trial import Source, Trial
    from firnline.errors import FirnlineError
    from firnline.notebook.runs import load_results, load_run
    from firnline.notebook.windows import open_windows
    from firnline.store.dataset import open_dataset
    from firnline.windows.reader import Windows

__all__ = [
    "FirnlineError",
    "Source",
    "Trial",
    "Windows",
    "current_trial",
    "load_results",
    "load_run",
    "open_dataset",
    "open_windows",
]

# Imported on first use, so that planning and the command line start without the heavy libraries.
_HOMES = {
    "FirnlineError": "errors",
    "Source": "calls.trial",
    "Trial": "calls.trial",
    "Windows": "windows.reader",
    "current_trial": "calls.current",
    "load_results": "notebook.runs",
    "load_run": "notebook.runs",
    "open_dataset": "store.dataset",
    "open_windows": "notebook.windows",
}
__getattr__ = on_first_use(__name__, _HOMES)
