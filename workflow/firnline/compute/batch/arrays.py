"""The folder of a job array. For each index it holds a link to that element's job folder.

So the report and the element's script lie with the job's other files, as for a single job.
"""

import shutil
import time
from contextlib import suppress
from pathlib import Path

from firnline.compute.batch.submission import last_known
from firnline.core.errors import FirnlineError
from firnline.core.records.layout import JobFolder

_KEPT_SECONDS = 24 * 3600


def new_array_folder(arrays: Path, name: str) -> Path:
    for earlier in arrays.glob("*"):
        with suppress(OSError, FirnlineError):
            if time.time() - earlier.stat().st_mtime > _KEPT_SECONDS and _is_over(earlier):
                shutil.rmtree(earlier)
    (arrays / name).mkdir(parents=True)
    return arrays / name


def _is_over(array: Path) -> bool:
    latest = (last_known(JobFolder(link)) for link in array.iterdir())
    return not any(
        known and known.may_be_live and known.name.startswith(array.name) for known in latest
    )
