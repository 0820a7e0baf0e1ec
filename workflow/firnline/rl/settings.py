"""From a trial's params and `rllib:` section to RLlib's config."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import ray
from ray.rllib.algorithms.ppo import PPOConfig

from firnline.calls.trial import Trial
from firnline.config.rllib import RllibConfig
from firnline.errors import FirnlineError, suggest
from firnline.rl.algorithm import Learner, RestartingPPO, Runner
from firnline.rl.wiring import configure

_OURS = ("steps", "val_episodes", "width")
_WHOLE = (*_OURS, "train_batch_size_per_learner", "minibatch_size", "num_epochs")

# RLlib trains on without a word with a negative rate, or with a discount above 1.
_RANGES: dict[tuple[str, ...], tuple[str, Callable[[float], bool]]] = {
    ("gamma", "lambda_"): ("from 0 to 1", lambda value: 0 <= value <= 1),
    ("clip_param", "grad_clip"): ("above 0", lambda value: value > 0),
    ("lr", "entropy_coeff", "kl_coeff", "vf_loss_coeff"): ("from 0 up", lambda value: value >= 0),
}

_FIXED = {
    # A runner that is dropped or replaced mid-generation would make the result depend on timing.
    "sample_timeout_s": None,
    "restart_failed_env_runners": False,
    "ignore_env_runner_failures": False,
    "restart_failed_sub_environments": False,
    "min_time_s_per_iteration": None,
    # RLlib sends weights without waiting, and drops the message if too many are under way.
    "max_requests_in_flight_per_env_runner": 16,
    "env_runner_cls": Runner,
    "_learner_class": Learner,
    "log_sys_usage": False,
}
_REFUSED = {
    "train_batch_size": "Use train_batch_size_per_learner.",
    "sgd_minibatch_size": "Use minibatch_size.",
    "lr_schedule": "Give lr a schedule instead, as in [[0, 1.0e-3], [1000000, 1.0e-4]].",
    "entropy_coeff_schedule": "Give entropy_coeff a schedule instead.",
    "model": "Use the param `width`, or rllib.encoder.",
    "model_config": "Use the param `width`, or rllib.encoder.",
    "enable_": "Firnline uses RLlib's current API stack.",
    "evaluation_": "Firnline scores each generation on the validation split.",
    "custom_resources_": "Firnline reserves only CPUs and GPUs.",
    "num_aggregator_": "PPO has no aggregators.",
}


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """One call's settings, with the trainer's defaults filled in."""

    system: Callable[..., Any]
    encoder: Callable[..., Any] | None
    layout: RllibConfig
    values: dict[str, Any]

    @classmethod
    def of(cls, trial: Trial, system: Callable[..., Any], defaults: Mapping[str, Any]) -> Self:
        if trial.data is None:
            raise FirnlineError("PPO learns from windows over a dataset. Set the sweep's windows.")
        layout = RllibConfig.model_validate({**trial.rllib, "env": None, "encoder": None})
        if "split" in layout.env_config:
            raise FirnlineError("Remove `split` from env_config: a sweep trains on `train`.")
        _check_names(trial.params, layout.settings, defaults)
        values = {**defaults, **layout.settings, **trial.params}
        for name in _WHOLE:
            value = values[name]
            if type(value) not in (int, float) or value < 1 or value % 1:
                raise FirnlineError(f"{name} is a whole number of 1 or more, not {value!r}.")
            values[name] = int(value)
        for name, default in defaults.items():
            if isinstance(default, float) and type(values[name]) is int:
                values[name] = float(values[name])
        _check_ranges(values)
        return cls(system=system, encoder=trial.rllib.get("encoder"), layout=layout, values=values)

    def config(self, trial: Trial) -> Any:
        layout, values = self.layout, self.values
        seeds = np.random.SeedSequence([trial.seed, trial.generation])
        config = (
            PPOConfig(algo_class=RestartingPPO)
            .environment(env_config=dict(layout.env_config))
            .env_runners(
                num_env_runners=layout.env_runners,
                num_envs_per_env_runner=layout.envs_per_runner,
                num_gpus_per_env_runner=layout.gpus_per_env_runner,
            )
            .learners(
                num_learners=layout.learners,
                num_cpus_per_learner=layout.cpus_per_learner,
                num_gpus_per_learner=reserved_learner_gpus(layout, trial.device),
            )
            # RLlib's default stops the critic's gradient wherever its error passes about 3.
            .training(vf_clip_param=float("inf"), use_kl_loss=values["kl_coeff"] > 0)
            .debugging(seed=int(seeds.generate_state(1)[0]) // 4)
            .update_from_dict({k: v for k, v in values.items() if k not in _OURS})
        )
        for name, value in _FIXED.items():
            setattr(config, name, value)
        # Where the user's code finds its `inputs:`, in remote processes too.
        config.work_dir = str(trial.work_dir.resolve())
        model = {"width": values["width"], "value_chunk": values["minibatch_size"]}
        return configure(config, self.system, trial.data, encoder=self.encoder, **model)


def _check_names(
    params: Mapping[str, Any], settings: Mapping[str, Any], defaults: Mapping[str, Any]
) -> None:
    for name in params.keys() - defaults.keys():
        raise FirnlineError(f"PPO has no param '{name}'. {suggest(name, defaults)}")
    known = [name for name in vars(PPOConfig()) if not name.startswith("_")]
    for name in settings:
        if name in params:
            raise FirnlineError(f"'{name}' is set in both params and rllib. Keep one.")
        if name in _FIXED or f"_{name}" in _FIXED:
            raise FirnlineError(f"Remove rllib.{name}: Firnline sets it, so that runs repeat.")
        for refused, advice in _REFUSED.items():
            if name == refused or (refused.endswith("_") and name.startswith(refused)):
                raise FirnlineError(f"rllib.{name} cannot be set here. {advice}")
        if name not in known and name not in defaults:
            hint = suggest(name, known)
            raise FirnlineError(
                f"RLlib's PPOConfig has no setting '{name}'. "
                + (hint if hint.startswith("Did") else "Remove it from rllib.")
            )


def _check_ranges(values: Mapping[str, Any]) -> None:
    for names, (words, holds) in _RANGES.items():
        for name in names:
            value = values[name]
            schedule = name in ("lr", "entropy_coeff") and isinstance(value, list)
            if schedule or (name == "grad_clip" and value is None):
                continue
            if not isinstance(value, int | float) or not holds(value):
                raise FirnlineError(f"{name} is a number {words}, not {value!r}.")


def reserved_learner_gpus(layout: RllibConfig, device: str) -> float:
    """The GPUs of each learner. Refuses what Ray would wait for without end."""
    if group := ray.util.get_current_placement_group():
        return float(group.bundle_specs[-1 if layout.learners else 0].get("GPU", 0))
    have = ray.cluster_resources()
    gpus = float(device == "cuda")
    own, *others = layout.bundles(0, gpus)
    for kind in ("CPU", "GPU"):
        need = sum(bundle.get(kind, 0) for bundle in (own, *others))
        if need > have.get(kind, 0):
            raise FirnlineError(
                f"The env runners and learners need {need:g} {kind}s, and the job has "
                f"{have.get(kind, 0):g}. Lower them under rllib, or raise resources and --cores."
            )
    return layout.learner_gpus(gpus)
