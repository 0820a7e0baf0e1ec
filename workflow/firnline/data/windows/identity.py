"""Keeping the identity of windows that an upgrade has made again, the same as before."""

from contextlib import suppress

from firnline.core.errors import FirnlineError
from firnline.core.files import replace_file
from firnline.core.records.folds import fold_folder
from firnline.core.records.layout import KeyFolder, committed, key_folders
from firnline.core.records.models import Plan
from firnline.data.windows.index import INDEX, Index
from firnline.data.windows.likeness import likeness
from firnline.data.windows.settings import WindowsConfig


def keep_earlier_identity(folder: KeyFolder, fold: int | None) -> None:
    """Checkpoints name their windows by it, as RLlib's do, and would load with no others."""
    file = fold_folder(folder.path, fold) / INDEX
    plan, index = folder.plan(), Index.read(file)
    variants = [variant.settings for variant in index.variants]
    for other in key_folders(folder.results, folder.section, folder.path.parent.name):
        with suppress(FirnlineError, OSError, ValueError):  # It is damaged, or `gc` is at it.
            if committed(other.manifest()).exists() and _is_of_other_release(other.plan(), plan):
                found = likeness(folder.path, other.path, variants)
                if found.all_steps and found.differing == {"identity"}:
                    earlier = Index.read(fold_folder(other.path, fold) / INDEX).identity
                    replace_file(file, index.model_copy(update={"identity": earlier}).to_bytes())
                    return


def _is_of_other_release(other: Plan, own: Plan) -> bool:
    """With the same settings and the same code of the user's."""
    first, second = (WindowsConfig.model_validate(p.settings).model_dump() for p in (other, own))
    same_code = other.code.fingerprints == own.code.fingerprints
    return first == second and same_code and other.code.frozen != own.code.frozen
