"""Snakemake's resources and its flags for them, against what an entry asks for."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import psutil
from snakemake.resources import Resources

from firnline.compute.cluster.gpus import visible_gpus
from firnline.core.errors import FirnlineError
from firnline.planning.campaign import Campaign
from firnline.planning.planned import PlannedResult
from firnline.planning.stages.registry import all_stages

_DEFAULTED = ("mem_mb", "runtime")
_GPUS = ("gpus", "gpu")
_SNAKEMAKES_OWN = {resource.raw for resource in Resources.default("full").values()}


def share_this_machine(workflow: Any, campaign: Campaign) -> None:
    """Local jobs take turns at its memory and GPUs, unless `--resources` says how much there is."""
    limits = workflow.global_resources
    if "mem_mb" not in limits:
        workflow.register_resource("mem_mb", psutil.virtual_memory().total >> 20)
    if "gpus" not in limits and "gpu" in limits:
        workflow.register_resource("gpus", limits["gpu"].value)
    is_wanted = any(each.request.gpus and not each.finished for each in campaign.planned)
    if "gpus" not in limits and is_wanted and (count := len(visible_gpus())):
        workflow.register_resource("gpus", count)


class Flags:
    """`--default-resources`, `--set-resources` and `--set-threads`."""

    def __init__(self, workflow: Any) -> None:
        settings = workflow.resource_settings
        # Snakemake's guess from the size of a job's input is 1 GB, since that input is a manifest.
        given = settings._parsed_default_resources.items()
        self._defaults = {name: each for name, each in given if each.raw not in _SNAKEMAKES_OWN}
        self._set = settings._parsed_overwrite_resources
        self._threads = settings._parsed_overwrite_threads
        self._limits = workflow.global_resources

    def default(self, name: str, wildcards: Any, facts: dict[str, Any]) -> Any:
        """0 leaves it to the queue. Snakemake takes no None."""
        given = self._defaults.get(name)
        return given.evaluate(wildcards, **facts).value if given else 0

    def without_effect(self) -> Iterator[str]:
        ours = {"scan", "ingest_block", *(stage.name for stage in all_stages())}
        given = [("--default-resources ", name) for name in self._defaults.keys() - _DEFAULTED]
        given += [
            (f"--set-resources {rule}:", name)
            for rule in ours.intersection(self._set)
            for name in self._set[rule].keys() - {*_DEFAULTED, *_GPUS}
        ]
        for flag, name in sorted(given):
            if name in _GPUS or (name not in self._limits and name != "tmpdir"):
                yield (
                    f"{flag}{name} does not reach what Firnline's jobs ask for. Set that under the "
                    "entry's `resources:`, or in the site's settings."
                )

    def applied(
        self, result: PlannedResult, rule: str, threads: int, resources: Any
    ) -> PlannedResult:
        """`threads` and `resources` are the job's, as Snakemake has worked them out.

        Snakemake caps those by the size of this machine, so only what a flag set is taken.
        """
        given, request = self._set.get(rule, {}), result.request
        sizes = {}
        for name in given.keys() & set(_GPUS):
            sizes["gpus"] = _number(resources, name) or 0
        if cpus := self._threads.get(rule):
            sizes["cpus"] = threads if cpus.is_evaluable() else int(cpus.value)
        if sizes and result.resources:
            changed = {"resources": result.resources.model_copy(update=sizes)}
            request = result.stage.changed_request(result.plan, request, changed)
            # The rest is what the launch has stored.
            sizes = {name: getattr(request, name) for name in ("cpus", "gpus", "bundles")}
        elif sizes.get("gpus", request.gpus) != request.gpus:
            raise FirnlineError(
                f"{result.folder.relative} goes on with the GPUs of its last launch. To change "
                "them, give it `pin:` and `resources:` in the config."
            )
        limits = {
            field: _number(resources, name)
            for name, field in zip(_DEFAULTED, ("mem_mb", "minutes"), strict=True)
            if name in given or (name in self._defaults and not getattr(request, field))
        }
        return replace(result, request=result.request.model_copy(update=sizes | limits))


def _number(resources: Any, name: str) -> int | None:
    value = resources.get(name)
    if value == "<TBD>":  # It depends on an input that is not there yet. Snakemake asks again.
        return None
    if not isinstance(value, int | None):
        raise FirnlineError(f"the resource {name} must be a number, not '{value}'.")
    return value or None
