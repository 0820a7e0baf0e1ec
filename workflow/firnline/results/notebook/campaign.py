"""The campaign that a notebook belongs to."""

import sys
from contextlib import suppress
from functools import partial
from os import PathLike
from pathlib import Path

from firnline.core.errors import FirnlineError
from firnline.core.records.layout import KeyFolder
from firnline.planning.entries import DEFAULT_CONFIG
from firnline.results.ranking.choice import Chooser
from firnline.results.status.finding import campaign_around

Place = str | PathLike[str] | None


def chooser(campaign: Place) -> Chooser:
    """`campaign` is its folder or its config file. By default it is here, or above here."""
    given = Path(campaign or ".").expanduser().resolve()
    if campaign and not given.exists():
        raise FirnlineError(f"The campaign {campaign} does not exist.")
    with_snakefile = (f for f in (given, *given.parents) if (f / "Snakefile").is_file())
    own = given.parent if given.is_file() else given
    folder = campaign_around(given) or next(with_snakefile, own)
    config = given if given.is_file() else folder / DEFAULT_CONFIG
    return Chooser(config, folder, None, partial(print, file=sys.stderr))


def asked_keys(results: Path) -> set[KeyFolder]:
    """Those that the config of these results asks for. It is looked for above them, then here."""
    for place in (results, None):
        with suppress(FirnlineError):
            if (campaign := chooser(place).campaign()).results == results:
                return {each.folder for made in campaign.entries.values() for each in made}
    return set()
