"""The report's contents in the forms that Snakemake takes, and the page that shows them."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from jinja2 import FileSystemLoader
from snakemake.io import report
from snakemake.report.common import data_uri_from_file
from snakemake.report.html_reporter import Reporter

from firnline.core.text import printable
from firnline.planning.lenient import plan_leniently
from firnline.results.report.contents import Contents, assemble
from firnline.results.report.items import Shelf

# Snakemake would read braces as wildcards. The page takes the exact names from its own index.
_WITHOUT_BRACES = str.maketrans("{}", "()")


@dataclass(frozen=True)
class Report:
    campaign: Path
    contents: Contents

    @property
    def files(self) -> list[Any]:
        """Flagged with `report()`."""
        return [
            report(
                self._name(path),
                category=section.category,
                subcategory=printable(section.title).translate(_WITHOUT_BRACES),
                labels={"show": title},
            )
            for section in self.contents.sections
            for title, path in section.files
        ]

    def shown_by(self, plugin: Any) -> Any:
        """Any reporter but Snakemake's own is left as it is."""
        if plugin.reporter is not Reporter:
            return plugin
        return replace(plugin, reporter=partial(_with_own_page, self))

    def index(self, is_zip: bool) -> dict[str, Any]:
        """What the page's scripts know beyond the files."""
        sections = self.contents.sections
        entries = [
            {
                "category": section.category,
                "place": section.place,
                "name": section.title,
                "files": [(title, self._name(path)) for title, path in section.files],
                **section.listing,
            }
            for section in sections
        ]
        # A script may not read the files that lie beside its page, so it needs its own copy.
        files = (path for section in sections for _, path in section.files)
        copied = [path for path in files if is_zip and path.suffix == ".html"]
        return {
            "entries": entries,
            "pages": {self._name(path): data_uri_from_file(path) for path in copied},
            "facts": self.contents.comparisons.facts,
            "diffs": self.contents.comparisons.diffs(),
        }

    def _name(self, path: Path) -> str:
        return str(path).removeprefix(f"{self.campaign}/")


def draw_report(config: Path, campaign: Path, results: Path, say: Callable[[str], None]) -> Report:
    """Of the whole campaign, whatever `only=` selects."""
    shelf = Shelf(results, spare=campaign / ".snakemake" / "firnline-report")
    contents = assemble(plan_leniently(config, campaign, str(results)), config, shelf)
    for note in contents.notes:
        say(f"Report: {note}")
    return Report(campaign, contents)


def _with_own_page(drawn: Report, *args: Any, **kwargs: Any) -> Any:
    """Snakemake still gathers the files and writes the .html or .zip. Only the template is ours."""
    reporter = Reporter(*args, **kwargs)
    reporter.env.loader = FileSystemLoader(Path(__file__).with_name("browser"))
    reporter.env.globals |= {
        "campaign": printable(drawn.campaign.name),
        "description": reporter.workflow_description,
        "introduction": drawn.contents.introduction.encode(errors="backslashreplace").decode(),
        "index": json.dumps(drawn.index(not reporter.mode_embedded), separators=(",", ":")),
    }
    return reporter
