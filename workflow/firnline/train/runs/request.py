"""What the job of a run asks for."""

import math

from firnline.compute.cluster.slots import count_slots, describe
from firnline.core.config.resources import PerTrial
from firnline.core.errors import FirnlineError
from firnline.core.records.models import Request
from firnline.planning.stages.request import job_request
from firnline.train.search.schedulers import scheduler_of
from firnline.train.settings.sweeps import BUILT_IN, SweepConfig


def run_request(sweep: SweepConfig) -> Request:
    resources = sweep.resources
    bundles = _bundles(sweep)
    if resources.jobs > 1 and resources.nodes > 1:
        raise FirnlineError(
            "`jobs` are of one host each, so they cannot go with `nodes`. Keep `jobs`, unless one "
            "trial needs several hosts."
        )
    if resources.jobs > 1 and not scheduler_of(sweep).is_population:
        raise FirnlineError(
            "`jobs` spreads a population, and without a `scheduler:` each run is one call in a "
            "job of its own. Remove `jobs`."
        )

    def per_node(kind: str) -> int:
        amounts = [bundle.get(kind, 0) for bundle in bundles]
        return math.ceil(max(sum(amounts) / resources.nodes, *amounts))

    cpus = resources.cpus or per_node("CPU")
    gpus = per_node("GPU") if resources.gpus is None else resources.gpus
    trials = scheduler_of(sweep).width(sweep, 1) if resources.jobs > 1 else 1
    slots = count_slots(bundles, [cpus] * resources.nodes, gpus, most=trials)
    if not slots:
        raise FirnlineError(
            f"one trial needs {describe(bundles)}, which can never fit {resources.nodes} node(s) "
            f"of {cpus} CPU(s) and {gpus} GPU(s). Raise `cpus` or `gpus`, or ask less per trial."
        )
    jobs = min(resources.jobs, math.ceil(trials / slots))
    run = {
        "generations": sweep.generations or 1,
        "keep": sweep.keep,
        "local_copy": sweep.local_copy,
    }
    run["workers"] = (resources.per_trial and resources.per_trial.workers) or 0
    return job_request(resources).model_copy(
        update=run | {"cpus": cpus, "gpus": gpus, "bundles": bundles, "jobs": jobs}
    )


def _bundles(sweep: SweepConfig) -> list[dict[str, float]]:
    resources = sweep.resources
    trial = resources.per_trial
    if trial is None:
        alone = not scheduler_of(sweep).is_search and not sweep.rllib
        trial = PerTrial(cpus=resources.cpus or 1, gpus=resources.gpus) if alone else PerTrial()
    gpus = min(resources.gpus or 0, 1) if trial.gpus is None else trial.gpus
    if trial.workers and (sweep.rllib or sweep.command or sweep.trainer in BUILT_IN):
        raise FirnlineError(
            "`per_trial.workers` is for a function of your own that calls Ray Train. Remove it: a "
            "program has `per_trial.cpus`, and RLlib has `env_runners` and `learners`."
        )
    bundles = [{"CPU": trial.cpus, "GPU": gpus}] * (trial.workers or 1)
    if sweep.rllib:
        bundles = sweep.rllib.bundles(trial.cpus, gpus)
    return [{kind: float(n) for kind, n in bundle.items() if n} for bundle in bundles]
