"""An entry of `sweeps:`, after its grid is expanded: the settings of one run."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal, TypeGuard

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema

from firnline.core.config.document import Location, Problem
from firnline.core.config.params import Params
from firnline.core.config.resources import Resources
from firnline.core.config.values import (
    Count,
    Many,
    Natural,
    Number,
    Plain,
    Reference,
    Settings,
    Text,
    UserPath,
    lowered,
    reference,
)
from firnline.core.config.variables import Variables
from firnline.core.errors import suggest
from firnline.train.settings.commands import MetricSource, SavedPattern, Words
from firnline.train.settings.rllib import RllibConfig

BUILT_IN = ("forecast", "reservoir", "ppo")
USES_RLLIB = ("reservoir", "ppo")
PROGRAMS = ("trainer", "tune", "command")
COMPARISON = ("cases", "task", "average_over", "drop_samples")
NOT_IN_KEY = ("generations", "resources", "keep", "local_copy", *COMPARISON)

START = "start"
"""The input that `start: {from: NAME}` makes."""

_LOWER = BeforeValidator(lowered)


def _trainer(text: str) -> str:
    if text.lower() in BUILT_IN:
        return text.lower()
    if ":" not in text and ".py" not in text:
        hint = "For your own function write train.py:train."
        raise ValueError(f"'{text}' is not built in. {suggest(text, BUILT_IN)} {hint}")
    return reference(text)


def _tune(text: str) -> str:
    if text.lower() in BUILT_IN:
        raise ValueError(f"'{text}' is a trainer of Firnline's. Write `trainer:` in its place.")
    return reference(text)


class Evaluation(Settings):
    """Called once, on the winner."""

    function: Reference | None = None
    command: Words | None = None
    metrics_from: dict[str, MetricSource] = {}


def names_earlier_search(item: Any, params: Any) -> TypeGuard[dict[str, Any]]:
    """Whether an item of `start:` is {from: NAME}, and no value for a param of that name."""
    is_param = isinstance(params, dict) and "from" in params
    return isinstance(item, dict) and "from" in item and not is_param


def _evaluation(value: Any) -> Any:
    if isinstance(value, str) and re.fullmatch(r".+\.py:\w+|\S+\.py", value):
        return {"function": value}
    return value if isinstance(value, dict | Evaluation | None) else {"command": value}


class SweepConfig(Settings):
    windows: Text | None = None
    """The entry of `windows:` to train on. A trainer may bring its own data instead."""
    trainer: Annotated[Text, AfterValidator(_trainer)] | None = None
    """forecast, reservoir, ppo, or your own function as train.py:train."""
    tune: Annotated[Text, AfterValidator(_tune)] | None = None
    """A Ray Tune function or Trainable class, as train.py:train, in place of a trainer."""
    command: Words | None = None
    """A program to run in place of a trainer function."""
    init_from: Text | None = None
    """A sweep, or NAME/KEY. Its winner is every trial's source in generation 1."""
    params_from: Text | None = None
    """A sweep, or NAME/KEY, whose best setting is trained afresh. Other settings are inherited."""
    scheduler: str | None = None
    """search/schedulers.py has the names that a config may give."""
    population: Annotated[Count, Field(le=4096)] | None = None
    generations: Count | None = None
    metric: Text | None = None
    mode: Annotated[Literal["min", "max"] | None, _LOWER] = None
    seed: Natural = 0
    params: Params = {}
    """Fixed values, and search spaces: uniform, loguniform, int, choice. They may nest."""
    samples: Count | None = None
    """Without a scheduler: a run for each of this many draws from the search spaces."""
    drop_samples: Many[Natural] = []
    """The draws to leave out, by the number in their label. The others keep their keys."""
    fresh: bool = False
    """For `random`: each generation is a round of new trials, as under `tpe`."""
    survivors: dict[Count, Count] | None = None
    """How many trials go on after these generations, as in {1: 12, 3: 4}."""
    decay_over: Count | None = None
    """The generations that a `decay` spans; by default `generations`. Part of the key."""
    exploit_every: Count | None = None
    """PBT and PB2: the generations from one round of exploits to the next; 1 by default."""
    burn_in: Natural | None = None
    """PBT and PB2: the generations before the first exploits."""
    variant: Annotated[Literal["mutate", "inherit", "each"] | None, _LOWER] = None
    """Whether the window variant mutates, travels with the weights, or makes a run each."""
    start: Many[dict[str, Plain]] = []
    """Starting points for the first trials, or {from: SWEEP} to draw around its best settings."""
    quantile: Annotated[Number, Field(gt=0, le=0.5)] = 0.25
    """The share of the trials that is replaced in a round: by default 0.25, and 0.5 for PB2."""
    resample_probability: Annotated[Number, Field(ge=0, le=1)] = 0.25
    """PBT: how often a mutation draws afresh."""
    factors: Many[Annotated[Number, Field(gt=0)]] = Field([1.2, 0.8], min_length=1)
    """PBT: what a mutation multiplies by otherwise."""
    code: Many[UserPath] = []
    """More files to freeze, beyond what the trainer imports."""
    inputs: Many[UserPath] = []
    """The trainer's own data: fingerprinted, not copied."""
    pythonpath: Many[UserPath] = []
    """Folders to freeze, and to import from the frozen copy."""
    environment: Variables = None
    """Variables whose values at launch reach the job, are stored, and are part of the key."""
    evaluate: Annotated[
        Evaluation | None,
        BeforeValidator(_evaluation),
        WithJsonSchema({"type": ["string", "array", "object"]}),
    ] = None
    """A function or a command that is called once, on the winner."""
    resume_args: Words = []
    """Appended to the command when there is a source."""
    checkpoint: Many[SavedPattern] = []
    """What the trainer saves in its working folder, and resumes from, as in "**/*.ckpt"."""
    reapply: bool = True
    """Whether a resumed optimizer keeps the settings that its call built it with."""
    steps_per_generation: Count | None = None
    """For `tune:`, reports or calls of step(). A command gets {start_step} and {end_step}."""
    metrics_from: dict[str, MetricSource] = {}
    """For each metric, a pattern to find in the command's output, or a file that it logs to."""
    setup: Many[Text] = []
    """Shell lines to run before the command, such as `module load cuda`."""
    env: Reference | None = None
    """Your environment for PPO, as my_env.py:MyEnv."""
    rllib: RllibConfig | None = None
    cases: dict[str, dict[str, Any] | None] | None = None
    """Named runs in one table, each with the settings in which it differs, as a grid names them."""
    task: Many[Text] | None = None
    """The axes with a table for each value. By default params named like a lead, target or data."""
    average_over: Many[Text] | None = None
    """The axes that are pooled like seeds. By default params named like a seed, fold or split."""
    keep: Annotated[Literal["all", "best"], _LOWER] = "all"
    """Which checkpoints' files stay. Records always stay."""
    local_copy: bool = Field(False, alias="stage")
    """Copy the store once per node to local scratch."""
    resources: Resources = Resources()

    @property
    def resumes(self) -> bool:
        """Whether later calls start from a call's checkpoint."""
        return bool(self.scheduler) and not self.fresh

    def steps_after(self, generation: int) -> int:
        """How far this run has trained a checkpoint of that generation, as `{end_step}` counts."""
        return (self.steps_per_generation or 0) * (1 if self.fresh else generation)

    def commands(self) -> dict[str, list[str]]:
        """The argument lists, by the key that holds each."""
        evaluate = self.evaluate.command if self.evaluate else None
        lists = {"command": self.command, "resume_args": self.resume_args, "evaluate": evaluate}
        return {key: words for key, words in lists.items() if words}

    def references(self) -> dict[Location, str]:
        """The user's Python objects, by the key that names each."""
        named: dict[Location, str | None] = {
            ("trainer",): None if self.trainer in BUILT_IN else self.trainer,
            ("tune",): self.tune,
            ("evaluate",): self.evaluate.function if self.evaluate else None,
            ("rllib", "env"): self.rllib.env if self.rllib else None,
            ("rllib", "encoder"): self.rllib.encoder if self.rllib else None,
        }
        return {location: name for location, name in named.items() if name}

    def resolved(self) -> "SweepConfig":
        """With the implied trainer and its settings filled in."""
        rllib = self.rllib
        if self.env:
            rllib = (rllib or RllibConfig()).model_copy(update={"env": self.env})
        trainer = self.trainer or ("ppo" if rllib and rllib.env and not self.command else None)
        update: dict[str, Any] = {"trainer": trainer, "env": None, "rllib": rllib}
        if trainer in USES_RLLIB:
            update["rllib"] = rllib or RllibConfig()
        # The input stands for it, so NAME and NAME/KEY give one key.
        update["start"] = [p for p in self.start if not names_earlier_search(p, self.params)]
        for name in ("code", "inputs"):
            update[name] = sorted(set(getattr(self, name)))
        return self.model_copy(update=update)

    def problems(self) -> Iterator[Problem]:
        """Settings that are each valid, and do not fit together."""
        trainer = self.resolved().trainer
        env = self.env or (self.rllib and self.rllib.env)
        if sum(map(bool, (trainer, self.tune, self.command))) != 1:
            yield ("trainer",), "give exactly one of `trainer:`, `tune:` and `command:`."
        if trainer in BUILT_IN and not self.windows:
            yield ("windows",), f"missing. `{trainer}` trains on an entry of `windows:`; name one."
        if trainer == "ppo" and not env:
            yield ("env",), "missing. Name your environment, as in `env: my_env.py:MyEnv`."
        if self.env and self.rllib and self.rllib.env:
            yield ("env",), "it is also set under `rllib:`. Keep one of the two."
        if (self.env or self.rllib) and (self.command or self.tune or trainer == "forecast"):
            yield ("env" if self.env else "rllib",), "this trainer does not use RLlib. Remove it."
        earlier = [item for item in self.start if names_earlier_search(item, self.params)]
        if any(len(item) > 1 for item in earlier):
            yield ("start",), "`from` stands alone, as in [{from: search}, {lr: 0.01}]."
        if len(earlier) > 1:
            yield ("start",), "`from` names one sweep, or one run as NAME/KEY."
        if self.variant and not self.windows:
            yield ("variant",), "there are no variants without `windows:`. Add that, or remove it."
        if self.evaluate and bool(self.evaluate.function) == bool(self.evaluate.command):
            yield ("evaluate",), "name either a function, as train.py:test, or a command."
        for key in ("resume_args", "steps_per_generation", "metrics_from", "setup"):
            if self.tune and key == "steps_per_generation":
                continue
            if getattr(self, key) and not (self.command or "evaluate" in self.commands()):
                yield (key,), "this applies to a `command:` only. Remove it."
