"""Everything that one launch wants."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from firnline.config.campaign import Config, Entry, load_config
from firnline.errors import FirnlineError, suggest
from firnline.planning import stored
from firnline.planning.keys import Keys
from firnline.planning.planner import Planner
from firnline.planning.task import Task
from firnline.records.layout import KeyFolder
from firnline.records.models import STAGES, Stage


@dataclass(frozen=True)
class Campaign:
    folder: Path
    results: Path
    tasks: list[Task]
    """Upstream first, each key once."""
    entries: dict[tuple[Stage, str], list[Task]] = field(default_factory=dict)
    """The tasks of each entry of the config."""
    keys: Keys | None = None
    warnings: list[str] = field(default_factory=list)


def results_folder(config: Config, campaign: Path, override: str | None = None) -> Path:
    results = (campaign / (override or config.results)).resolve()
    if "{" in str(results) or "}" in str(results):
        config.document.complain(("results",), f"Snakemake takes {{ }} in {results} for wildcards.")
    elif results.exists() and not results.is_dir():
        config.document.complain(("results",), f"{results} is a file. Name a folder.")
    return results


def plan_campaign(
    config_path: Path, campaign: Path, *, only: Sequence[str] = (), results: str | None = None
) -> Campaign:
    """Read the config and the code that it names. Raises with every problem; writes nothing."""
    campaign = campaign.resolve()
    config = load_config(config_path)
    folder = results_folder(config, campaign, results)
    planner = Planner(config, campaign, folder)
    for entry in _selected(config, only):
        planner.add(entry)
    config.document.raise_problems()
    tasks = [task for tasks in planner.tasks.values() for task in tasks]
    if not config.entries:
        config.document.warn((), "there are no datasets, windows or sweeps.")
    warnings = config.document.warnings
    return Campaign(campaign, folder, with_upstream(tasks), planner.tasks, planner.keys, warnings)


def plan_resume(config_path: Path, campaign: Path, *, results: str | None = None) -> Campaign:
    """Every unfinished launch, from its plan. Of the config, only `results:` is used."""
    campaign = campaign.resolve()
    folder = stored_results(config_path, campaign, results)
    return Campaign(campaign, folder, with_upstream(stored.unfinished(folder)))


def stored_results(config_path: Path, campaign: Path, override: str | None = None) -> Path:
    """The results folder, for commands that work even while the config's entries are broken."""
    if override:
        return (campaign / override).resolve()
    config = load_config(config_path)
    if any(text.startswith("results") for _, text in config.document.problems):
        config.document.raise_problems()
    return results_folder(config, campaign)


def _selected(config: Config, only: Sequence[str]) -> list[Entry]:
    if not only:
        return config.entries
    for name in only:
        if name not in config.names["sweeps"]:
            guess = suggest(name, config.names["sweeps"])
            raise FirnlineError(f"only={name}: the config has no such sweep. {guess}")
    needed = {("sweeps", name) for name in only}
    for entry in reversed(config.entries):
        if (entry.stage, entry.name) in needed:
            stage, key = ("windows",) * 2 if entry.stage == "sweeps" else ("datasets", "dataset")
            needed.add((stage, getattr(entry.settings, key, "")))
    return [entry for entry in config.entries if (entry.stage, entry.name) in needed]


def with_upstream(tasks: list[Task]) -> list[Task]:
    known = {task.folder.relative: task for task in tasks}
    for task in tasks:
        while (upstream := task.plan.upstream) and upstream not in known:
            task = known[upstream] = stored.stored_task(KeyFolder(task.folder.results / upstream))
    return sorted(known.values(), key=lambda task: STAGES.index(task.plan.stage))
