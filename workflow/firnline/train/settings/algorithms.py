"""What each RL algorithm takes, checked without importing RLlib."""

import ast
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from firnline.core.errors import suggest
from firnline.train.settings.rllib import RllibConfig

_SHARED = ("steps", "val_episodes", "width", "gamma")
_APPO: dict[str, Any] = {
    "lr": 1e-3,
    "clip_param": 0.4,
    "entropy_coeff": 0.01,
    "kl_coeff": 0.0,
    "vf_loss_coeff": 0.5,
    "grad_clip": 40.0,
    "train_batch_size_per_learner": 512,
    "num_epochs": 2,
}
_SAC: dict[str, Any] = {
    "lr": 1e-3,
    "actor_lr": None,
    "critic_lr": None,
    "alpha_lr": None,
    "tau": 0.005,
    "initial_alpha": 0.1,
    "grad_clip": None,
    "train_batch_size_per_learner": 128,
    "training_intensity": 16.0,
    "num_steps_sampled_before_learning_starts": 1024,
    "capacity": 200_000,
}
_CONFIGS = {"ppo": ["ppo/ppo"], "appo": ["impala/impala", "appo/appo"], "sac": ["sac/sac"]}

_OLD = "It has no effect on RLlib's current API stack."
_MODEL = "Use the param `width`, rllib.encoder or rllib.use_lstm."
_REPEATS = "Firnline sets it, so that runs repeat."
# Advice, and the patterns of the names that get it.
_REFUSED = {
    "Use train_batch_size_per_learner.": "train_batch_size",
    "Use minibatch_size.": "sgd_minibatch_size",
    "Give lr a schedule instead, as in [[0, 1.0e-3], [1000000, 1.0e-4]].": "lr_schedule",
    "Give entropy_coeff a schedule instead.": "entropy_coeff_schedule",
    _MODEL: "model *model_config fcnet_* conv_* lstm_* use_attention vf_share_layers",
    "Firnline uses RLlib's current API stack, with torch.": "enable_* *tf_* eager_*",
    "Firnline scores each generation on the validation split.": "*evaluation* *_eval_* ope_*",
    "Firnline reserves only CPUs and GPUs.": "custom_resources_*",
    "There are no aggregators.": "*aggregat*",
    "Multi-agent training is not supported.": "multiagent policies* policy_map* policy_states_*",
    "Offline data is not supported.": "input_* output output_* offline_* prelearner_* off_policy_*",
    _REPEATS: "sample_timeout_s restart_failed_* ignore_env_runner_failures min_time_s_* "
    "max_requests_in_flight_per_env_runner env_runner_cls learner_class log_sys_usage "
    "use_env_runner_state_server",
    _OLD: "exploration_config optimizer preprocessor_pref remote_worker_envs remote_env_batch_* "
    "sample_collector observation_fn *_filter_stats action_mask_key fake_sampler render_env "
    "compress_observations",
}
_REFUSED_FOR = {
    "ppo": {},
    "appo": {
        "APPO's sampling and learning take turns here, so it has no queues.": "*circular_* "
        "*queue* timeout_s_* broadcast_interval num_gpu_loader_threads",
        "APPO learns from whole batches, by V-trace.": "minibatch_size lambda_ use_gae "
        "shuffle_batch_per_epoch target_worker_clipping",
        _OLD: "opt_type decay momentum epsilon replay_* minibatch_buffer_size num_multi_gpu_*",
    },
    "sac": {
        "The buffer is uniform and always saved. Its size is the param `capacity`.": (
            "replay_buffer_config store_buffer_in_checkpoints"
        ),
        "SAC learns from single steps here, with two critics.": "n_step twin_q",
        "Use train_batch_size_per_learner and training_intensity.": "minibatch_size num_epochs "
        "shuffle_batch_per_epoch",
        "SAC's actions are always scaled to the action space.": "normalize_actions clip_actions",
        _OLD: "optimization",
    },
}


def defaults_of(algorithm: str, trainers: Mapping[str, Any]) -> dict[str, Any]:
    """The params of a built-in trainer, whose own defaults are those for PPO."""
    if algorithm == "ppo":
        return dict(trainers)
    return {name: trainers[name] for name in _SHARED} | {"appo": _APPO, "sac": _SAC}[algorithm]


def setting_faults(
    rllib: RllibConfig, params: Mapping[str, Any], defaults: Mapping[str, Any]
) -> Iterator[tuple[str, str]]:
    """Each name under `rllib:` that is misspelt or would have no effect, with what to do."""
    algorithm = rllib.algorithm
    refused = [*_REFUSED.items(), *_REFUSED_FOR[algorithm].items()]
    for name, value in rllib.settings.items():
        advice = [text for text, all in refused if any(fnmatchcase(name, p) for p in all.split())]
        if name in params:
            yield name, f"'{name}' is set in both params and rllib. Keep one."
        elif advice:
            yield name, f"rllib.{name} cannot be set here. {advice[0]}"
        elif name == "observation_filter" and value != "NoFilter":
            yield name, f"{name}={value!r} would change the window's pointer. Remove it."
        elif name not in defaults and name not in _names(algorithm):
            hint = suggest(name, [*defaults, *RllibConfig.model_fields, *_names(algorithm)])
            fault = f"RLlib's {algorithm.upper()}Config has no setting '{name}'."
            yield name, f"{fault} {hint if hint.startswith('Did') else 'Remove it from rllib.'}"
    if {"lr", "actor_lr", "critic_lr", "alpha_lr"} <= {*params, *rllib.settings}:
        yield "lr", "`lr` would have no effect beside actor_lr, critic_lr and alpha_lr. Remove it."


@cache
def _names(algorithm: str) -> list[str]:
    """What the installed RLlib's config classes set in their constructors."""
    ray = find_spec("ray")
    assert ray and ray.origin
    names = set()
    for module in ("algorithm_config", *_CONFIGS[algorithm]):
        tree = ast.parse((Path(ray.origin).parent / f"rllib/algorithms/{module}.py").read_bytes())
        classes = (c for c in tree.body if isinstance(c, ast.ClassDef) and c.name[-6:] == "Config")
        start = next(f for f in next(classes).body if getattr(f, "name", "") == "__init__")
        for node in ast.walk(start):
            if isinstance(node, ast.Assign | ast.AnnAssign):
                target = node.targets[0] if isinstance(node, ast.Assign) else node.target
                is_gone = getattr(node.value, "id", "") == "DEPRECATED_VALUE"
                if isinstance(target, ast.Attribute) and target.attr[0] != "_" and not is_gone:
                    names.add(target.attr)
    return sorted(names)
