"""The campaign that a notebook belongs to."""

import sys
from functools import partial
from os import PathLike
from pathlib import Path

from firnline.errors import FirnlineError
from firnline.planning.entries import DEFAULT_CONFIG
from firnline.ranking.choice import Chooser

Place = str | PathLike[str] | None


def chooser(campaign: Place) -> Chooser:
    """`campaign` is its folder or its config file. By default it is here, or above here."""
    given = Path(campaign or ".").expanduser().resolve()
    if campaign and not given.exists():
        raise FirnlineError(f"The campaign {campaign} does not exist.")
    above = (folder for folder in (given, *given.parents) if (folder / DEFAULT_CONFIG).is_file())
    folder = next(above, given.parent if given.is_file() else given)
    config = given if given.is_file() else folder / DEFAULT_CONFIG
    return Chooser(config, folder, None, partial(print, file=sys.stderr))
