"""A better request for an entry whose jobs asked for far more than they used.

Advice must be safe to follow, so it is given only where all the entry's jobs have finished and
were measured, and it leaves room above the hungriest of them.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from firnline.compute.cluster.slots import count_slots
from firnline.compute.jobs.spending import Spending, spending_of
from firnline.core.records.layout import RUNS, key_folders
from firnline.core.records.models import Request
from firnline.core.records.usage import Usage
from firnline.core.text import duration_text
from firnline.planning.planned import PlannedResult
from firnline.results.cost.amounts import memory_text
from firnline.train.lineage.origin import PARAMS_FROM
from firnline.train.lineage.run import taken_over

_CPU_ROOM, _MEMORY_ROOM, _TIME_ROOM = 1.25, 1.5, 2
_LEAST_MINUTES = 15
_FAR_MORE = 2
"""How many times the better amount a job must have asked for."""


@dataclass(frozen=True)
class Advice:
    entry: str
    """Such as `sweeps/nn`."""
    cases: list[str]
    """Those that it is for, where an entry's cases ask for different resources."""
    resources: dict[str, int | str]
    """The settings to change, as the config takes them."""
    reasons: list[str]

    @property
    def in_words(self) -> str:
        cases = f" (case {', '.join(self.cases)})" if self.cases else ""
        settings = ", ".join(f"{name}: {value}" for name, value in self.resources.items())
        return (
            f"{self.entry}{cases} {'; '.join(self.reasons)}. "
            f"A better request, under `resources:`, is {{{settings}}}."
        )


def better_requests(planned: Sequence[PlannedResult]) -> Iterator[Advice]:
    """`planned` is all that the config asks for."""
    entries: dict[str, dict[str, list[PlannedResult]]] = {}
    heirs: dict[str, list[PlannedResult]] = {}
    for result in planned:
        # Without `resources`, a pin has its stored request, all of which one setting would replace.
        if result.resources and not result.is_only_input:
            asked = result.request.model_dump_json(include={"cpus", "mem_mb", "minutes", "bundles"})
            entries.setdefault(_entry(result.folder.relative), {}).setdefault(asked, []).append(
                result
            )
        for entry in {_entry(edge.folder) for edge in result.plan.gathered(PARAMS_FROM)}:
            heirs.setdefault(entry, []).append(result)

    @cache
    def inheriting(entry: str) -> list[PlannedResult]:
        """A refit has its search's resources, so a smaller request must do for it too."""
        own = heirs.get(entry, [])
        further = {_entry(each.folder.relative) for each in own} - {entry}
        return own + [heir for name in further for heir in inheriting(name)]

    for entry, by_request in entries.items():
        for results in by_request.values():
            request = results[0].request
            if request.cpus < _FAR_MORE and not request.mem_mb and not request.minutes:
                continue
            spendings = _evidence([*results, *inheriting(entry)])
            if spendings and (changes := _changes(results[0], spendings)):
                labels = [each.plan.label for each in results] if len(by_request) > 1 else []
                cases = sorted({str(label["case"]) for label in labels if "case" in label})
                resources = {name: value for name, (value, _) in changes.items()}
                yield Advice(entry, cases, resources, [why for _, why in changes.values()])


def _entry(folder: str) -> str:
    return folder.rpartition("/")[0]


def _evidence(results: list[PlannedResult]) -> list[Spending]:
    """Empty unless it shows all that these jobs need."""
    if not all(each.finished for each in results):
        return []
    first = results[0].folder
    folders = [each.folder for each in results]
    if first.section != RUNS:  # It may have built on the work of an earlier key.
        folders = key_folders(first.results, first.section, first.path.parent.name)
    elif any(taken_over(folder.path) for folder in folders):
        return []
    spendings = [spending_of(folder) for folder in folders]
    is_whole = all(each.is_measured for each in spendings) and any(s.usages for s in spendings)
    return spendings if is_whole else []


