"""Everything that goes into a campaign's report."""

import codecs
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from matplotlib.figure import Figure

from firnline.errors import FirnlineError
from firnline.planning.campaign import Campaign
from firnline.ranking.board import Ranking, rank
from firnline.ranking.rows import as_csv
from firnline.records.layout import RUNS, KeyFolder, committed
from firnline.records.models import Manifest
from firnline.report import population, standings, summaries
from firnline.report.drawing import SYNTHETIC, plain_style, png, shortened
from firnline.report.evaluations import evaluation_figures
from firnline.report.graph import dependency_graph
from firnline.report.items import Item, Shelf, Stored
from firnline.report.pages import notices, page, table, tag
from firnline.report.runs import RunView, title_of
from firnline.report.views import VIEWS, Figures, View
from firnline.stages.registry import stage_for
from firnline.status.survey import KeyStatus, survey
from firnline.storage.checksums import digest, file_sha256

MOST_RUNS = 200
"""That get figures. Each adds about 300 KB to a page that is meant to be sent."""

# What damaged or missing files raise. One such result must not cost the whole report.
_DAMAGE = (FirnlineError, OSError, ValueError, zipfile.BadZipFile, EOFError)
_MOST_ROWS = 2000
# Snakemake centres the first page, and would cut off the top of a tall one.
_SCROLLING = 'style="max-height: 90vh; overflow: auto"'


@dataclass(frozen=True)
class Section:
    category: str
    title: str
    files: Stored


