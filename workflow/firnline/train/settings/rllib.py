"""A sweep's `rllib:` section."""

from difflib import get_close_matches
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from firnline.core.config.values import (
    Count,
    Natural,
    Number,
    Plain,
    Reference,
    Settings,
    lowered,
    plain,
)

# RLlib's names for what Firnline must know in order to reserve it or freeze it.
RESERVED = {
    "num_env_runners": "rllib.env_runners",
    "num_envs_per_env_runner": "rllib.envs_per_runner",
    "num_learners": "rllib.learners",
    "num_gpus_per_learner": "rllib.gpus_per_learner",
    "num_gpus_per_env_runner": "rllib.gpus_per_env_runner",
    "num_cpus_per_learner": "rllib.cpus_per_learner",
    "num_cpus_per_env_runner": "rllib.env_runners (each has one CPU)",
    "num_gpus": "resources.per_trial.gpus",
    "num_cpus_for_main_process": "resources.per_trial.cpus",
    "env": "rllib.env",
    "env_config": "rllib.env_config",
    "seed": "the sweep's seed",
}


class RllibConfig(Settings):
    """How each trial runs RLlib. Any other name is one of RLlib's own, as under `settings`."""

    algorithm: Annotated[Literal["ppo", "sac", "appo"], BeforeValidator(lowered)] = "ppo"
    use_lstm: bool = False
    """Give the agent a memory. Not for SAC."""
    max_seq_len: Count = 20
    """With an LSTM, how many steps back a gradient reaches."""
    env: Reference | None = None
    """The system to control, as in my_env.py:MyEnv."""
    env_config: dict[str, Plain] = {}
    """Keyword arguments for the system's class."""
    encoder: Reference | None = None
    """A torch module to use in place of the built-in encoder, as in nets.py:MyEncoder."""
    env_runners: Natural = 0
    """Processes that sample, with one CPU each. With 0 the trial's own process samples."""
    envs_per_runner: Count = 32
    """Episodes that each of them steps side by side."""
    gpus_per_env_runner: Number = Field(0, ge=0, le=1)
    learners: Natural = 0
    """Processes that update the weights. With 0 the trial's own process learns."""
    cpus_per_learner: Count = 1
    gpus_per_learner: Number | None = Field(None, ge=0, le=1)
    """By default the trial's GPU, if it has one; of several learners, each gets its own."""
    settings: dict[str, Plain] = {}
    """Passed on to the algorithm's config in RLlib, as in grad_clip: 0.5."""

    @model_validator(mode="before")
    @classmethod
    def _gather_settings(cls, given: Any) -> Any:
        if not isinstance(given, dict) or not isinstance(given.get("settings", {}), dict):
            return given
        ours = {name: value for name, value in given.items() if name in cls.model_fields}
        theirs = {name: plain(value) for name, value in given.items() if name not in ours}
        for name in map(str, theirs):
            if name not in RESERVED and (near := get_close_matches(name, cls.model_fields, 1, 0.9)):
                raise ValueError(f"there is no setting '{name}'. Did you mean '{near[0]}'?")
        if twice := sorted(theirs.keys() & ours.get("settings", {}).keys()):
            raise ValueError(f"'{twice[0]}' is set both here and under settings. Keep one.")
        return {**ours, "settings": {**ours.get("settings", {}), **theirs}}

    @field_validator("settings")
    @classmethod
    def _not_reserved(cls, settings: dict[str, Any]) -> dict[str, Any]:
        for name in settings:
            if name in RESERVED:
                raise ValueError(f"Firnline sets '{name}' itself. Use {RESERVED[name]}.")
        return settings

    @model_validator(mode="after")
    def _usable_gpus(self) -> Self:
        if self.learners > 1 and 0 < (self.gpus_per_learner or 0) < 1:
            raise ValueError("several learners cannot share a GPU. Set gpus_per_learner: 1.")
        if self.gpus_per_env_runner and not self.env_runners:
            raise ValueError("gpus_per_env_runner needs env_runners of 1 or more.")
        return self

    @model_validator(mode="after")
    def _usable_algorithm(self) -> Self:
        if self.use_lstm and self.algorithm == "sac":
            raise ValueError("SAC has no LSTM here. Remove use_lstm, or use ppo or appo.")
        if self.learners > 1 and self.algorithm == "sac":
            raise ValueError("SAC takes one learner at most. Set learners: 1.")
        if self.max_seq_len != 20 and not self.use_lstm:
            raise ValueError("max_seq_len needs `use_lstm: true`.")
        return self

    def learner_gpus(self, gpus: float) -> float:
        """What each learner gets, in a trial whose `per_trial.gpus` is `gpus`."""
        if self.gpus_per_learner is not None:
            return self.gpus_per_learner
        return float(gpus > 0) if self.learners > 1 else min(gpus, 1.0)

    def bundles(self, cpus: int, gpus: float) -> list[dict[str, float]]:
        """What one trial reserves: its own process, then its env runners, then its learners."""

        def bundle(cpus: float, gpus: float) -> dict[str, float]:
            return {"CPU": float(cpus), **({"GPU": float(gpus)} if gpus else {})}

        learning = self.learner_gpus(gpus)
        return [
            bundle(cpus, 0 if self.learners else learning),
            *(bundle(1, self.gpus_per_env_runner) for _ in range(self.env_runners)),
            *(bundle(self.cpus_per_learner, learning) for _ in range(self.learners)),
        ]
