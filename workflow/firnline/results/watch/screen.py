"""The lines of one refresh. Users' names and values enter only as printable text."""

from collections import defaultdict
from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from firnline.core.text import brief, printable
from firnline.results.watch.drawing import chart, sparkline
from firnline.results.watch.sweeps import Look, WatchedSweep
from firnline.results.watch.trials import CurveCache, WatchedTrial
from firnline.train.lineage.curve_file import Curves, Point

_COLOURS = ("cyan", "yellow", "magenta", "green", "bright_blue", "red", "bright_white", "orange3")
_ROWS_IN_A_PIPE = 50
_LEAST_ROOM = 5
_MOST_NOTES = 3
_MOST_NAMES = 12
_CHART_HEIGHTS = range(6, 17)
_NARROWEST_CHART = 40
_SPARKLINE_WIDTHS = range(8, 41)


class Screen:
    def __init__(self, console: Console, metric: str | None = None) -> None:
        self._console, self._metric = console, metric
        self._curves: dict[str, CurveCache] = defaultdict(CurveCache)

    def lines(self, look: Look, width: int, height: int | None) -> list[Text]:
        """Without a height, as in a pipe, there is no chart and no line is cut or wrapped."""
        lines = []
        if not look.is_running:
            lines.append(Text("No sweep is running." if look.sweeps else "No sweep is launched."))
        for problem in look.unreadable[:_MOST_NOTES]:
            lines.append(Text(printable(f"Left out, as it cannot be read: {problem}"), "red"))
        if height is None:
            blocks = [self._sweep(sweep, width, None) for sweep in look.sweeps]
        else:
            blocks = self._sharing(look.sweeps, width, height - len(lines) - bool(lines))
        for block in blocks:
            lines += [Text(), *block] if lines else block
        for line in lines if height is not None else ():
            line.truncate(width, overflow="ellipsis")
        return lines[:height]

    def _sharing(self, sweeps: list[WatchedSweep], width: int, room: int) -> list[list[Text]]:
        """The last sweeps have the least to show, and leave what they do not need to the first."""
        shown, blocks = sweeps[: max(room // _LEAST_ROOM, 1)], []
        if more := len(sweeps) - len(shown):
            blocks.append([Text(f"and {more} more. `firnline watch SWEEP` shows one.")])
            room -= 2
        shares = [3 if any(trial.calls for trial in sweep.trials) else 1 for sweep in shown]
        for sweep in reversed(shown):
            # A blank line parts two of them.
            own = max((room + 1) * shares[-1] // sum(shares) - 1, 2)
            shares.pop()
            blocks.insert(0, self._sweep(sweep, width, own)[:own])
            room -= len(blocks[0]) + 1
        return blocks

    def _sweep(self, sweep: WatchedSweep, width: int, room: int | None) -> list[Text]:
        head = [Text.assemble((printable(sweep.name), "bold"), "  ", printable(sweep.progress))]
        for sentences, style in (sweep.leaders, "green"), (sweep.notes, "yellow"):
            head += [Text(printable(each), style) for each in sentences[:_MOST_NOTES]]
            if more := len(sentences[_MOST_NOTES:]):
                head.append(Text(f"and {more} more", style))
        if room is not None:
            wrapped = [part for line in head for part in line.wrap(self._console, width)]
            head = wrapped if len(wrapped) <= room else head
        # The table has a heading, and may end with a count and the names of other curves.
        spare = _ROWS_IN_A_PIPE if room is None else room - len(head) - 3
        begun = [trial for trial in sweep.trials if trial.calls]
        has_chart = room is not None and width >= _NARROWEST_CHART
        has_chart = has_chart and spare >= _CHART_HEIGHTS[0] + min(len(begun), 4)
        most = max(spare // 2, min(spare - _CHART_HEIGHTS[0], 8)) if has_chart else spare
        if not (trials := begun[: max(most, min(spare + 2, 2), 0)]):
            return head
        logged = self._curves[sweep.name].read(trials)
        name, axis, curves = self._drawn(sweep, trials, logged)
        colours = _colours(trials)
        drawn = []
        if has_chart and any(len(points) > 1 for points in curves):
            height = min(spare - len(trials), _CHART_HEIGHTS[-1])
            drawn = chart(
                [each for each in zip(curves, colours, strict=True) if each[1]], width, height
            )
        table = _table(sweep, trials, curves, colours, f"{name} by {axis}" if name else "", width)
        if more := len(begun) - len(trials):
            table.append(Text(f"and {more:,} more", "dim"))
        if self._metric and not any(curves):
            table.append(Text(printable(f"No curve is called '{self._metric}' so far."), "yellow"))
        if others := [each for each in _names(logged) if each != name]:
            listed = ", ".join([*others[:_MOST_NAMES], "..."] if others[_MOST_NAMES:] else others)
            table.append(Text(printable(f"--metric draws another curve: {listed}"), "dim"))
        return [*head, *drawn, *table]

    def _drawn(
        self, sweep: WatchedSweep, trials: list[WatchedTrial], logged: list[Curves]
    ) -> tuple[str, str, list[list[Point]]]:
        """The name, the axis and each trial's points. By default the sweep's metric is drawn."""
        names, recorded = _names(logged), [trial.by_generation() for trial in trials]
        metric = sweep.metric or ""
        usual = [metric] if metric in names else names or [metric]
        name = next(filter(None, [self._metric, *usual, *_names(recorded)]), "")
        if name in names or name not in _names(recorded):
            return name, "step", [curves.get(name, []) for curves in logged]
        return name, "generation", [curves.get(name, []) for curves in recorded]


def _names(curves: Sequence[Curves]) -> list[str]:
    return list(dict.fromkeys(name for own in curves for name in own))


def _colours(trials: list[WatchedTrial]) -> list[str]:
    """For the first few. They go by name, so that a trial keeps its own as the order changes."""
    by_name = sorted(range(len(trials))[: len(_COLOURS)], key=lambda place: trials[place].name)
    return [_COLOURS[by_name.index(p)] if p in by_name else "" for p in range(len(trials))]


def _table(
    sweep: WatchedSweep,
    trials: list[WatchedTrial],
    curves: list[list[Point]],
    colours: list[str],
    title: str,
    width: int,
) -> list[Text]:
    """Where the screen is narrow, the least telling columns go first."""
    cells = {
        "name": ["trial", *(trial.name for trial in trials)],
        "state": ["state", *(trial.state for trial in trials)],
        "generation": ["generation", *(str(trial.calls[-1].generation) for trial in trials)],
        "score": [sweep.metric or "", *(_score(trial) for trial in trials)],
        "curve": [],
        "last": ["last", *(brief(float(points[-1].value)) if points else "" for points in curves)],
        "exploit": ["exploit", *(trial.exploit or "" for trial in trials)],
    }
    if not any(trial.run.launched.widths[1:] for trial in trials):
        del cells["generation"]
    texts = {key: [Text(printable(cell)) for cell in column] for key, column in cells.items()}
    widths = {
        key: min(max(cell.cell_len for cell in column), max(width * 2 // 5, 4))
        for key, column in texts.items()
        if any(column[1:])
    }

    def free() -> int:
        return width - sum(widths.values()) - 2 * len(widths)

    for key in ("exploit", "generation", "state", "last"):
        if free() < _SPARKLINE_WIDTHS[0]:
            widths.pop(key, None)
    if any(curves) and free() > 0:
        most = min(free(), _SPARKLINE_WIDTHS[-1])
        texts["curve"] = [Text(printable(title)), *(Text(sparkline(each, most)) for each in curves)]
        widths["curve"] = min(max(cell.cell_len for cell in texts["curve"]), free())
    rows = []
    for place, colour in enumerate(["", *colours]):
        shown = {key: column[place] for key, column in texts.items() if key in widths}
        for key, cell in shown.items():
            cell.truncate(widths[key], overflow="ellipsis", pad=True)
            cell.stylize(colour if key in ("name", "curve") else "")
        rows.append(Text("  ").join(shown.values()))
        rows[-1].rstrip()
    rows[0].stylize("dim")
    return rows


def _score(trial: WatchedTrial) -> str:
    """Only one that a call has ended with."""
    return brief(trial.score) if trial.records and trial.score is not None else ""
