"""Reading what earlier releases stored. No other module knows how they differed."""

from pathlib import Path


def _has_rooms(frozen: Path) -> bool:
    return (frozen / "firnline/train").is_dir()


def replay_module(frozen: Path) -> str:
    """The module that retrains a winner, in the library of this frozen folder."""
    return "firnline.train.runs.replay" if _has_rooms(frozen) else "firnline.training.replay"


def builtin_trainer_file(frozen: Path, trainer: str) -> Path:
    package = "train/builtin" if _has_rooms(frozen) else "trainers"
    return frozen / f"firnline/{package}/{trainer}.py"
