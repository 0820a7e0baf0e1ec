"""Everything that one launch wants."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from firnline.core.errors import FirnlineError, suggest
from firnline.core.records.layout import RUNS
from firnline.planning import stored
from firnline.planning.entries import Config, EntryName, load_config
from firnline.planning.keys import Keys
from firnline.planning.planned import PlannedResult
from firnline.planning.planner import Planner


@dataclass(frozen=True)
class Campaign:
    folder: Path
    results: Path
    planned: list[PlannedResult] = field(default_factory=list)
    """Inputs first, each once."""
    entries: dict[EntryName, list[PlannedResult]] = field(default_factory=dict)
    """The results of each entry of the config."""
    keys: Keys | None = None
    warnings: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """Only lenient planning leaves any. The config may then ask for more than is planned."""

    unshared: frozenset[Path] = frozenset()
    """The manifests of results that must do all their work themselves."""
    is_submitted: bool = False
    """True in the controller of `firnline submit`, for which a cancelled run stays so."""
    is_on_cluster: bool = False
    """Whether its jobs go to a batch system, where they may pend for long."""

    @classmethod
    def of(
        cls, planner: Planner, warnings: Iterable[str] = (), problems: Iterable[str] = ()
    ) -> "Campaign":
        planned = stored.with_inputs(each for made in planner.entries.values() for each in made)
        return cls(
            planner.campaign,
            planner.results,
            planned,
            planner.entries,
            planner.keys,
            list(warnings),
            list(problems),
        )

    def narrowed(self, wanted: Iterable[PlannedResult]) -> "Campaign":
        """To these results, and all that they are made from."""
        needed = {each.manifest for each in stored.with_inputs(wanted, self.planned)}
        entries = {
            place: [each for each in made if each.manifest in needed]
            for place, made in self.entries.items()
        }
        planned = [each for each in self.planned if each.manifest in needed]
        return replace(self, planned=planned, entries=entries)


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
    config = load_config(config_path, campaign)
    planner = Planner(config, campaign, results_folder(config, campaign, results))
    for name in only:
        if name not in config.names[RUNS]:
            guess = suggest(name, config.names[RUNS])
            raise FirnlineError(f"only={name}: the config has no such sweep. {guess}")
    for entry in config.with_inputs([(RUNS, name) for name in only] or list(config.entries)):
        planner.add(entry)
    config.document.raise_problems()
    if not config.entries:
        config.document.warn((), "there are no datasets, windows or sweeps.")
    whole = Campaign.of(planner, warnings=config.document.warnings)
    runs = [each for name in only for each in planner.entries[RUNS, name]]
    return whole.narrowed(runs) if only else whole


def plan_resume(config_path: Path, campaign: Path, *, results: str | None = None) -> Campaign:
    """Every unfinished launch, from its plan. Of the config, only `results:` is used."""
    campaign = campaign.resolve()
    folder = stored_results(config_path, campaign, results)
    return Campaign(campaign, folder, stored.with_inputs(stored.unfinished(folder)))


def stored_results(config_path: Path, campaign: Path, override: str | None = None) -> Path:
    """The results folder, for commands that work even while the config's entries are broken."""
    if override:
        return (campaign / override).resolve()
    config = load_config(config_path)
    if any(text.startswith("results") for _, text in config.document.problems):
        config.document.raise_problems()
    return results_folder(config, campaign)
