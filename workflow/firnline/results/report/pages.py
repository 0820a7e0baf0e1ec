"""Small HTML pages. Whatever is not `Markup` is escaped, so users' names and values stay text."""

import html
import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from firnline.core.text import brief

MOST_ROWS = 200
STYLE = Path(__file__).with_name("page.css").read_text()

_LONGEST_UNBROKEN = 30


class Markup(str):
    """HTML that this module made."""


def tag(name: str, *content: Any, attributes: str = "") -> Markup:
    inner = "".join(c if isinstance(c, Markup) else html.escape(brief(c)) for c in content)
    opening = f"{name} {attributes}" if attributes else name
    return Markup(f"<{opening}>{inner}</{name}>")


def _breakable(text: str) -> Markup:
    """A label or a path goes on to the next line between its parts, and not within a number."""
    return Markup(re.sub(r"(?<=[,/])(?=[A-Za-z])", "<wbr>", html.escape(text)))


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> Markup:
    """One that is too wide scrolls sideways, so that no number is broken across lines."""
    head = [tag("tr", *(tag("th", cell) for cell in header))] if header else []
    body = (tag("tr", *map(_cell, row)) for row in rows)
    return tag("div", tag("table", *head, *body), attributes='class="scrolls"')


def _cell(value: Any) -> Markup:
    if all(len(line) <= _LONGEST_UNBROKEN for line in brief(value).splitlines()):
        return tag("td", value)
    text = value if isinstance(value, Markup) else _breakable(brief(value))
    return tag("td", text, attributes='class="long"')


def capped_table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> list[Markup]:
    more = len(rows) - MOST_ROWS
    parts = [table(header, rows[:MOST_ROWS])]
    if more > 0:
        parts.append(tag("p", f"And {more:,} more."))
    return parts


def facts(known: dict[str, Any]) -> Markup:
    """A row for each that is not None or empty."""
    return table((), [(name, value) for name, value in known.items() if value not in (None, "")])


def folded(title: str, *content: Markup) -> Markup:
    return tag("details", tag("summary", title), *content)


def notices(texts: Iterable[str]) -> list[Markup]:
    return [tag("p", text, attributes='class="notice"') for text in texts]


def alarm(text: str) -> Markup:
    return tag("p", text, attributes='class="notice failed"')


def link(text: str, place: str) -> Markup:
    """From the first page to the item whose file's path holds `place`. frame.js follows it."""
    return tag("a", _breakable(text), attributes=f'href="#" data-opens="{html.escape(place)}"')


def page(title: str, *parts: Markup) -> bytes:
    viewport = '<meta name="viewport" content="width=device-width, initial-scale=1">'
    head = f'<meta charset="utf-8">{viewport}{tag("title", title)}<style>{STYLE}</style>'
    body = tag("body", tag("h1", _breakable(title)), *parts, attributes='class="firnline"')
    text = f'<!doctype html><html lang="en"><head>{head}</head>{body}</html>'
    return text.encode(errors="backslashreplace")


def some(names: Sequence[str], most: int = 40) -> str:
    text = ", ".join(names[:most])
    if len(names) > most:
        text += f", and {len(names) - most:,} more"
    return text


def exact(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def rounded(value: Any) -> str:
    return exact(value) if isinstance(value, list | dict) else brief(value)
