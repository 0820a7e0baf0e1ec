"""A command that is an existing job script: what it asks for is the sweep's default."""

from typing import Any

from firnline.code.freezing.freezer import Frozen
from firnline.compute.batch.directives import Directives, read_directives
from firnline.core.checks.commands import IGNORED_DIRECTIVE
from firnline.core.config.resources import PerTrial, SiteOverrides
from firnline.planning.stages.stage import Planning
from firnline.train.search.schedulers import scheduler_of
from firnline.train.settings.sweeps import SweepConfig


def with_script_defaults(sweep: SweepConfig, code: Frozen, planning: Planning) -> SweepConfig:
    words = (word.removeprefix("./") for word in code.commands.get("command", []))
    name = next((word for word in words if word in code.scripts), None)
    if name is None:
        return sweep
    given = sweep.resources
    by_system = read_directives(code.scripts[name], planning.campaign, given)
    for system, found in by_system.items():
        _tell_of_ignored(name, system, found, getattr(given, system), planning)
    # A script with lines for several systems gets enough by any of them.
    asked = Directives()
    for amount in ("cpus", "gpus", "megabytes", "minutes"):
        amounts = (getattr(found, amount) for found in by_system.values())
        setattr(asked, amount, max((n for n in amounts if n is not None), default=None))
    update: dict[str, Any] = {"walltime": given.walltime or asked.minutes}
    trials_at_once = 1
    if not scheduler_of(sweep).is_population and not given.per_trial:
        update |= {"cpus": given.cpus or asked.cpus, "gpus": _either(given.gpus, asked.gpus)}
    elif asked.cpus or asked.gpus:
        # The script is one call, so its amounts are a trial's.
        trial = given.per_trial or PerTrial()
        cpus = min(asked.cpus or 1, given.cpus or asked.cpus or 1)
        gpus = asked.gpus and min(asked.gpus, _either(given.gpus, asked.gpus))
        own = {"cpus": trial.cpus if "cpus" in trial.model_fields_set else cpus}
        update["per_trial"] = trial.model_copy(update=own | {"gpus": _either(trial.gpus, gpus)})
        trials_at_once = min((given.cpus or 1) // own["cpus"], sweep.population or 1) or 1
    else:
        trials_at_once = min(given.cpus or 1, sweep.population or 1)
    update["mem"] = given.mem or (asked.megabytes and asked.megabytes * trials_at_once)
    for system, found in by_system.items():
        update[system] = _with_settings(getattr(given, system), found.settings)
    return sweep.model_copy(update={"resources": given.model_copy(update=update)})


def _tell_of_ignored(
    script: str, system: str, found: Directives, given: SiteOverrides, planning: Planning
) -> None:
    mend = f"pass any other under `resources.{system}.extra_args`."
    passed = {word.partition("=")[0] for word in given.extra_args or []}
    for directive in found.changing_work:
        if directive.split()[0].partition("=")[0] not in passed:
            planning.refuse(
                IGNORED_DIRECTIVE,
                ("command",),
                f"{script} would run without its directive `{directive}`. Write an array as a "
                f"`grid:`, and {mend}",
            )
    if found.ignored:
        doubt = (
            f"these directives of {script} are ignored: {', '.join(found.ignored)}. Firnline names "
            f"and logs its jobs itself; {mend}"
        )
        planning.warn([(("command",), doubt)])
    if found.unread:
        doubt = (
            f"these lines of {script} are not read as directives: "
            f"{', '.join(f'`{line}`' for line in found.unread)}. To have one read, put it at the "
            "very start of its line, with no space after the `#`, and above the first command. To "
            "switch it off, write `##`."
        )
        planning.warn([(("command",), doubt)])
    for doubt in found.doubts:
        planning.warn([(("command",), f"{script}: {doubt}")])


def _with_settings(given: SiteOverrides, settings: dict[str, str]) -> SiteOverrides:
    """The entry's own come first, and its queue for GPUs also comes before the script's queue."""
    own = given.model_dump(exclude_none=True)
    defaults = {k: v for k, v in settings.items() if k not in own and f"gpu_{k}" not in own}
    return given.model_copy(update=defaults)


def _either(given: Any, asked: Any) -> Any:
    return asked if given is None else given
