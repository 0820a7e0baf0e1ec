"""The windows that a model meets, by `init_from` or in predictions."""

from pathlib import Path
from typing import Any

from firnline.core.errors import FirnlineError
from firnline.core.records.folds import FOLD, fold_folders
from firnline.core.records.layout import KeyFolder
from firnline.train.lineage.origin import ADAPTED, windows_of
from firnline.train.lineage.run import Run
from firnline.train.settings.variants import fold_of


def adapted_windows(
    result: KeyFolder, model: Run | None, variant: dict[str, Any] | None = None, subfolder: str = ""
) -> Path:
    """Its input `windows`; or, if the model was trained on others, a folder adapted to it.

    Each member of an ensemble has a `variant` and a `subfolder` of its own.
    """
    entry = result.input(result.plan().inputs["windows"])
    if "dataset" not in entry.plan().inputs:
        return entry.path
    own = own_windows(result, model)
    trained_on = model and windows_of(model.folder)
    if not (model and trained_on) or trained_on == own:
        return own
    from firnline.data.windows.adapted import adapt

    folder = result.path / ADAPTED / subfolder
    folder.parent.mkdir(exist_ok=True)
    adapt(own, trained_on, variant or model.best.variant, folder)
    return folder


def own_windows(result: KeyFolder, model: Run | None) -> Path:
    """Its input `windows`. Of their folds a run has its own, and predictions have the model's."""
    plan = result.plan()
    windows = result.input(plan.inputs["windows"]).path
    if not (folds := fold_folders(windows)):
        return windows
    fold = fold_of(plan)
    if fold is None and model:
        fold = model.best.variant.get(FOLD)
    if fold is not None and fold < len(folds):
        return folds[fold]
    if plan.settings.get("split") == "val":
        raise FirnlineError(
            "Each fold of these windows has its own validation split, and the model was trained on "
            "none of them. Name windows without folds, or another `split`."
        )
    return folds[0]  # All have the same test split.