@dataclass
class Contents:
    sections: list[Section] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What is missing from the report, and why."""
    introduction: str = ""
    """HTML."""


def assemble(campaign: Campaign, config: Path, shelf: Shelf) -> Contents:
    with plain_style():
        return _Assembly(campaign, shelf).run(config)


class _Assembly:
    def __init__(self, campaign: Campaign, shelf: Shelf) -> None:
        status = survey(campaign)
        self._board = rank(status, campaign.results)
        self._campaign, self._shelf, self._keys = campaign, shelf, status.keys
        self._contents = Contents(notes=[*campaign.problems, *status.unreadable])

    def run(self, config: Path) -> Contents:
        notes, board, started = self._contents.notes, self._board, []
        for key in self._keys:
            try:
                if key.stage != RUNS:
                    self._add_data(key)
                elif RunView.of(key):
                    started.append(key)
            except _DAMAGE as error:
                notes.append(f"{key.relative} is left out: {error}")
        for key in _most_wanted(started, board):
            if run := RunView.of(key):
                self._add_run(run)
        if len(started) > MOST_RUNS:
            notes.append(f"Of {len(started):,} runs, the leading {MOST_RUNS} have figures.")
        if due := sum(bool(key.current) and key.state != "finished" for key in self._keys):
            notes.append(f"{due:,} of the config's results are not finished. See Campaign.")
        self._add_leaderboard(board)
        self._add_campaign(config)
        marks = [f"{SYNTHETIC} is used, and marked."] * any(key.synthetic for key in self._keys)
        told = (tag("p", tag("mark", shortened(note, 400))) for note in [*marks, *notes[-10:]])
        parts = [tag("h2", "Firnline campaign"), *told, *standings.leaders(board)]
        self._contents.introduction = tag("div", *parts, attributes=_SCROLLING)
        return self._contents

    def _add_data(self, key: KeyStatus) -> None:
        folder = KeyFolder(Path(key.folder))
        if not (file := committed(folder.manifest())).exists():
            return
        manifest = Manifest.read(file)
        view = VIEWS.get(stage_for(manifest.stage, manifest.settings).name, View())
        drawn = view.figures(folder.path, title_of(key))
        figures, notes = self._figures(key, file_sha256(file), drawn)
        self._add_key(key.stage.capitalize(), key, view.page(key, manifest, notes), figures)

    def _add_run(self, run: RunView) -> None:
        shown = run.lineage.outputs if run.lineage else [c.id for c in run.checkpoints]
        cause = digest([shown, run.title, run.status.synthetic])
        figures, notes = self._figures(run.status, cause, _run_figures(run))
        self._add_key("Runs", run.status, summaries.run_page(run, notes), figures)

    def _figures(self, key: KeyStatus, cause: str, figures: Figures) -> tuple[Stored, list[str]]:
        """`figures` is lazy. If it breaks off, what it gave is shown, and not cached."""
        items: list[Item] = []

        def draw() -> list[Item]:
            for title, figure in figures:
                items.append(Item(title, "png", png(figure)))
            return items

        try:
            return self._shelf.cached(f"{key.relative}/figures", cause, draw), []
        except _DAMAGE as error:
            note = f"A figure of {key.relative} cannot be drawn: {error}"
            self._contents.notes.append(note)
            return self._shelf.put(f"{key.relative}/figures", items), [note]

    def _add_key(self, category: str, key: KeyStatus, summary: bytes, figures: Stored) -> None:
        marks = ", earlier" * (key.current is False) + ", synthetic" * key.synthetic
        pages = self._shelf.put(f"{key.relative}/figures", [Item("Summary", "html", summary)])
        self._contents.sections.append(Section(category, title_of(key) + marks, pages + figures))

    def _add_leaderboard(self, board: Ranking) -> None:
        items = [
            Item("Table", "html", standings.leaderboard_page(board, self._contents.notes[-50:]))
        ]
        if figure := standings.leaderboard_figure(board):
            items.append(Item("Scores", "png", png(figure)))
        [(_, csv)] = self._shelf.put(".", [Item("Leaderboard", "csv", as_csv(board))])
        files = [*self._shelf.put("report", items), ("CSV, a row per run", csv)]
        self._contents.sections.append(Section("Leaderboard", "All runs", files))

    def _add_campaign(self, config: Path) -> None:
        plans = {result.folder.relative: result.plan for result in self._campaign.planned}
        inputs = {
            key.relative: (plans.get(key.relative) or KeyFolder(Path(key.folder)).plan()).inputs
            for key in self._keys
        }
        rows = [_state_row(key) for key in self._keys[:_MOST_ROWS]]
        more = [f"`firnline status` shows all {len(self._keys):,}."] * (len(self._keys) > len(rows))
        header = ("", "state", "generation", "notes")
        state = page("State", *notices([*self._contents.notes[-50:], *more]), table(header, rows))
        raw = config.read_bytes()
        is_wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = raw.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
        items = [
            Item("DAG", "png", png(dependency_graph(self._keys, inputs))),
            Item("State", "html", state),
            Item("Config", "html", page(str(config), tag("pre", text))),
        ]
        files = self._shelf.put("report", items)
        self._contents.sections.append(Section("Campaign", "Campaign", files))


def _state_row(key: KeyStatus) -> tuple[str, ...]:
    notes = ["synthetic data"] * key.synthetic + ["earlier"] * (key.current is False)
    return (
        f"{key.stage}/{title_of(key)}",
        key.state,
        f"{key.generation}/{key.generations}" if key.generations else "",
        "\n".join(filter(None, [*notes, key.cause, *key.differences])),
    )


def _most_wanted(started: list[KeyStatus], board: Ranking) -> list[KeyStatus]:
    """The config's runs first, and among them each table's leaders."""
    places = {
        result.status.relative: place
        for each in board.tables
        for place, group in enumerate(each.groups)
        for result in group.runs
    }
    ordered = sorted(started, key=lambda k: (not k.current, places.get(k.relative, len(places))))
    return ordered[:MOST_RUNS]


def _run_figures(run: RunView) -> Iterator[tuple[str, Figure]]:
    if run.scheduler.is_population:
        yield "Family tree", population.family_tree(run)
        yield "Scores", population.scores(run)
        if population.searched(run):
            yield "Schedule", population.schedule(run)
    yield from evaluation_figures(run)
