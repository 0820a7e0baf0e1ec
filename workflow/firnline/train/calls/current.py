"""The running call's trial, for code that is not handed it."""

import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from firnline.core.errors import FirnlineError
from firnline.core.files import read_json
from firnline.train.calls.curve_writer import close_writers
from firnline.train.calls.trial import Source, Trial

# Not a context variable: a trainer's threads and forked children belong to its call too.
_running: list[Trial] = []


def current_trial() -> Trial:
    """The trial of the running call: in a trainer of any kind, or a worker of Ray Train."""
    if _running:
        return _running[-1]
    if described := os.environ.get("FIRNLINE_TRIAL"):
        return _of_program(described)
    raise FirnlineError(
        "There is no current trial: this process is not in a call of a sweep. Call "
        "current_trial() inside the trainer, not when its file is imported, and pass what you need "
        "to Ray tasks. To try the trainer, launch its sweep."
    )


@contextmanager
def running(trial: Trial) -> Iterator[None]:
    _running.append(trial)
    try:
        yield
    finally:
        _running.pop()
        close_writers()


@functools.cache
def _of_program(file: str) -> Trial:
    facts = read_json(Path(file))
    source, data, data_dir = facts["source"], None, facts.get("data_dir")
    if reading := facts.get("windows"):
        from firnline.data.windows.reader import open_variant

        data, data_dir = (
            open_variant(data_dir, facts["variant"], seed=facts["seed"], **reading),
            None,
        )
    return Trial(
        id=facts["trial_id"],
        generation=facts["generation"],
        params=facts["params"],
        seed=facts["seed"],
        checkpoint_dir=Path(facts["checkpoint_dir"]),
        work_dir=Path(facts["work_dir"]),
        source=Source(**_with_paths(source)) if source else None,
        variant=facts["variant"],
        data=data,  # type: ignore[arg-type]
        data_dir=Path(data_dir) if data_dir else None,
        device=facts["device"],
        curve_file=Path(curves) if (curves := facts.get("curve_file")) else None,
    )


def _with_paths(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: Path(value) if name.endswith("_dir") else value for name, value in fields.items()}
