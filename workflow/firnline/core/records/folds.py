"""Cross-validation. Each fold has a folder of its own, which opens like an entry's."""

from pathlib import Path

FOLD = "fold"
"""The name of its number in a variant, and in a run's label."""
FOLDS = "folds"


def fold_folder(windows: Path, fold: int | None) -> Path:
    """`windows` itself if it has no folds, or is one."""
    has_folds = fold is not None and (windows / FOLDS).is_dir()
    return windows / FOLDS / str(fold) if has_folds else windows


def fold_folders(windows: Path) -> list[Path]:
    """In order. Empty if it has no folds."""
    return [windows / FOLDS / str(fold) for fold, _ in enumerate(windows.glob(f"{FOLDS}/[0-9]*"))]
