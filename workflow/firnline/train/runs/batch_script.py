"""A command that is an existing job script: what it asks for is the sweep's default."""

import re
from typing import Any

from firnline.code.freezing.freezer import Frozen
from firnline.compute.directives import read_directives
from firnline.core.checks.commands import IGNORED_DIRECTIVE
from firnline.core.config.resources import PerTrial
from firnline.planning.stages.stage import Planning
from firnline.train.search.schedulers import scheduler_of
from firnline.train.settings.sweeps import SweepConfig

# These decide what a script reads or how often it runs. The others only name or place its job.
_CHANGING_WORK = re.compile(r"-J .*\[.*|-(w|i|is|E|f|env) .*")


def with_script_defaults(sweep: SweepConfig, code: Frozen, planning: Planning) -> SweepConfig:
    words = (word.removeprefix("./") for word in code.commands.get("command", []))
    name = next((word for word in words if word in code.scripts), None)
    if name is None:
        return sweep
    given = sweep.resources
    asked = read_directives(code.scripts[name], planning.campaign, given.lsf)
    for directive in filter(_CHANGING_WORK.fullmatch, asked.ignored):
        if directive.split()[0] not in (given.lsf.extra_args or []):
            planning.refuse(
                IGNORED_DIRECTIVE,
                ("command",),
                f"{name} would run without its directive `{directive}`. Write an array as a "
                "`grid:`, and pass any other under `resources.lsf.extra_args`.",
            )
    if asked.ignored:
        doubt = (
            f"these directives of {name} are ignored: {', '.join(asked.ignored)}. Firnline names "
            "and logs its jobs itself; pass any other under `resources.lsf.extra_args`."
        )
        planning.warn([(("command",), doubt)])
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
    queue = given.lsf.queue or (None if given.lsf.gpu_queue else asked.queue)
    site = {"queue": queue, "project": given.lsf.project or asked.project}
    update["lsf"] = given.lsf.model_copy(update=site)
    return sweep.model_copy(update={"resources": given.model_copy(update=update)})


def _either(given: Any, asked: Any) -> Any:
    return asked if given is None else given
