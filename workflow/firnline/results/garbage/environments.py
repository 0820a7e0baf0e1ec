"""The kept environments that a campaign needs no more. Other campaigns may share them."""

import os
from collections.abc import Iterable
from pathlib import Path

from firnline.code.freezing import kept_environment
from firnline.core.records.layout import KeyFolder
from firnline.planning.stored import stored_result
from firnline.results.garbage import removal
from firnline.results.garbage.liveness import live_jobs


def unneeded_copies(results: Path, staying: Iterable[KeyFolder]) -> dict[Path, bool]:
    """Each with whether another campaign uses it. No launch of this one may be live."""
    copies = _references(results)
    folders = [folder for folder in staying if folder.request_file.exists()] if copies else []
    # A job that pends may be of an earlier launch than the request that is stored.
    if not copies or live_jobs(folders):
        return {}
    unfinished = (each for each in map(stored_result, folders) if not each.finished)
    needed = {Path(copy) for each in unfinished for copy in each.request.kept.values()}
    return {
        copy: bool(set(kept_environment.users(copy)) - {reference})
        for copy, reference in copies.items()
        if copy not in needed
    }


def release(results: Path, copy: Path) -> Path | None:
    """Give up this campaign's use. If it was the last, returns where the copy is set aside."""
    with kept_environment.holding(copy):
        _references(results)[copy].unlink()
        if kept_environment.users(copy):
            return None
        kept_environment.forget_users(copy)
        return removal.set_aside(copy)


def _references(results: Path) -> dict[Path, Path]:
    """By the copy that each names. A campaign that was moved here may name some that are not."""
    references = sorted(kept_environment.references_folder(results).glob("[!.]*"))
    named = {Path(os.fsdecode(reference.read_bytes())): reference for reference in references}
    return {
        copy: reference
        for copy, reference in named.items()
        if kept_environment.is_kept(copy) and copy.name == reference.name and copy.is_dir()
    }
