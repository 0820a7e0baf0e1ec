"""Everything that goes into a campaign's report."""

import codecs
import zipfile
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from firnline.core.checksums import digest, file_sha256
from firnline.core.errors import FirnlineError
from firnline.core.records.layout import RUNS, KeyFolder, committed
from firnline.core.records.models import Manifest
from firnline.planning.campaign import Campaign
from firnline.planning.stages.registry import stage_for
from firnline.results.diff.facts import facts_of
from firnline.results.ranking.board import rank
from firnline.results.ranking.rows import as_csv
from firnline.results.report import population, spending, standings, summaries
from firnline.results.report.comparing import Comparisons
from firnline.results.report.drawing import plain_style, png, shortened
from firnline.results.report.evaluations import evaluation_figures
from firnline.results.report.graph import dependency_graph
from firnline.results.report.grids import grid_figures, grids
from firnline.results.report.items import Item, Shelf, Stored
from firnline.results.report.listing import listing, tags_of
from firnline.results.report.order import chosen, standings_of
from firnline.results.report.origin import commits
from firnline.results.report.overview import overview
from firnline.results.report.pages import aside, link_if_shown, notices, page, table, tag
from firnline.results.report.progress import points_of_runs, progress
from firnline.results.report.run_page import run_page
from firnline.results.report.runs import RunView, title_of
from firnline.results.report.views import VIEWS, Figures, View
from firnline.results.status.survey import KeyStatus, survey
from firnline.train.lineage.run import Run

# What damaged files and huge scores raise. One such result must not cost the whole report.
_DAMAGE = (FirnlineError, OSError, ValueError, OverflowError, zipfile.BadZipFile, EOFError)
_MOST_ROWS = 2000
_MOST_GRIDS = 50


@dataclass(frozen=True)
class Section:
    category: str
    title: str
    place: str
    """Its address in the report, after `#/`."""
    files: Stored
    listing: dict[str, Any] = field(default_factory=dict)
    """For a result: what lists show of it, and what the search finds it by."""


@dataclass
class Contents:
    sections: list[Section] = field(default_factory=list)
    """In the order of the menu."""
    notes: list[str] = field(default_factory=list)
    """What is missing from the report, and why."""
    introduction: str = ""
    """HTML."""
    comparisons: Comparisons = field(default_factory=Comparisons)


def assemble(campaign: Campaign, config: Path, shelf: Shelf) -> Contents:
    with plain_style():
        return _Assembly(campaign, shelf).run(config)


