"""What the config asks for today, as far as it can be read."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from firnline.config.campaign import Outline, load_config
from firnline.errors import FirnlineError
from firnline.planning.campaign import stored_results, with_upstream
from firnline.planning.planner import Planner
from firnline.planning.task import Task


@dataclass(frozen=True)
class Wishes:
    results: Path
    tasks: Sequence[Task] = ()
    problems: list[str] = field(default_factory=list)
    """If there are any, the config may ask for more than `tasks`."""


def read_wishes(
    config_path: Path, campaign: Path, override: str | None = None, most_bytes: float = math.inf
) -> Wishes:
    """Unlike a launch, this goes on with the entries that are sound. Writes nothing.

    Telling a touched file from a changed one means reading it, which `most_bytes` limits.
    """
    campaign = campaign.resolve()
    results = find_results(config_path, campaign, override)
    try:
        config = load_config(config_path)
        planner = Planner(config, campaign, results)
        planner.keys.readable_bytes = most_bytes
        for entry in config.entries:
            try:
                planner.add(entry)
            except FirnlineError as error:
                config.document.complain((entry.stage, entry.name), str(error))
        tasks = with_upstream([task for tasks in planner.tasks.values() for task in tasks])
    except FirnlineError as error:
        return Wishes(results, problems=[str(error)])
    problems = [f"{config_path}:{line}: {text}" for line, text in sorted(config.document.problems)]
    return Wishes(results, tasks, problems)


def find_results(config_path: Path, campaign: Path, override: str | None = None) -> Path:
    """The results folder, even if the config is not valid YAML below or above that setting."""
    try:
        return stored_results(config_path, campaign, override)
    except FirnlineError:
        with suppress(OSError, ValueError, yaml.YAMLError):
            text = config_path.read_text("utf-8-sig", errors="replace")
            line = re.search(r"(?m)^results *:.*", text)
            named = Outline.model_validate(yaml.load(line[0], yaml.BaseLoader) if line else {})
            if (results := (campaign / named.results).resolve()).is_dir():
                return results
        raise
