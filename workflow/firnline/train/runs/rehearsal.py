"""A first call, a resume and an exploit. `firnline check` runs this from the frozen copy."""

import os
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace

from firnline.compute.jobs.job import Job
from firnline.compute.jobs.runner import enter
from firnline.core.config.params import dotted
from firnline.core.text import brief, printable
from firnline.train.calls.call import Call, CallOutcome, Context, log_tail
from firnline.train.calls.param_tracking import TrackedParams
from firnline.train.calls.pool import InProcess, Pool
from firnline.train.calls.resuming import NOT_RESUMED
from firnline.train.calls.weights import METRICS
from firnline.train.lineage.models import Assignment, CallRecord
from firnline.train.runs.applied_params import has_value, not_arrived, optimizer_key
from firnline.train.runs.folders import RunFolders
from firnline.train.runs.job import context_of, open_pool
from firnline.train.search.schedulers import scheduler_of
from firnline.train.search.space import Space
from firnline.train.settings.commands import placeholders
from firnline.train.settings.sweeps import BUILT_IN

Finding = tuple[bool, str]
"""Whether it is as it should be, and what was seen."""


def rehearse(job: Job) -> bool:
    context = context_of(job)
    settings = context.settings
    uses_ray = settings.rllib or settings.tune or context.workers or "ray" in context.libraries
    # One call at a time needs no Ray of Firnline's, and a login node is better off without.
    with open_pool(job, context, 1) if uses_ray else nullcontext(InProcess(context)) as pool:
        faults = sum(not is_fine for is_fine in _printed(_findings(job, context, pool)))
    print(f"{faults} thing(s) to put right." if faults else f"{job.plan.name} is ready to launch.")
    return not faults


def _printed(findings: Iterator[Finding]) -> Iterator[bool]:
    for is_fine, text in findings:
        print(f"  {'ok' if is_fine else 'FAILED':<6}  {text}", flush=True)
        yield is_fine


def _findings(job: Job, context: Context, pool: Pool) -> Iterator[Finding]:
    folders, first, told = RunFolders(job.folder.path, context), None, {NOT_RESUMED}
    for title, assignment in _assignments(context):
        print(f"{title}:", flush=True)
        call, outcome = _call(folders, pool, assignment, first)
        if outcome.error:
            lines = log_tail(call.log, 15).splitlines()
            yield False, "\n            ".join(map(printable, [outcome.error, *lines]))
            return
        entry = folders.entry(assignment, call, outcome)
        for warning in (each for each in entry.warnings if each not in told):
            told.add(warning)
            yield False, warning
        shown = (f"{name} {brief(value)}" for name, value in list(entry.metrics.items())[:6])
        yield True, f"metrics were found: {', '.join(shown)}" if entry.metrics else "no metrics"
        if saved := [name for name in entry.files if name != METRICS]:
            yield True, f"a checkpoint was saved: {saved[0]}" + (", ..." if len(saved) > 1 else "")
        elif context.is_population:
            yield False, "no checkpoint was saved. Save in checkpoint_dir, or set `checkpoint:`"
        if call.source_record and call.source_record.files.keys() - {METRICS}:
            yield _source_read(outcome)
        if not first or assignment.trial_id != first.trial_id:
            yield from _params(context, entry, first, outcome)
        first = first or entry


def _assignments(context: Context) -> Iterator[tuple[str, Assignment]]:
    settings, space = context.settings, Space(context.settings)
    scheduler = scheduler_of(settings)
    first = scheduler.decide(settings, 1, [])[0]
    yield "A first call", first
    if not context.is_population:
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
        changed = {"params": space.params(point, 2), "variant": space.variant(point)}
        yield (
            "An exploit with changed settings",
            resume.model_copy(update=changed | {"trial_id": "other"}),
        )


def _call(
    folders: RunFolders, pool: Pool, assignment: Assignment, source: CallRecord | None
) -> tuple[Call, CallOutcome]:
    files = [folders.run / (source.path or "") / name for name in source.files] if source else []
    for file in files:  # So that a read by any program shows.
        os.utime(file, ns=(0, file.stat().st_mtime_ns))

    def make() -> Call:
        call = folders.new_call(assignment, source)
        return replace(call, trial=replace(call.trial, params=TrackedParams(call.trial.params)))

    [(_, call, outcome)] = pool.run([make])
    return call, outcome


def _source_read(outcome: CallOutcome) -> Finding:
    if outcome.has_read_source:
        return True, "the source's checkpoint was read"
    return False, NOT_RESUMED


def _params(
    context: Context, entry: CallRecord, source: CallRecord | None, outcome: CallOutcome
) -> Iterator[Finding]:
    settings = context.settings
    stale = set(not_arrived(source, entry)) if source else set()
    given = placeholders([*(settings.command or []), *(settings.resume_args if source else [])])
    for name, value in dotted(entry.params).items():
        if source and dotted(source.params).get(name) == value:
            continue
        told, key = f"{name} = {brief(value)}", optimizer_key(name, value, entry)
        if name in stale:
            yield False, f"{told} did not reach the optimizer, which kept the source's"
        elif key and isinstance(value, float) and has_value(entry, key, value):
            yield True, f"{told} reached the optimizer"
        elif any(f"{name}.".startswith(f"{each}.") for each in given):
            yield True, f"{told} is on the command line"
        elif settings.command and _asks_for_its_trial(context):
            yield True, f"{told} is in the trial's file, which the program asks for"
        elif settings.command:
            yield False, f"{told} never reaches the program. Put {{{name}}} in the command"
        elif settings.trainer in BUILT_IN or {"*", name.partition(".")[0]} & {*outcome.read_params}:
            yield True, f"{told} was read by the trainer"
        else:
            yield False, f"{told} was never read by the trainer"


def _asks_for_its_trial(context: Context) -> bool:
    files = (path for path in context.code.user_folder.rglob("*") if path.is_file())
    texts = [*(path.read_bytes() for path in files), str(context.settings.command).encode()]
    return any(word in text for text in texts for word in (b"FIRNLINE_TRIAL", b"current_trial"))


if __name__ == "__main__":
    enter(lambda job: 0 if rehearse(job) else 1)