def _changes(result: PlannedResult, spendings: list[Spending]) -> dict[str, tuple[int | str, str]]:
    """Each setting to change, with its new value and the reason."""
    request, usages = result.request, [usage for each in spendings for usage in each.usages]
    changes: dict[str, tuple[int | str, str]] = {}
    # Across hosts, a program may start processes that no gauge sees.
    if all(usage.hosts == 1 and usage.peak_mem_mb for usage in usages):
        has_run_out = any(s.ending == "memory" for each in spendings for s in each.submissions)
        cpus = _cpus_needed(result, usages)
        if cpus * _FAR_MORE <= request.cpus and not has_run_out:
            busy = math.ceil(max(usage.peak_cpus or 0 for usage in usages)) or 1
            changes["cpus"] = cpus, f"kept at most {busy} of its {request.cpus} CPUs busy"
        else:
            cpus = request.cpus
        megabytes = _megabytes_needed(cpus, usages)
        peak = memory_text(max(usage.peak_mem_mb or 0 for usage in usages))
        if request.mem_mb and megabytes * _FAR_MORE <= request.mem_mb and not has_run_out:
            why = f"used {peak} of its {memory_text(request.mem_mb)} of memory"
            changes["mem"] = _size(megabytes), why
        elif "cpus" in changes and not request.mem_mb and any(each.job_name for each in usages):
            # Many sites give a job that names no memory an amount for each of its CPUs.
            changes["mem"] = _size(megabytes), f"used {peak} of memory"
    seconds = max(_seconds_needed(request, each.usages) for each in spendings)
    minutes = _rounded_up(_TIME_ROOM * seconds / 60, _LEAST_MINUTES if seconds < 3600 else 60)
    if request.minutes and minutes * _FAR_MORE <= request.minutes:
        why = f"took {duration_text(seconds)} of its {duration_text(60 * request.minutes)}"
        changes["walltime"] = f"{minutes}m" if minutes % 60 else f"{minutes // 60}h", why
    return changes


def _cpus_needed(result: PlannedResult, usages: list[Usage]) -> int:
    """As many trials as now must still fit side by side, or the run would take longer."""
    request, plan = result.request, result.plan
    # Code may reserve idle CPUs through Ray, and a refit that sets `cpus` inherits no `gpus`.
    if "ray" in plan.code.libraries or plan.gathered(PARAMS_FROM):
        return request.cpus
    needs = [(math.ceil(_CPU_ROOM * (each.peak_cpus or 0)), each.cpus) for each in usages]
    # A job that `--cores` held back, and that used what it had, may well want all it asks for.
    cpus = max(1, *(need if need <= had else request.cpus for need, had in needs))
    has_per_trial = result.resources and result.resources.per_trial
    trial_has_whole_job = len(request.bundles) == 1 and request.bundles[0]["CPU"] == request.cpus
    if plan.section != RUNS or (trial_has_whole_job and not has_per_trial):
        return cpus

    trials = plan.settings.get("population", 1)

    def slots(count: int) -> int:
        return count_slots(request.bundles, [count], request.gpus, trials)

    enough = (count for count in range(cpus, request.cpus) if slots(count) >= slots(request.cpus))
    return next(enough, request.cpus)


def _megabytes_needed(cpus: int, usages: list[Usage]) -> int:
    """With more CPUs than a job had, more trials or workers run at once."""
    most = max((each.summed_mem_mb or 0) * max(cpus / each.cpus, 1) for each in usages)
    return _rounded_up(_MEMORY_ROOM * most, 1024)


def _seconds_needed(request: Request, usages: list[Usage]) -> float:
    """For one job to do what all of a key's jobs did, even if none joins it."""
    return sum(
        each.seconds * max(min(each.peak_cpus or each.cpus, each.cpus) / request.cpus, 1)
        if each.hosts == 1
        else each.seconds * each.hosts / request.nodes
        for each in usages
    )


def _rounded_up(amount: float, step: int) -> int:
    return max(math.ceil(amount / step), 1) * step


def _size(megabytes: int) -> str:
    return f"{megabytes // 1024}GB"
