"""Finding an example in the manual by what it says, so that a page may be rearranged."""

import re

from tests.campaigns import REPO


def example(page, words):
    """The one code block of docs/PAGE.md that holds these words."""
    blocks = re.findall(r"(?ms)^```\w*\n(.*?)^```$", (REPO / f"docs/{page}.md").read_text())
    found = [block for block in blocks if words in block]
    assert len(found) == 1, f"{len(found)} blocks of docs/{page}.md hold {words!r}"
    return found[0]
