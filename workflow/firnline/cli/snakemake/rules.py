"""What the Snakefile and its rules see of a campaign."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from snakemake.io import ancient
from snakemake_interface_executor_plugins.settings import ExecMode

from firnline.cli.snakemake.hooks import draw_on_report, launch_on_execute, plain_errors
from firnline.cli.snakemake.options import plan
from firnline.cli.snakemake.resources import Flags
from firnline.cli.snakemake.terminal import say
from firnline.compute.batch.job import BatchJob
from firnline.core.errors import FirnlineError, suggest
from firnline.core.records.layout import MAIN
from firnline.planning.campaign import Campaign
from firnline.planning.planned import PlannedResult


class CampaignRules:
    """`campaign` in the Snakefile. Users' own rules may call `outputs`.

    A method that takes `wildcards` tells of the result that they name.
    """

    python = sys.executable

    def __init__(self, workflow: Any) -> None:
        with plain_errors():
            self._campaign = plan(workflow)
        self._flags = Flags(workflow)
        self._planned: dict[tuple[str, str, int | None], PlannedResult] = {}
        self._use(self._campaign)
        if workflow.exec_mode == ExecMode.DEFAULT:
            for warning in (*self._campaign.warnings, *self._flags.without_effect()):
                say(f"warning: {warning}")
        self._is_whole = not {"only", "resume", "submitted"} & set(workflow.config_settings.config)
        self._attached: list[Any] = []
        launch_on_execute(workflow, self._campaign, self._use)
        draw_on_report(workflow, self._campaign, self._attached.extend)

    def outputs(self, section: str, name: str) -> list[str]:
        """The manifests of an entry of the config: one, or one per run of a sweep."""
        # An entry that `only=` leaves out has none. Otherwise a rule would quietly get no input.
        if self._is_whole and (section, name) not in self._campaign.entries:
            guess = suggest(f"{section}/{name}", map("/".join, self._campaign.entries))
            raise SystemExit(f"campaign.outputs: the config has no {section}/{name}. {guess}")
        return [
            self._name(result.manifest)
            for result in self._campaign.entries.get((section, name), [])
        ]

    def targets(self, wildcards: Any) -> list[str]:
        return [self._name(result.manifest) for result in self._campaign.planned] + self._attached

    def file(self, section: str, name: str) -> str:
        """The pattern of a file in a result's folder."""
        return self._name(self._campaign.results / section / "{entry}" / "{key}" / name)

    def keys(self, stage: str) -> str:
        """A pattern for the keys that one of a section's several stages makes."""
        return "|".join(p.plan.key for p in self._campaign.planned if p.stage.name == stage) or "-"

    def input(self, name: str) -> Callable[[Any], list[Any]]:
        """The manifests of the inputs that a setting names: none, one or several."""

        def manifests(wildcards: Any) -> list[Any]:
            result = self._result(wildcards)
            edges = (e for own, e in result.plan.inputs.items() if own.partition(".")[0] == name)
            return self._needed([result.folder.input_manifest(edge) for edge in edges])

        return manifests

    def scan(self, wildcards: Any) -> list[Any]:
        return self._needed([self._result(wildcards).folder.manifest("scan")])

    def blocks(self, wildcards: Any) -> list[Any]:
        result = self._result(wildcards)
        return self._needed([result.folder.manifest(block) for block in result.blocks])

    def cpus(self, wildcards: Any) -> int:
        return self._result(wildcards).request.cpus

    def gpus(self, wildcards: Any) -> int:
        return self._result(wildcards).request.gpus

    def mem_mb(self, wildcards: Any, **facts: Any) -> Any:
        asked = self._result(wildcards).request.mem_mb
        return asked or self._flags.default("mem_mb", wildcards, facts)

    def runtime(self, wildcards: Any, **facts: Any) -> Any:
        asked = self._result(wildcards).request.minutes
        return asked or self._flags.default("runtime", wildcards, facts)

    def frozen_code(self, wildcards: Any) -> str:
        """A folder that Python can run: the stage's script, the library and the user's code."""
        return str(self._result(wildcards).code)

    def folder(self, wildcards: Any) -> str:
        return str(self._result(wildcards).folder.path)

    def job(self, rule: str, part: str = MAIN) -> Callable[..., BatchJob]:
        """What the job asks for, and where the executor keeps track of it."""

        def batch_job(wildcards: Any, threads: int, resources: Any) -> BatchJob:
            with plain_errors():
                result = self._flags.applied(self._result(wildcards), rule, threads, resources)
            return result.batch_job(part.format(**wildcards))

        return batch_job

    def _use(self, campaign: Campaign) -> None:
        for each in campaign.planned:
            self._planned[each.plan.key, each.folder.path.parent.name, each.request.generations] = (
                each
            )

    def _name(self, path: Path) -> str:
        return str(path).removeprefix(f"{self._campaign.folder}/")

    def _needed(self, manifests: list[Path]) -> list[Any]:
        """A key already names its inputs, so their times mean nothing."""
        return [ancient(self._name(manifest)) for manifest in manifests]

    def _result(self, wildcards: Any) -> PlannedResult:
        generations = int(wildcards.get("generations", 0)) or None
        if result := self._planned.get((wildcards.key, wildcards.entry, generations)):
            return result
        raise FirnlineError("The config does not ask for this file. Set `pin:` to reach it.")
