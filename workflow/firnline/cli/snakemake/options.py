"""From Snakemake's `--configfile` and `--config` to a campaign."""

import os
from functools import partial
from pathlib import Path
from typing import Any

from firnline.cli.snakemake.terminal import say
from firnline.core.errors import FirnlineError, suggest
from firnline.planning.campaign import Campaign, plan_campaign, plan_resume, stored_results
from firnline.planning.entries import DEFAULT_CONFIG
from firnline.planning.mending import plan_mending
from firnline.planning.submitted import plan_submitted

_OPTIONS = ("only", "results", "resume")


def config_file(workflow: Any) -> Path:
    files = [Path(os.path.relpath(file)) for file in workflow.overwrite_configfiles or []]
    if len(files) > 1:
        raise FirnlineError("Give one --configfile. It replaces config/config.yaml; none merge.")
    return files[0] if files else DEFAULT_CONFIG


def plan(workflow: Any) -> Campaign:
    path = config_file(workflow)
    options = dict(workflow.config_settings.config)
    if "submitted" in options:  # Only `firnline submit` gives this.
        return plan_submitted(Path(options["submitted"]), Path.cwd())
    for key in options:
        if key not in _OPTIONS:
            raise FirnlineError(f"--config {key}=... is not an option. {suggest(key, _OPTIONS)}")
    results = str(options["results"]) if options.get("results") else None
    only = options.get("only", [])
    names = [str(n).strip() for n in (only if isinstance(only, list) else str(only).split(","))]
    planning = partial(plan_campaign, path, Path.cwd(), only=names, results=results)
    if options.get("resume"):
        planning = partial(plan_resume, path, Path.cwd(), results=results)
    return plan_mending(planning, partial(stored_results, path, Path.cwd(), results), say)
