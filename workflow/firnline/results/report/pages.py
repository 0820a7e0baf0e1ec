"""Small HTML pages. Whatever is not `Markup` is escaped, so users' names and values stay text."""

import html
import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any
from urllib.parse import quote

from firnline.core.text import brief

MOST_ROWS = 200

_LONGEST_UNBROKEN = 30
_TAGS = re.compile(r"<[^>]*>")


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
    shown = _TAGS.sub("", value) if isinstance(value, Markup) else brief(value)
    if all(len(line) <= _LONGEST_UNBROKEN for line in shown.splitlines()):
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


def aside(*content: Any) -> Markup:
    return tag("p", *content, attributes='class="aside"')


def tiles(known: Mapping[str, str]) -> Markup:
    """The few figures that a page leads with."""
    each = (tag("div", tag("dt", name), tag("dd", text)) for name, text in known.items())
    return tag("dl", *each, attributes='class="tiles"')


def link(text: str, place: str) -> Markup:
    """To the page of a `Section`, whose place for a result is its `relative`."""
    address = quote(place, errors="backslashreplace")
    return tag("a", _breakable(text), attributes=f'href="#/{address}"')


def link_if_shown(text: str, place: str, with_page: Collection[str]) -> str:
    return link(text, place) if place in with_page else text


def page(title: str, *parts: Markup) -> bytes:
    """Without a style of its own, since it is shown as part of the report's one page."""
    head = f'<meta charset="utf-8">{tag("title", title)}'
    body = tag("body", tag("h1", _breakable(title)), *parts)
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
