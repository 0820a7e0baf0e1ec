"""From a trial's params and `rllib:` section to RLlib's config."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import ray
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.sac import SACConfig

from firnline.core.errors import FirnlineError, suggest
from firnline.train.calls.trial import Trial
from firnline.train.rl.algorithm import RestartingAPPO, RestartingPPO, RestartingSAC, Runner
from firnline.train.rl.learners import AppoLearner, PpoLearner, SacLearner
from firnline.train.rl.wiring import configure
from firnline.train.settings.algorithms import defaults_of, setting_faults
from firnline.train.settings.rllib import RllibConfig

_OURS = ("steps", "val_episodes", "width")
_WHOLE = (*_OURS, "train_batch_size_per_learner", "minibatch_size", "num_epochs", "capacity")
_RATES = ("actor_lr", "critic_lr", "alpha_lr")

# RLlib trains on without a word with a negative rate, or with a discount above 1.
_RANGES: dict[tuple[str, ...], tuple[str, Callable[[float], bool]]] = {
    ("gamma", "lambda_", "tau"): ("from 0 to 1", lambda value: 0 <= value <= 1),
    ("clip_param", "grad_clip", "initial_alpha", "training_intensity"): (
        "above 0",
        lambda value: value > 0,
    ),
    ("lr", "entropy_coeff", "kl_coeff", "vf_loss_coeff"): ("from 0 up", lambda value: value >= 0),
    (*_RATES, "num_steps_sampled_before_learning_starts"): ("from 0 up", lambda value: value >= 0),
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
    "use_env_runner_state_server": False,
    "log_sys_usage": False,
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
            raise FirnlineError(
                "An agent learns from windows over a dataset. Set the sweep's windows."
            )
        layout = RllibConfig.model_validate({**trial.rllib, "env": None, "encoder": None})
        if "split" in layout.env_config:
            raise FirnlineError("Remove `split` from env_config: a sweep trains on `train`.")
        defaults = defaults_of(layout.algorithm, defaults)
        _check_names(trial.params, layout, defaults)
        values = {**defaults, **layout.settings, **trial.params}
        for name in filter(values.__contains__, _WHOLE):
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
            _BASES[layout.algorithm](layout, values)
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
            .debugging(seed=int(seeds.generate_state(1)[0]) // 4)
        )
        # SAC's `lr` has gone into its three rates.
        taken = (*_OURS, "lr", *_RATES) if layout.algorithm == "sac" else _OURS
        config.update_from_dict({k: v for k, v in values.items() if k not in taken})
        if layout.use_lstm:
            config.rl_module(model_config={"use_lstm": True, "max_seq_len": layout.max_seq_len})
        for name, value in _FIXED.items():
            setattr(config, name, value)
        # Where the user's code finds its `inputs:`, in remote processes too.
        config.work_dir = str(trial.work_dir.resolve())
        model = {"width": values["width"], "value_chunk": values.get("minibatch_size", 1)}
        return configure(config, self.system, trial.data, encoder=self.encoder, **model)


def _ppo(layout: RllibConfig, values: Mapping[str, Any]) -> Any:
    config = PPOConfig(algo_class=RestartingPPO).learners(learner_class=PpoLearner)
    # RLlib's default stops the critic's gradient wherever its error passes about 3.
    return config.training(vf_clip_param=float("inf"), use_kl_loss=values["kl_coeff"] > 0)


def _appo(layout: RllibConfig, values: Mapping[str, Any]) -> Any:
    steps = values["train_batch_size_per_learner"] * max(layout.learners, 1)
    episodes = layout.envs_per_runner * max(layout.env_runners, 1)
    return (
        APPOConfig(algo_class=RestartingAPPO)
        .learners(learner_class=AppoLearner)
        .env_runners(rollout_fragment_length=math.ceil(steps / episodes))
        .training(use_kl_loss=values["kl_coeff"] > 0, num_gpu_loader_threads=0)
        # With these, target_network_update_freq counts batches.
        .training(circular_buffer_num_batches=1, circular_buffer_iterations_per_batch=1)
        .training(use_circular_buffer=False)
    )


def _sac(layout: RllibConfig, values: Mapping[str, Any]) -> Any:
    rates = {name: values["lr"] if values[name] is None else values[name] for name in _RATES}
    unused = {"type": "EpisodeReplayBuffer", "capacity": 1}
    return (
        SACConfig(algo_class=RestartingSAC)
        .learners(learner_class=SacLearner)
        .env_runners(rollout_fragment_length=4)
        .reporting(min_sample_timesteps_per_iteration=0)
        .training(replay_buffer_config=unused, **rates)
    )


_BASES = {"ppo": _ppo, "appo": _appo, "sac": _sac}


def _check_names(
    params: Mapping[str, Any], layout: RllibConfig, defaults: Mapping[str, Any]
) -> None:
    for name in params.keys() - defaults.keys():
        raise FirnlineError(
            f"{layout.algorithm.upper()} has no param '{name}'. {suggest(name, defaults)}"
        )
    for _, fault in setting_faults(layout, params, defaults):
        raise FirnlineError(fault)


def _check_ranges(values: Mapping[str, Any]) -> None:
    for names, (words, holds) in _RANGES.items():
        for name in filter(values.__contains__, names):
            value = values[name]
            schedule = name in ("lr", "entropy_coeff", *_RATES) and isinstance(value, list)
            if schedule or (name in ("grad_clip", *_RATES) and value is None):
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
