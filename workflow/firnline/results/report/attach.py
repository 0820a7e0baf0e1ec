"""The report's contents in the forms that Snakemake takes, with users' text kept as text."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from snakemake.io import report

from firnline.core.errors import FirnlineError
from firnline.core.text import printable
from firnline.planning.lenient import plan_leniently
from firnline.results.report.contents import assemble
from firnline.results.report.items import Item, Shelf
from firnline.results.report.pages import STYLE

# Snakemake reads braces in a menu entry as wildcards, and puts it in a <script> unescaped. The
# pages themselves show the exact text.
_LOOKALIKES = str.maketrans("<>{}", "‹›❴❵")  # noqa: RUF001


@dataclass(frozen=True)
class Attachments:
    files: list[Any]
    """Flagged with `report()`."""
    description: Path
    """reStructuredText for the first page."""
    stylesheet: Path


def draw_report(
    config: Path, campaign: Path, results: Path, stylesheet: Path | None, say: Callable[[str], None]
) -> Attachments:
    """Of the whole campaign, whatever `only=` selects. `stylesheet` is the user's own."""
    frame = Item("Frame", "css", _frame(stylesheet))
    shelf = Shelf(results, spare=campaign / ".snakemake" / "firnline-report")
    contents = assemble(plan_leniently(config, campaign, str(results)), config, shelf)
    for note in contents.notes:
        say(f"Report: {note}")
    files = [
        report(
            str(path).removeprefix(f"{campaign}/"),
            category=section.category,
            subcategory=printable(section.title).translate(_LOOKALIKES),
            # The menu is sorted as text.
            labels={"show": f"{number:0{len(str(len(section.files)))}}. {title}"},
        )
        for section in contents.sections
        for number, (title, path) in enumerate(section.files, 1)
    ]
    # It passes through Jinja, which braces would steer, and then docutils, which limits lines.
    html = "".join(
        c if c.isascii() and c.isprintable() and c not in "{}" else f"&#{ord(c)};"
        for c in contents.introduction
    )
    lines = html.replace("<tr>", "\n   <tr>").replace("<p>", "\n   <p>")
    text = f".. raw:: html\n\n   {lines}\n"
    stored = shelf.put("report", [Item("Introduction", "rst", text.encode()), frame])
    return Attachments(files, *(path for _, path in stored))


def _frame(own: Path | None) -> bytes:
    """A stylesheet is all that Snakemake takes into its page, so the script travels inside it."""
    css, script = (Path(__file__).with_name(name).read_text() for name in ("frame.css", "frame.js"))
    try:
        theirs = Path(own).read_bytes() if own else b""
    except OSError as error:
        raise FirnlineError(f"The report's stylesheet cannot be read: {error}") from None
    return f"{STYLE}{css}</style><script>{script}</script><style>".encode() + theirs
