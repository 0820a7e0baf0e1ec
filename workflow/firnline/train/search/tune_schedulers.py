"""Ray Tune's PBT decides each round of exploits. This is the one module that uses its internals.

A new scheduler is told one generation's results, as a synchronous Tuner would tell it, and its
exploits are read off the trials afterwards. So no scheduler state exists for a crash to lose, and
no Ray cluster is needed to decide.
"""

import logging
import math
import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import numpy as np

from firnline.compute.cluster.ray_session import prepare_environment
from firnline.train.lineage.models import Checkpoint
from firnline.train.search import pb2
from firnline.train.search.observations import Observation, observe
from firnline.train.search.scheduler import Exploits
from firnline.train.search.space import Dimension, Point, Space, derive_seed
from firnline.train.settings.runs import RunSettings

prepare_environment()

from ray import tune  # noqa: E402
from ray.tune.experiment import Trial as TuneTrial  # noqa: E402
from ray.tune.schedulers import PopulationBasedTraining  # noqa: E402

# Ray insists on something to mutate, and a population may have only its weights to share.
_IDLE = Dimension("", "uniform", [0.0, 1.0], mutates=True)

logging.getLogger("ray.tune.schedulers.pbt").setLevel(logging.WARNING)


class _Trial:
    """As much of a paused Tune trial as the schedulers touch."""

    status = TuneTrial.PAUSED
    experiment_tag = ""

    def __init__(self, seen: Observation, config: dict[str, Any]) -> None:
        self.seen = seen
        self.trial_id = seen.checkpoint.trial_id
        self.checkpoint = seen.checkpoint.id
        self.config = config
        self.evaluated_params: dict[str, Any] = {}
        self.temporary_state = SimpleNamespace(saving_to=None)
        self.manager = SimpleNamespace(
            checkpoint_config=SimpleNamespace(num_to_keep=None), _latest_checkpoint_result=None
        )
        self.run_metadata = SimpleNamespace(checkpoint_manager=self.manager)

    def __str__(self) -> str:
        return self.checkpoint

    def set_experiment_tag(self, tag: str) -> None:
        self.experiment_tag = tag

    def set_config(self, config: dict[str, Any]) -> None:
        self.config = config


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Ray's schedulers draw from the global generators."""
    states = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


class _Repeatable(PopulationBasedTraining):
    """Seeds each decision, and keeps failed trials from being sources."""

    seed: int
    dimensions: dict[str, Dimension]
    """By Ray's name for each, since users' names may hold what Ray takes for nesting."""

    def _quantiles(self) -> tuple[list[_Trial], list[_Trial]]:
        trials: list[_Trial] = list(self._trial_state)
        failed = [trial for trial in trials if trial.seen.after is None]
        healthy = [trial for trial in trials if trial not in failed]
        healthy.sort(key=lambda trial: (-self._trial_state[trial].last_score, trial.trial_id))
        count = min(math.ceil(len(trials) * self._quantile_fraction), len(trials) // 2)
        worst = healthy[count:][::-1][: max(count - len(failed), 0)]
        return failed + worst, healthy[:count]

    def _checkpoint_or_exploit(self, trial: _Trial, *others: Any) -> None:
        with _seeded(derive_seed(self.seed, trial.trial_id)):
            super()._checkpoint_or_exploit(trial, *others)


class _Pbt(_Repeatable):
    """Searches real values, so that a factor of 1.2 makes a rate 20% larger."""

    def __init__(self, settings: RunSettings, dimensions: list[Dimension]) -> None:
        self.dimensions = {f"x{i}": d for i, d in enumerate(dimensions or [_IDLE])}
        super().__init__(
            hyperparam_mutations={key: self._domain(d) for key, d in self.dimensions.items()},
            resample_probability=settings.resample_probability,
            perturbation_factors=tuple(settings.factors),
            time_attr="generation",
            metric="score",
            mode="max",
            perturbation_interval=1,
            quantile_fraction=settings.quantile,
            log_config=False,
            synch=True,
        )

    @staticmethod
    def _domain(d: Dimension) -> Any:
        if d.kind == "choice":
            return list(range(len(d.values)))
        low, high = d.values
        return tune.randint(low, high + 1) if d.kind == "int" else getattr(tune, d.kind)(low, high)

    def encode(self, point: Point) -> dict[str, Any]:
        values = ((key, d, point.get(d.name, 0.5)) for key, d in self.dimensions.items())
        return {key: d.index(v) if d.kind == "choice" else v for key, d, v in values}

    def decode(self, config: dict[str, Any]) -> Point:
        return {
            d.name: d.values[config[key]] if d.kind == "choice" else d.clip(config[key])
            for key, d in self.dimensions.items()
        }

    def _get_new_config(self, trial: _Trial, donor: _Trial) -> tuple[dict, dict]:
        config, operations = super()._get_new_config(trial, donor)
        for key, d in self.dimensions.items():
            factor = float(operations[key][2:]) if operations[key].startswith("* ") else 1.0
            if factor != 1 and config[key] == donor.config[key]:
                # Multiplying never moves a zero, nor a small whole number.
                span = d.values[1] - d.values[0]
                step = math.copysign(1, factor - 1) if d.kind == "int" else (factor - 1) * span
                config[key] += step
        return config, operations


def by_pbt(
    settings: RunSettings, space: Space, past: Sequence[Checkpoint], among: Sequence[str]
) -> Exploits:
    latest = observe(settings, space, past[-len(settings.trial_ids) :])
    return _exploits(_Pbt(settings, space.mutable), settings, latest, among)


def by_pb2(
    settings: RunSettings, space: Space, past: Sequence[Checkpoint], among: Sequence[str]
) -> Exploits:
    """PB2 replaces the trials that PBT would, and differs in the settings that they get."""
    seen = observe(settings, space, past)
    replaced = _exploits(_Pbt(settings, []), settings, seen, among)
    by_id = {each.checkpoint.id: each for each in seen}
    donors = [by_id[donor.id] for donor, _ in replaced.values()]
    seed = derive_seed(settings.seed, "model", past[-1].generation)
    points = pb2.propose(space.mutable, seen, donors, seed) if donors else []
    return {
        trial: (donor.checkpoint, donor.point | point)
        for trial, donor, point in zip(replaced, donors, points, strict=True)
    }


def _exploits(
    scheduler: _Pbt, settings: RunSettings, seen: list[Observation], among: Sequence[str]
) -> Exploits:
    generation = seen[-1].checkpoint.generation
    scheduler.seed = derive_seed(settings.seed, "decision", generation)
    last = {each.checkpoint.trial_id: each for each in seen}
    latest = [last[trial] for trial in among]
    trials = [_Trial(each, scheduler.encode(each.point)) for each in latest]
    tuner = SimpleNamespace(
        search_alg=None, get_trials=lambda: trials, get_live_trials=lambda: trials
    )
    for trial in trials:
        scheduler.on_trial_add(tuner, trial)
    for trial in trials:
        score = -math.inf if trial.seen.after is None else trial.seen.after
        scheduler.on_trial_result(tuner, trial, {"generation": generation, "score": score})

    donors = {each.checkpoint.id: each for each in latest}
    replaced = {}
    for trial in trials:
        if taken := trial.manager._latest_checkpoint_result:
            donor = donors[taken.checkpoint]
            replaced[trial.trial_id] = (
                donor.checkpoint,
                donor.point | scheduler.decode(trial.config),
            )
    return replaced
