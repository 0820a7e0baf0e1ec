"""Results that an entry reaches by their path, as in `--pretrained PATH`, and not as an input."""

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from firnline.core.records.layout import KeyFolder
from firnline.core.records.models import Plan
from firnline.core.records.sources import SourceFile
from firnline.planning.keys import KEY_LENGTH


def mentioned(
    plan: Plan,
    listing: list[SourceFile],
    campaign: Path,
    results: Path,
    by_key: Mapping[str, list[KeyFolder]],
) -> Iterator[KeyFolder]:
    """Each that holds one of its source files, or whose key is part of a path in a setting."""
    for part in json.dumps(plan.settings).split("/")[1:]:
        yield from by_key.get(part[:KEY_LENGTH], [])
    for source in listing:
        path = campaign / source.name
        for spelling in (Path(os.path.normpath(path)), Path(os.path.realpath(path))):
            if spelling.is_relative_to(results):
                yield KeyFolder(results.joinpath(*spelling.relative_to(results).parts[:3]))
