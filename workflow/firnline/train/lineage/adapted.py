"""The windows that a model meets, by `init_from` or in predictions."""

from pathlib import Path

from firnline.core.records.layout import KeyFolder
from firnline.train.lineage.origin import ADAPTED, windows_of
from firnline.train.lineage.run import Run


def adapted_windows(result: KeyFolder, model: Run | None) -> Path:
    """Its input `windows`; or, if the model was trained on others, a folder adapted to it."""
    own = result.input(result.plan().inputs["windows"])
    trained_on = model and windows_of(model.folder)
    if not (model and trained_on) or trained_on == own.path or "dataset" not in own.plan().inputs:
        return own.path
    from firnline.data.windows.adapted import adapt

    adapt(own.path, trained_on, model.best.variant, result.path / ADAPTED)
    return result.path / ADAPTED
