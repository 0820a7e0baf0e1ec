"""The job of one run: train, evaluate the winner, and describe the lineage.

A grid starts it for every run, so what only some runs need is imported where it is used.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from firnline.code.freezing.workspace import live_links
from firnline.compute.jobs.job import Job, Outcome
from firnline.core.checksums import file_sha256
from firnline.core.files import read_json
from firnline.core.records.layout import committed
from firnline.core.records.sources import read_listing
from firnline.data.store import local_copy
from firnline.train.calls.call import Context, WindowsInput
from firnline.train.calls.param_tracking import params_due, params_in_doubt, varied_params
from firnline.train.calls.pool import THREAD_VARIABLES, InProcess, Pool, require_slots
from firnline.train.choice.earlier_search import settings_with_start, started_from
from firnline.train.choice.schedule import with_schedule
from firnline.train.lineage import family
from firnline.train.lineage.adapted import adapted_windows
from firnline.train.lineage.models import Best
from firnline.train.lineage.origin import origin_of, parent_run
from firnline.train.lineage.packages import merged
from firnline.train.lineage.run import taken_over
from firnline.train.runs import judging
from firnline.train.runs.comparable import require_physical_scores, units_may_differ
from firnline.train.runs.diagnosis import diagnose
from firnline.train.runs.dispatch import idle_share
from firnline.train.runs.folders import RunFolders
from firnline.train.runs.inherited import adapted_files, check_parent, check_searches
from firnline.train.runs.packages import CheckedPool, package_orders
from firnline.train.runs.population import Population
from firnline.train.runs.recovery import recover
from firnline.train.runs.unfinished import record_killed_attempts
from firnline.train.search.schedulers import scheduler_of
from firnline.train.settings.sweeps import BUILT_IN


def run(job: Job) -> Outcome:
    context = context_of(job)
    most = scheduler_of(context.settings).width(context.settings, 1)
    with open_pool(job, context, most) as pool:
        return train(job, context, pool)


def context_of(job: Job) -> Context:
    settings = with_schedule(job.folder, settings_with_start(job.folder, job.plan))
    own = job.request.bundles[0]
    listing = read_listing(job.folder)
    environments, kept = job.plan.code.environments, job.request.kept
    links = live_links(settings.inputs, listing, environments, job.campaign)
    varied = varied_params(settings, job.plan.label)
    return Context(
        settings=settings,
        code=job.code,
        links=links | {name: Path(kept[name]) for name in environments if name in kept},
        windows=_windows(job),
        is_population=scheduler_of(settings).is_population,
        libraries=job.plan.code.libraries,
        local_copy=job.request.local_copy,
        threads=min(int(own["CPU"]), job.allocation.cpus),
        device="cuda" if own.get("GPU") and not job.request.workers else "cpu",
        campaign=job.campaign,
        environments=environments,
        call_seconds=job.request.call_seconds,
        bundles=job.request.bundles,
        workers=job.request.workers,
        has_peers=job.allocation.has_peers,
        origin=origin_of(job.folder.path),
        packages=package_orders(job, settings),
        varied_params=varied,
        params_in_doubt=params_in_doubt(settings, varied, job.code.user_folder),
        params_due=params_due(settings, job.plan.label, job.code.user_folder),
        accept=job.request.accept,
    )


def _windows(job: Job) -> WindowsInput | None:
    if "windows" not in job.plan.inputs:
        return None
    from firnline.planning.stages.registry import variant_stage_of

    stage = variant_stage_of(job.input("windows").plan())
    return WindowsInput(stage, adapted_windows(job.folder, parent_run(job.folder.path)))


@contextmanager
def open_pool(job: Job, context: Context, most: int) -> Iterator[Pool]:
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(context.threads)))
    with ExitStack() as stack:
        if context.local_copy:
            stack.callback(local_copy.release)  # Ray's workers are killed, so they cannot.
        settings = context.settings
        # A single trial needs Ray only if the trainer itself may use it.
        uses_ray = context.is_population and "ray" in context.libraries
        needs_ray = uses_ray or scheduler_of(settings).is_search
        if context.has_peers:
            from firnline.train.calls.elastic_pool import ElasticPool

            yield ElasticPool(
                job, context, most, stack, lambda call: record_killed_attempts(job, call.watch_file)
            )
        elif needs_ray or settings.rllib or settings.tune or context.workers:
            from firnline.train.calls.ray_pool import RayPool

            yield RayPool(context, job.allocation, job.request.bundles, most, stack, job.say)
        else:
            require_slots([{"CPU": context.threads}], job.allocation, most)
            yield InProcess(context)


def train(job: Job, context: Context, pool: Pool) -> Outcome:
    settings, run = context.settings, job.folder.path
    generations = job.request.generations or 1
    recover(job, context, generations)
    check_parent(job)
    check_searches(job)
    if earlier := started_from(job.folder, job.plan):
        job.say(f"The search {earlier.in_words}.")
    population = Population(job, RunFolders(run, context), CheckedPool(job, pool))
    if units_may_differ(job, context):
        population.train(1)
        require_physical_scores(job)
    population.train(generations)
    findings = judging.run_findings(population.ledger.entries(generations))
    judging.refuse(job.checks, "The run", findings)
    by_id = {entry.id: entry for entry in population.ledger.entries(generations)}
    winner = family.winner(by_id.values(), settings.metric, settings.mode)
    records = [population.ledger.file(entry) for entry in by_id.values()]
    warnings = diagnose(by_id)
    for warning in scheduler_of(settings).warnings(settings, list(by_id.values())):
        warnings.append(warning)
        job.say(f"warning: {warning}")
    evaluation = None
    if settings.evaluate or settings.trainer in BUILT_IN:
        if evaluation := population.evaluate(winner):
            records.append(run / "evaluations" / f"{winner.id}.json")
        else:
            warnings.append(f"{winner.id} was not evaluated: `keep: best` had removed its files.")
            job.say(f"warning: {warnings[-1]}")
    line = family.ancestry(winner, by_id)
    best = Best(
        checkpoint_id=winner.id,
        schedule=[entry.params for entry in line],
        variants=[entry.variant for entry in line],
        test=evaluation.metrics if evaluation else None,
    )
    inputs = [committed(job.folder.input_manifest(edge)) for edge in job.plan.inputs.values()]
    return Outcome(
        outputs={str(path.relative_to(run)): file_sha256(path) for path in records}
        | adapted_files(job.folder),
        details={
            "generations": generations,
            "checkpoints": [entry.checkpoint().model_dump() for entry in by_id.values()],
            "exploits": [exploit.model_dump() for exploit in family.exploits(by_id)],
            "best": best.model_dump(),
            "evaluation": evaluation.path if evaluation else None,
            "synthetic": any(read_json(file).get("synthetic") for file in inputs),
            "imported": merged(entry.imported for entry in by_id.values()),
            "warnings": warnings,
            **({"params_from": settings.schedule.run.model_dump()} if settings.schedule else {}),
            "idle_share": idle_share(by_id.values()),
            **({"started_from": earlier.model_dump()} if earlier else {}),
            **({"taken_over": taken.model_dump()} if (taken := taken_over(run)) else {}),
        },
    )
