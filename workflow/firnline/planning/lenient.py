"""What the config asks for today, as far as it can be read."""

import math
import re
from contextlib import suppress
from pathlib import Path

import yaml

from firnline.core.errors import FirnlineError
from firnline.planning.campaign import Campaign, results_folder, stored_results
from firnline.planning.entries import Outline, load_config
from firnline.planning.planner import Planner


def plan_leniently(
    config_path: Path, campaign: Path, override: str | None = None, most_bytes: float = math.inf
) -> Campaign:
    """Unlike a launch, this goes on with the entries that are sound. Writes nothing.

    Telling a touched file from a changed one means reading it, which `most_bytes` limits.
    """
    campaign = campaign.resolve()
    try:
        config = load_config(config_path, campaign)
    except FirnlineError as error:
        return Campaign(
            campaign, find_results(config_path, campaign, override), problems=[str(error)]
        )
    # Expanding a large grid is slow, so a sound config is read only once.
    is_sound = not config.document.problems
    results = results_folder(config, campaign, override) if is_sound else None
    results = results or find_results(config_path, campaign, override)
    try:
        planner = Planner(config, campaign, results)
        planner.keys.readable_bytes = most_bytes
        for entry in config.with_inputs(list(config.entries)):
            try:
                planner.add(entry)
            except FirnlineError as error:
                config.document.complain(entry.place, str(error))
        problems = sorted(config.document.problems)
        return Campaign.of(planner, problems=[f"{config_path}:{n}: {text}" for n, text in problems])
    except FirnlineError as error:
        return Campaign(campaign, results, problems=[str(error)])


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
