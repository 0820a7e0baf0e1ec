"""Training campaigns with frozen code and exact lineage."""

import os
from typing import TYPE_CHECKING

from firnline.code.watching.compiling import write_bytecode_for_packages
from firnline.core.lazy_imports import on_first_use
from firnline.core.records.moved_modules import forward_moved_modules

if TYPE_CHECKING:
    from firnline.core.errors import FirnlineError
    from firnline.data.store.dataset import open_dataset
    from firnline.data.windows.reader import Windows
    from firnline.results.notebook.runs import load_results, load_run
    from firnline.results.notebook.windows import open_windows
    from firnline.train.calls.current import current_trial
    from firnline.train.calls.trial import Source, Trial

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
    "FirnlineError": "core.errors",
    "Source": "train.calls.trial",
    "Trial": "train.calls.trial",
    "Windows": "data.windows.reader",
    "current_trial": "train.calls.current",
    "load_results": "results.notebook.runs",
    "load_run": "results.notebook.runs",
    "open_dataset": "data.store.dataset",
    "open_windows": "results.notebook.windows",
}
__getattr__ = on_first_use(__name__, _HOMES)

forward_moved_modules()

# In a frozen copy, which only jobs and their workers import.
if os.path.exists(f"{__path__[0]}/../frozen.json"):
    write_bytecode_for_packages()
