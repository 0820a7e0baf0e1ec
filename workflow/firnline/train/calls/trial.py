"""What a trainer is given."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import firnline
from firnline.train.calls.curve_writer import writer_of


@dataclass(frozen=True, kw_only=True)
class Source:
    """The checkpoint that a call starts from. Read it; never change it."""

    __module__ = "firnline"  # Pickles then hold the public name, which never moves.

    trial_id: str
    trial_dir: Path
    checkpoint_id: str
    checkpoint_dir: Path
    generation: int
    params: dict[str, Any]
    variant: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Trial:
    """One generation of one trial."""

    __module__ = "firnline"

    id: str
    generation: int
    """From 1."""
    params: dict[str, Any]
    seed: int
    checkpoint_dir: Path
    """Empty. What the trainer writes here is the checkpoint."""
    work_dir: Path
    """This call's scratch and working folder. It survives a retry."""
    source: Source | None = None
    """None in a trial's first call. After an exploit, `source.trial_id` is another trial's id."""
    variant: dict[str, Any] = field(default_factory=dict)
    """The settings of the window variant, such as `length`."""
    data: "firnline.Windows" = None  # type: ignore[assignment]
    """The variant's windows: `train` and `val`, and in `evaluate` also `test`.

    None without `windows:` over a dataset. The type leaves that out, so that trainers need not ask.
    """
    data_dir: Path | None = None
    """The variant's folder, for windows made by `prepare:`."""
    device: str = "cpu"
    """`cuda` if the trial has a GPU."""
    rllib: dict[str, Any] = field(default_factory=dict)
    """The sweep's `rllib:` settings. `env` is the user's class, loaded from the frozen copy."""
    curve_file: Path | None = field(default=None, repr=False, compare=False)
    """Where `log` writes. None in an evaluation, which records no curves."""

    def log(self, step: Any = None, /, **metrics: Any) -> None:
        """Record progress, as in `trial.log(step, loss=loss)`. It decides nothing.

        A value is a number, or a tensor or array that holds one. Without a step, each name counts
        its points from 1. `trial.log(step=3, loss=loss)` and `trial.log({"loss": loss})` work too.
        """
        if isinstance(step, Mapping):
            step, metrics = None, {**step, **metrics}
        if step is None:
            step = metrics.pop("step", None)
        if self.curve_file:
            writer_of(self.curve_file).log(step, metrics)
