"""A first call, a resume and an exploit. `firnline check` runs this from the frozen copy."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from firnline.code.dependencies.record import Comparison, Dependencies
from firnline.compute.jobs.job import Job
from firnline.compute.jobs.runner import enter
from firnline.core.checks.registry import CHECKS
from firnline.core.checks.training import NOT_RESUMED, UNUSED_PARAM
from firnline.core.config.params import dotted, with_values
from firnline.core.text import brief, printable
from firnline.train.calls.call import CallOutcome, Context, log_tail
from firnline.train.calls.param_tracking import ALL, can_track, is_on_command_line
from firnline.train.calls.pool import InProcess, Pool
from firnline.train.calls.weights import METRICS
from firnline.train.lineage.models import Assignment, CallRecord
from firnline.train.runs import judging
from firnline.train.runs.applied_params import has_value, optimizer_key, rate_params
from firnline.train.runs.folders import RunFolders
from firnline.train.runs.job import context_of, open_pool
from firnline.train.search.schedulers import scheduler_of
from firnline.train.search.space import Space
from firnline.train.settings.sweeps import BUILT_IN

Finding = tuple[bool, str]
"""Whether it is as it should be, and what was seen."""


def rehearse(job: Job) -> bool:
    context = replace(context_of(job), is_rehearsal=True)
    settings = context.settings
    uses_ray = settings.rllib or settings.tune or context.workers or "ray" in context.libraries
    # One call at a time needs no Ray of Firnline's, and a login node is better off without.
    place = open_pool(job, context, 1) if uses_ray else nullcontext(InProcess(context))
    with job.holding_gpus(), place as pool:
        faults = sum(not is_fine for is_fine in _printed(_findings(job, context, pool)))
    print(f"{faults} thing(s) to put right." if faults else f"{job.plan.name} is ready to launch.")
    return not faults


def _printed(findings: Iterator[Finding]) -> Iterator[bool]:
    for is_fine, text in findings:
        print(f"  {'ok' if is_fine else 'FAILED':<6}  {text}", flush=True)
        yield is_fine


def _findings(job: Job, context: Context, pool: Pool) -> Iterator[Finding]:
    folders, told = RunFolders(job.folder.path, context), set()
    by_id: dict[str, CallRecord] = {}
    generations = job.request.generations or 1
    for title, assignment in _assignments(context, generations, by_id):
        print(f"{title}:", flush=True)
        source = by_id.get(assignment.parent_id or "")
        [(_, call, outcome)] = pool.run([partial(folders.new_call, assignment, source)])
        if outcome.error:
            lines = log_tail(call.log, 15).splitlines()
            yield False, "\n            ".join(map(printable, [outcome.error, *lines]))
            return
        entry = folders.entry(assignment, call, outcome)
        for warning in (each for each in entry.warnings if each not in told):
            told.add(warning)
            yield True, f"warning: {warning}"
        shown = (f"{name} {brief(value)}" for name, value in list(entry.metrics.items())[:6])
        yield True, f"metrics were found: {', '.join(shown)}" if entry.metrics else "no metrics"
        if saved := [name for name in entry.files if name != METRICS]:
            yield True, f"a checkpoint was saved: {saved[0]}" + (", ..." if len(saved) > 1 else "")
        faults = judging.call_findings(context, entry, by_id, generations)
        by_id[entry.id] = entry
        peers = [each for each in by_id.values() if each.parent_id == entry.parent_id]
        faults |= judging.generation_findings(peers, by_id)
        used = Dependencies(missing=outcome.usage.missing, shared=outcome.usage.shared)
        present = Comparison(job.folder.results, job.campaign, variables=None)
        faults |= {check.name: text for check, text in present.findings(used)}
        for name, text in faults.items():
            if name in job.request.accept:
                yield True, f"accepted: {text}"
            else:
                yield False, CHECKS[name].refusal(text)
        if call.source_record and NOT_RESUMED.name not in faults:
            yield True, "the source's checkpoint was read"
        if len(by_id) == 1 or (source and assignment.trial_id != source.trial_id):
            yield from _params(context, entry, source, outcome, job.request.accept)


def _assignments(
    context: Context, generations: int, by_id: Mapping[str, CallRecord]
) -> Iterator[tuple[str, Assignment]]:
    """`by_id` gains each call's record before the next is asked for."""
    settings, space = context.settings, Space(context.settings)
    scheduler = scheduler_of(settings)
    first = scheduler.decide(settings, 1, [])[0]
    yield "A first call", first
    entry, values = by_id[first.checkpoint_id], dotted(first.params)
    for name in rate_params(values) if entry.optimizers else ():
        # Only a second call tells a rate that is ignored from one that is scaled.
        if name in context.varied_params and not has_value(entry, "lr", values[name]):
            halved = _with_param(first.params, name, values[name] / 2)
            other = first.model_copy(update={"params": halved, "trial_id": "halved"})
            yield f"A first call with half the {name}", other
            break
    if not settings.resumes:
        return
    resume = first.model_copy(update={"generation": 2, "parent_id": first.checkpoint_id})
    yield "A resume", resume
    if space.mutable and any(scheduler.exploits_after(settings, n) for n in range(1, 1000)):
        point = space.point(first)
        for each in space.mutable:
            unit = each.to_unit(point[each.name])
            step = 0.1 if each.kind != "choice" else 1 / len(each.values)
            others = (each.from_unit(unit + by) for by in (-step, step, -1, 1))
            point[each.name] = next((v for v in others if v != point[each.name]), point[each.name])
        params, variant = space.params(point, 2), space.variant(point)
        changed = {"params": params, "variant": variant, "trial_id": "other"}
        yield "An exploit with changed settings", resume.model_copy(update=changed)
    # A stale checkpoint shows only when a call resumes from one that has resumed itself.
    if generations > 2:
        again = {"generation": 3, "parent_id": resume.checkpoint_id}
        yield "A second resume", first.model_copy(update=again)


def _with_param(params: Mapping[str, Any], name: str, value: float) -> dict[str, Any]:
    return with_values(params, lambda each, old: value if each == name else old)


def _params(
    context: Context,
    entry: CallRecord,
    source: CallRecord | None,
    outcome: CallOutcome,
    accept: Collection[str],
) -> Iterator[Finding]:
    settings, read = context.settings, set(outcome.read_params)
    for name, value in dotted(entry.params).items():
        if source and dotted(source.params).get(name) == value:
            continue
        told = f"{name} = {brief(value)}"
        if optimizer_key(name, value, entry):
            yield True, f"{told} reached the optimizer"
        elif settings.command and is_on_command_line(settings, name):
            yield True, f"{told} is on the command line"
        elif settings.command and ALL in read:
            yield True, f"{told} is in the trial's file, which the program read"
        elif settings.trainer in BUILT_IN or {ALL, name.partition(".")[0]} & read:
            yield True, f"{told} was read by the trainer"
        elif name in context.params_in_doubt:
            continue  # Its refusal has been shown.
        elif settings.command:
            fault = f"{told} never reaches the program. Put {{{name}}} in the command"
            yield UNUSED_PARAM.name in accept, fault
        elif can_track(context.code.user_folder):
            yield UNUSED_PARAM.name in accept, f"{told} was never read by the trainer"


if __name__ == "__main__":
    enter(lambda job: 0 if rehearse(job) else 1)
