"""Reading a report as a browser would."""

import base64
import json
import re
from html.parser import HTMLParser

from firnline.planning.lenient import plan_leniently
from firnline.results.report import contents
from firnline.results.report.items import Shelf


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.rows, self.text, self.scripts = set(), [], "", {}
        self._cell, self._script = False, None
        self.feed(html if isinstance(html, str) else html.decode())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self._script = dict(attributes).get("id") if tag == "script" else None
        if tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            self.rows[-1].append("")
            self._cell = True

    def handle_endtag(self, tag):
        self._cell, self._script = self._cell and tag not in ("td", "th"), None

    def handle_data(self, data):
        self.text += data
        if self._cell:
            self.rows[-1][-1] += data
        if self._script:
            self.scripts[self._script] = self.scripts.get(self._script, "") + data


def open_report(file):
    """The first page, and each item's bytes by category, menu entry and title."""
    html = file.read_text()
    scripts = Page(html).scripts
    results, categories = (
        json.loads(re.fullmatch(r"\s*var \w+ = (.*);\s*", scripts[name], re.DOTALL)[1])
        for name in ("results", "categories")
    )

    def items(paths):
        found = (results[path] for path in paths)
        return {
            each["labels"]["show"]: base64.b64decode(each["data_uri"].split(",")[1])
            for each in found
        }

    return Page(html[html.index("<main>") : html.index("</main>")]), {
        category: {entry: items(paths) for entry, paths in entries.items()}
        for category, entries in categories.items()
    }


def assemble(campaign):
    config = campaign.path / "config/config.yaml"
    shelf = Shelf(campaign.results, campaign.path / "spare")
    return contents.assemble(plan_leniently(config, campaign.path), config, shelf)


def files_of(made, category):
    return {t: path for s in made.sections if s.category == category for t, path in s.files}
