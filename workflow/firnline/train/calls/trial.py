"""What a trainer is given."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import firnline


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
