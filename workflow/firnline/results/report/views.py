"""What the report shows of each stage's results. A stage without a view gets a plain page."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure

from firnline.core.records.folds import fold_folders
from firnline.core.records.models import Manifest
from firnline.data.store.layout import STORE
from firnline.data.store.reader import Store
from firnline.data.windows.entry import OpenEntry
from firnline.results.report import data, predictions, scores, summaries
from firnline.results.status.survey import KeyStatus

_MOST_FOLDS = 10

Figures = Iterable[tuple[str, Figure]]


@dataclass(frozen=True)
class View:
    page: Callable[[KeyStatus, Manifest, list[str]], bytes] = summaries.plain_page
    figures: Callable[[Path, str], Figures] = lambda folder, title: ()


def _dataset_figures(folder: Path, title: str) -> Iterator[tuple[str, Figure]]:
    store = Store(folder / STORE)
    yield "Coverage", data.coverage(store, title)
    channels = data.channel_series if store.header.lat.size == 1 else data.channel_maps
    yield from channels(store, title)


def _windows_figures(folder: Path, title: str) -> Iterator[tuple[str, Figure]]:
    for each in fold_folders(folder)[:_MOST_FOLDS] or [folder]:
        entry = OpenEntry(each)
        name = "Split" if entry.fold is None else f"Split of fold {entry.fold}"
        yield name, data.split(entry.header, entry.index, title)


def _predictions_figures(folder: Path, title: str) -> Iterator[tuple[str, Figure]]:
    yield from predictions.last_forecast(folder, title)
    yield from scores.figures(folder, title)


VIEWS = {
    "ingest": View(summaries.dataset_page, _dataset_figures),
    "derive": View(summaries.dataset_page, _dataset_figures),
    "windows": View(summaries.windows_page, _windows_figures),
    "prepare": View(summaries.windows_page),
    "predict": View(predictions.predictions_page, _predictions_figures),
}
