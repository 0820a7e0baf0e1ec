"""What leads a sweep so far. Runs are pooled, and compete, as in `firnline results`."""

import statistics
from collections.abc import Iterator

from firnline.core.records.labels import run_name
from firnline.core.text import brief
from firnline.planning.stages.stage import Contest
from firnline.results.watch.runs import WatchedRun
from firnline.results.watch.trials import WatchedTrial
from firnline.train.choice.best import best_first

Leading = dict[str, tuple[float, str]]
"""By a run's folder: its best score, and the name of the trial that has it."""


def leaders(
    runs: list[WatchedRun], contests: list[Contest], trials: list[WatchedTrial]
) -> Iterator[str]:
    """One for each task. Until a call of the task has ended, the curves decide."""
    recorded, logged = _recorded(trials), _logged(trials)
    for contest in contests:
        pools = [[runs[place] for place in pool] for pool in contest.pools]
        is_recorded = any(run.folder.relative in recorded for pool in pools for run in pool)
        if leader := _leader(pools, recorded if is_recorded else logged):
            task = run_name("", contest.label).removeprefix("/")
            title = f"leader for {task}" if task else "leader"
            yield f"{title}: {leader}" if is_recorded else f"{title}: {leader}, as last logged"


def _recorded(trials: list[WatchedTrial]) -> Leading:
    found = {}
    for trial in trials:
        if (best := trial.run.best) and best.trial_id == trial.calls[0].trial_id:
            when = f" in generation {best.generation}" if trial.run.launched.widths[1:] else ""
            score = best.metrics[trial.run.metric or ""] or 0.0
            found[trial.run.folder.relative] = score, f"{trial.name}{when}"
    return found


def _logged(trials: list[WatchedTrial]) -> Leading:
    live = (t for t in trials if t.state == "running" and t.score is not None)
    best_last = sorted(live, key=lambda t: best_first(t.score, t.run.mode), reverse=True)
    return {trial.run.folder.relative: (trial.score or 0.0, trial.name) for trial in best_last}


def _leader(pools: list[list[WatchedRun]], leading: Leading) -> str | None:
    def scores(pool: list[WatchedRun]) -> list[tuple[float, str]]:
        return [leading[run.folder.relative] for run in pool if run.folder.relative in leading]

    def mean(pool: list[WatchedRun]) -> float:
        return statistics.fmean(score for score, _ in scores(pool))

    if not (scored := list(filter(scores, pools))):
        return None
    pool = min(scored, key=lambda pool: best_first(mean(pool), pool[0].mode))
    first, score = pool[0], f"{pool[0].metric} {brief(mean(pool))}"
    if len(pool) == 1:
        return f"{scores(pool)[0][1]}, with {score}"
    shared = {
        name: value
        for name, value in first.plan.label.items()
        if all(run.plan.label.get(name) == value for run in pool)
    }
    setting = run_name("", shared).removeprefix("/") or first.plan.name
    return f"{setting}, with {score}, the mean of {len(scores(pool))} of its {len(pool)} runs"
