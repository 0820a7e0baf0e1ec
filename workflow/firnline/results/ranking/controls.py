"""Each search beside its control, or else the reason why it has none."""

from typing import Any

from firnline.core.checksums import digest
from firnline.core.records.models import Plan
from firnline.planning.changes import changes_since, differences
from firnline.results.ranking.groups import Group, margin
from firnline.results.ranking.runs import ScoredRun
from firnline.train.search.scheduler import TUNING, has_decay

_SCHEDULING = ("scheduler", *TUNING, "variant", "population", "survivors")
_MOST_COMPARED = 20
_MOST_NAMED = 4


def pair_with_controls(groups: list[Group]) -> None:
    """Sets `gain`, `is_control` and `notes`."""
    populations = [group for group in groups if group.first.scheduler.is_search]
    randoms = [group for group in populations if group.first.scheduler.is_control]
    by_problem: dict[str, list[Group]] = {}
    for group in randoms:
        by_problem.setdefault(_problem(group.first), []).append(group)
    for group in populations:
        if earlier := group.first.earlier_search:
            group.notes.append(
                f"It began around the best settings of {earlier}, whose calls are not counted."
            )
        if group.first.scheduler.is_control:
            continue
        if matching := by_problem.get(_problem(group.first)):
            _pair(group, max(matching, key=lambda control: _closeness(group, control)))
        elif reason := _why_none(group, randoms):
            group.notes.append(reason)
        if idle := _without_exploits(group):
            group.notes.append(idle)


def _pair(group: Group, control: Group) -> None:
    """On the same seeds, where the control has them all: those runs share their starting points."""
    control.is_control = True
    seeds = {run.repeat for run in group.runs}
    paired = [run for run in control.runs if run.repeat in seeds]
    rival = Group(paired, is_control=True) if len(paired) == len(seeds) else control
    if not group.is_complete:
        if group.finished:
            group.notes.append(f"No gain is given: it has {group.shortfall}.")
        return
    if not rival.is_complete:
        group.notes.append(f"No gain is given: its control {rival.title} has {rival.shortfall}.")
        return
    group.gain = margin(group, rival)
    if group.gain and group.gain.caveat:
        group.notes.append(f"The gain over its control {group.gain.caveat}.")


def _closeness(group: Group, control: Group) -> tuple[int, bool, bool]:
    own, other = group.first.status, control.first.status
    shared = {run.repeat for run in group.runs} & {run.repeat for run in control.runs}
    return len(shared), own.current == other.current, own.name == other.name


def _unscheduled(run: ScoredRun) -> dict[str, Any]:
    settings = {name: value for name, value in run.unseeded.items() if name not in _SCHEDULING}
    if not has_decay(run.settings):
        settings.pop("decay_over", None)
    return settings


def _problem(run: ScoredRun) -> str:
    """Equal for runs that differ only in name, seed, and how they spend their calls."""
    settings = _unscheduled(run)
    calls_per_trial = 1 if settings.pop("fresh") else run.generations
    return digest([run.given, _lacking(run), settings, calls_per_trial, run.calls])


def _lacking(run: ScoredRun) -> list[str]:
    """The changes to Firnline that it is without, apart from those to its scheduler."""
    as_control = run.plan.settings | {"scheduler": "random"}
    return changes_since(run.plan.model_copy(update={"settings": as_control}))


def _why_none(group: Group, randoms: list[Group]) -> str | None:
    """Names the random search that a reader would take for its control."""
    run = group.first

    def is_near(other: ScoredRun) -> bool:
        same_code = other.plan.code.fingerprints.keys() == run.plan.code.fingerprints.keys()
        return other.task == run.task or other.plan.name == run.plan.name or same_code

    def distance(other: Group) -> tuple[bool, bool, int]:
        label = other.first.status.label
        unlike = sum(label.get(name) != value for name, value in run.status.label.items())
        return other.first.task != run.task, other.is_earlier != group.is_earlier, unlike

    near = sorted((other for other in randoms if is_near(other.first)), key=distance)
    found = [(other, _differences(run, other.first)) for other in near[:_MOST_COMPARED]]
    if not found:
        return None
    other, causes = min(found, key=lambda pair: (distance(pair[0])[:2], len(pair[1])))
    if run.earlier_search and not other.first.earlier_search:
        return (
            f"No gain is given: {other.title} began cold, so it is not its control. Give both the "
            "same `start:`."
        )
    more = f"; and {len(causes) - _MOST_NAMED} more" if len(causes) > _MOST_NAMED else ""
    return (
        f"No gain is given: {other.title} is not its control, since it differs in more than the "
        f"scheduler ({'; '.join(causes[:_MOST_NAMED])}{more})."
    )


def _differences(run: ScoredRun, other: ScoredRun) -> list[str]:
    def plan(each: ScoredRun) -> Plan:
        settings = _unscheduled(each) | {"generations": each.generations}
        if run.calls != other.calls:
            settings |= {"calls": each.calls, "population": each.population}
        return each.plan.model_copy(update={"settings": settings, "version": run.plan.version})

    found = differences(plan(run), plan(other), [], [])
    if _lacking(run) != _lacking(other):
        found.append("the release of Firnline")
    return found + (["the content of `inputs:`"] if run.inputs != other.inputs else [])


def _without_exploits(group: Group) -> str | None:
    finishes = [run.finish for run in group.runs if run.finish]
    idle = sum(not finish.winner_exploits for finish in finishes)
    if not idle or "exploit_every" not in group.first.scheduler.tuning:
        return None
    where = f" on {idle} of {len(finishes)} seeds" if len(finishes) > 1 else ""
    return f"The winner took no exploit{where}: one trial kept its first settings, and won."
