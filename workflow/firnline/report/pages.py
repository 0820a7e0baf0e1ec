"""Small HTML pages. Whatever is not `Markup` is escaped, so users' names and values stay text."""

import html
from collections.abc import Iterable, Sequence
from typing import Any

from firnline.text import brief

_STYLE = """
body { font: 14px/1.45 system-ui, sans-serif; color: #1f2937; margin: 1.5rem; }
h1 { font-size: 1.3rem; } h2 { font-size: 1.05rem; margin: 1.6rem 0 .4rem; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { text-align: left; vertical-align: top; padding: .25rem 1.1rem .25rem 0; }
td { border-top: 1px solid #e5e7eb; white-space: pre-line; overflow-wrap: break-word; }
pre { background: #f3f4f6; padding: 1rem; white-space: pre-wrap; }
.notice { background: #fef3c7; padding: .4rem .7rem; white-space: pre-line; }
"""


class Markup(str):
    """HTML that this module made."""


def tag(name: str, *content: Any, attributes: str = "") -> Markup:
    inner = "".join(c if isinstance(c, Markup) else html.escape(brief(c)) for c in content)
    return Markup(f"<{name}{' ' * bool(attributes)}{attributes}>{inner}</{name}>")


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> Markup:
    head = [tag("tr", *(tag("th", cell) for cell in header))] if header else []
    return tag("table", *head, *(tag("tr", *(tag("td", cell) for cell in row)) for row in rows))


def notices(texts: Iterable[str]) -> list[Markup]:
    return [tag("p", text, attributes='class="notice"') for text in texts]


def page(title: str, *parts: Markup) -> bytes:
    head = f'<meta charset="utf-8">{tag("title", title)}<style>{_STYLE}</style>'
    body = tag("body", tag("h1", title), *parts)
    text = f'<!doctype html><html lang="en"><head>{head}</head>{body}</html>'
    return text.encode(errors="backslashreplace")