class _Assembly:
    def __init__(self, campaign: Campaign, shelf: Shelf) -> None:
        status = survey(campaign)
        self._board = rank(status, campaign.results)
        self._campaign, self._shelf, self._status = campaign, shelf, status
        self._contents = Contents(notes=[*campaign.problems, *status.unreadable])
        self._with_page: set[str] = set()
        self._standings = standings_of(self._board)

    def run(self, config: Path) -> Contents:
        contents, keys = self._contents, self._status.keys
        launched = [key for key in keys if KeyFolder(Path(key.folder)).plan_file.exists()]
        runs = [key for key in launched if key.section == RUNS]
        shown, drawn = chosen(runs, self._standings)
        calls = {relative: each.run.calls for relative, each in self._standings.items()}
        points = points_of_runs({key.relative: calls.get(key.relative, 1) for key in shown})
        self._add_grids()
        paged = [*shown, *(key for key in launched if key.section != RUNS)]
        self._with_page.update(key.relative for key in paged)
        for key in paged:
            try:
                if key.section == RUNS:
                    self._add_run(key, key.relative in drawn, points[key.relative])
                else:
                    self._add_data(key)
            except _DAMAGE as error:
                self._with_page.remove(key.relative)
                contents.notes.append(f"{key.relative} is left out: {error}")
        if len(shown) < len(runs):
            contents.notes.append(f"Of {len(runs):,} runs, {len(shown):,} have a page.")
        has_figures = any(len(s.files) > 1 for s in contents.sections if s.category == "Runs")
        if has_figures and len(drawn) < len(runs):
            contents.notes.append(f"Only the leading {len(drawn):,} runs have figures.")
        self._add_leaderboard()
        self._add_cost()
        self._add_campaign(config)
        contents.introduction = "".join(
            [
                tag("h1", f"Campaign {self._campaign.folder.name}"),
                aside(f"As of {datetime.now(UTC):%Y-%m-%d %H:%M} UTC"),
                *commits(launched),
                *spending.total(self._status.cost),
                *overview(self._board, keys, contents.notes, self._with_page),
            ]
        )
        return contents

    def _add_data(self, key: KeyStatus) -> None:
        folder = KeyFolder(Path(key.folder))
        if not (file := committed(folder.manifest())).exists():
            return self._add_key(key, summaries.unfinished_page(key), [])
        manifest = Manifest.read(file)
        view = VIEWS.get(stage_for(manifest.section, manifest.settings).name, View())
        drawn = view.figures(folder.path, title_of(key))
        figures, notes = self._figures(f"{key.relative}/figures", file_sha256(file), drawn)
        self._add_key(key, view.page(key, manifest, notes), figures)

    def _add_run(self, key: KeyStatus, has_figures: bool, most_points: int) -> None:
        if not (run := RunView.of(key)):
            summary = summaries.unfinished_page(key, progress(key, None, most_points))
            return self._add_key(key, summary, [])
        figures: Stored = []
        notes: list[str] = []
        if has_figures:
            shown = run.lineage.outputs if run.lineage else [c.id for c in run.checkpoints]
            cause = digest([shown, run.title, key.synthetic])
            figures, notes = self._figures(f"{key.relative}/figures", cause, _run_figures(run))
        own = self._standings.get(key.relative)
        self._add_key(key, run_page(run, notes, own, self._with_page, most_points), figures, run)

    def _add_grids(self) -> None:
        found = list(grids(self._board))
        if len(found) > _MOST_GRIDS:
            self._contents.notes.append(f"Of {len(found):,} grids, {_MOST_GRIDS} have a figure.")
        counts, seen = Counter(grid.sweep for grid in found), Counter[str]()
        for grid in found[:_MOST_GRIDS]:
            seen[grid.sweep] += 1
            place = f"grids/{grid.sweep}/{seen[grid.sweep]}"
            figures, _ = self._figures(f"report/{place}", grid.content, grid_figures(grid))
            which = (
                f" {seen[grid.sweep]} of {counts[grid.sweep]}: {standings.task_title(grid.task)}"
            )
            title = grid.sweep + (shortened(which, 120) if counts[grid.sweep] > 1 else "")
            self._contents.sections.append(Section("Grids", title, place, figures))

    def _figures(self, place: str, cause: Any, figures: Figures) -> tuple[Stored, list[str]]:
        """`figures` is lazy. If it breaks off, what it gave is shown, and not cached."""
        items: list[Item] = []

        def draw() -> list[Item]:
            for title, figure in figures:
                items.append(Item(title, "png", png(figure)))
            return items

        try:
            return self._shelf.cached(place, cause, draw), []
        except _DAMAGE as error:
            note = f"A figure of {place.removesuffix('/figures')} cannot be drawn: {error}"
            self._contents.notes.append(note)
            return self._shelf.put(place, items), [note]

    def _add_key(
        self, key: KeyStatus, summary: bytes, figures: Stored, run: RunView | None = None
    ) -> None:
        own = self._standings.get(key.relative)
        title = ", ".join([title_of(key), *tags_of(key, own)])
        listed = listing(key, own)
        if key.section == RUNS:
            shown = Run(run.folder, run.lineage) if run and run.lineage else None
            try:
                facts = facts_of(KeyFolder(Path(key.folder)), shown)
                listed["facts"] = self._contents.comparisons.add(facts)
            except _DAMAGE as error:
                self._contents.notes.append(f"{key.relative} cannot be compared: {error}")
        category = "Runs" if key.section == RUNS else key.section.capitalize()
        pages = self._shelf.put(f"{key.relative}/figures", [Item("Summary", "html", summary)])
        self._contents.sections.append(
            Section(category, title, key.relative, pages + figures, listed)
        )

    def _add_leaderboard(self) -> None:
        board = self._board
        ranked = standings.leaderboard_page(board, self._contents.notes[-50:], self._with_page)
        items = [Item("Table", "html", ranked)]
        try:
            if figure := standings.leaderboard_figure(board):
                items.append(Item("Scores", "png", png(figure)))
        except _DAMAGE as error:
            self._contents.notes.append(f"The leaderboard's figure cannot be drawn: {error}")
        [(_, csv)] = self._shelf.put(".", [Item("Leaderboard", "csv", as_csv(board))])
        files = [*self._shelf.put("report", items), ("CSV, a row per run", csv)]
        self._contents.sections.append(Section("Leaderboard", "Leaderboard", "leaderboard", files))

    def _add_cost(self) -> None:
        item = Item("Cost", "html", spending.cost_page(self._status, self._with_page))
        self._contents.sections.append(
            Section("Cost", "Cost", "cost", self._shelf.put("report", [item]))
        )

    def _add_campaign(self, config: Path) -> None:
        keys = self._status.keys
        inputs = {key.relative: self._status.plans[key.relative].inputs for key in keys}
        rows = [_state_row(key, self._with_page) for key in sorted(keys, key=_is_well)[:_MOST_ROWS]]
        more = [f"`firnline status` shows all {len(keys):,}."] if len(keys) > len(rows) else []
        header = ("", "state", "generation", "notes")
        state = page(
            "Campaign",
            summaries.FIGURES,
            tag("h2", "State"),
            *notices([*self._contents.notes[-50:], *more]),
            table(header, rows),
        )
        raw = config.read_bytes()
        is_wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = raw.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
        items = [
            Item("DAG", "png", png(dependency_graph(keys, inputs))),
            Item("State", "html", state),
            Item("Config", "html", page(str(config), tag("pre", text))),
        ]
        files = self._shelf.put("report", items)
        self._contents.sections.append(Section("Campaign", "Campaign", "campaign", files))


def _state_row(key: KeyStatus, with_page: Collection[str]) -> tuple[str, ...]:
    notes = []
    if key.synthetic:
        notes.append("synthetic data")
    if key.current is False:
        notes.append("earlier")
    return (
        link_if_shown(f"{key.section}/{title_of(key)}", key.relative, with_page),
        key.state,
        f"{key.generation}/{key.generations}" if key.generations else "",
        "\n".join(filter(None, [*notes, key.cause, *key.differences])),
    )


def _is_well(key: KeyStatus) -> bool:
    return key.state != "failed" or key.current is False


def _run_figures(run: RunView) -> Iterator[tuple[str, Figure]]:
    if run.scheduler.is_population:
        if run.scheduler.is_search and not run.is_fresh:
            yield "Family tree", population.family_tree(run)
        yield "Scores", population.scores(run)
        if population.searched(run):
            yield "Settings" if run.is_fresh else "Schedule", population.schedule(run)
    yield from evaluation_figures(run)
