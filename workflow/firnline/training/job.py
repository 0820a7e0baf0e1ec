"""The job of one run: train, evaluate the winner, and describe the lineage."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from firnline.config.sweeps import BUILT_IN
from firnline.freezing.workspace import live_links
from firnline.jobs.job import Job, Outcome
from firnline.lineage import family
from firnline.lineage.models import Best
from firnline.records.files import file_sha256, read_json
from firnline.records.layout import committed
from firnline.records.sources import read_listing
from firnline.training.call import Context
from firnline.training.diagnosis import diagnose
from firnline.training.folders import RunFolders
from firnline.training.pool import InProcess, Pool, RayPool, require_room
from firnline.training.population import Population
from firnline.training.settings import RunSettings
from firnline.windows import staging


def run(job: Job) -> Outcome:
    context = context_of(job)
    with open_pool(job, context, most=context.settings.population or 1) as pool:
        return train(job, context, pool)


def context_of(job: Job) -> Context:
    settings = RunSettings.of(job.plan)
    own = job.request.bundles[0]
    listing = read_listing(job.folder)
    return Context(
        settings=settings,
        code=job.code,
        links=live_links(settings.inputs, listing, job.plan.code.environments, job.campaign),
        windows=job.upstream.path if job.upstream else None,
        prepared=bool(job.upstream and "prepare" in job.upstream.plan().settings),
        libraries=job.plan.code.libraries,
        stage=job.request.stage,
        threads=min(int(own["CPU"]), job.allocation.cpus),
        device="cuda" if own.get("GPU") else "cpu",
    )


@contextmanager
def open_pool(job: Job, context: Context, most: int) -> Iterator[Pool]:
    for library in ("OMP", "MKL", "OPENBLAS"):
        os.environ[f"{library}_NUM_THREADS"] = str(context.threads)
    with ExitStack() as stack:
        if context.stage:
            stack.callback(staging.release)  # Ray's workers are killed, so they cannot.
        if context.settings.scheduler or context.settings.rllib:
            yield RayPool(context, job.allocation, job.request.bundles, most, stack)
        else:
            require_room([{"CPU": context.threads}], job.allocation, most)
            yield InProcess(context)


def train(job: Job, context: Context, pool: Pool) -> Outcome:
    settings, run = context.settings, job.folder.path
    generations = job.request.generations or 1
    population = Population(job, RunFolders(run, context), pool)
    population.train(generations)
    by_id = {entry.id: entry for entry in population.ledger.entries(generations)}
    winner = family.winner(by_id.values(), settings.metric, settings.mode)
    records = [population.ledger.file(entry) for entry in by_id.values()]
    warnings = diagnose(by_id, settings)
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
    windows = read_json(committed(job.upstream.tracked())) if job.upstream else {}
    return Outcome(
        outputs={str(path.relative_to(run)): file_sha256(path) for path in records},
        details={
            "generations": generations,
            "checkpoints": [entry.checkpoint().model_dump() for entry in by_id.values()],
            "exploits": [exploit.model_dump() for exploit in family.exploits(by_id)],
            "best": best.model_dump(),
            "evaluation": evaluation.path if evaluation else None,
            "synthetic": bool(windows.get("synthetic")),
            "warnings": warnings,
        },
    )
