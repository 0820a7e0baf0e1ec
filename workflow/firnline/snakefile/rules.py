"""What the Snakefile and its rules see of a campaign.

This is the one module that reaches past Snakemake's public API. Parsing cannot tell a launch from
`--dag` or `--report`, and `onstart:` is the user's to set, so it wraps methods of the workflow.
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from snakemake.io import ancient
from snakemake.sourcecache import LocalSourceFile
from snakemake_interface_executor_plugins.settings import ExecMode

from firnline.batch.job import BatchJob
from firnline.errors import FirnlineError, suggest
from firnline.planning.campaign import Campaign, plan_campaign, plan_resume
from firnline.planning.claims import launched
from firnline.planning.entries import DEFAULT_CONFIG
from firnline.planning.planned import PlannedResult
from firnline.records.layout import MAIN

_OPTIONS = ("only", "results", "resume")


class CampaignRules:
    """`campaign` in the Snakefile. Users' own rules may call `outputs`."""

    def __init__(self, workflow: Any) -> None:
        with _plain_errors():
            self._use(_plan(workflow))
        for warning in self._campaign.warnings if workflow.exec_mode == ExecMode.DEFAULT else ():
            _say(f"warning: {warning}")
        self._is_whole = not {"only", "resume"} & set(workflow.config_settings.config)
        self._attached: list[Any] = []
        self._wrap(workflow)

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

    def pattern(self, section: str, file: str) -> str:
        return self._name(self._campaign.results / section / "{entry}" / "{key}" / file)

    def keys(self, stage: str) -> str:
        """A pattern for the keys that one of a section's several stages makes."""
        return "|".join(p.plan.key for p in self._campaign.planned if p.stage.name == stage) or "-"

    def job(self, section: str, part: str = MAIN) -> Callable[[Any], BatchJob]:
        return lambda wildcards: self._result(section, wildcards).batch_job(
            part.format(**wildcards)
        )

    def cpus(self, section: str) -> Callable[[Any], int]:
        return lambda wildcards: self._result(section, wildcards).request.cpus

    def needs(self, section: str, part: str = MAIN) -> Callable[[Any], list[Any]]:
        def manifests(wildcards: Any) -> list[Any]:
            result = self._result(section, wildcards)
            parts = result.blocks if part == MAIN else ["scan"]
            paths = [result.folder.manifest(each) for each in parts]
            paths += map(result.folder.input_manifest, result.plan.inputs.values())
            # A key already names its inputs, so their times mean nothing.
            return [ancient(self._name(path)) for path in paths]

        return manifests

    def _use(self, campaign: Campaign) -> None:
        self._campaign = campaign
        self._planned = {result.folder.relative: result for result in campaign.planned}

    def _name(self, path: Path) -> str:
        return str(path).removeprefix(f"{self._campaign.folder}/")

    def _result(self, section: str, wildcards: Any) -> PlannedResult:
        result = self._planned.get(f"{section}/{wildcards.entry}/{wildcards.key}")
        generations = wildcards.get("generations")
        if result is None or (generations and int(generations) != result.request.generations):
            raise FirnlineError("The config does not ask for this file. Set `pin:` to reach it.")
        return result

    def _wrap(self, workflow: Any) -> None:
        execute, prepare_dag = workflow.execute, workflow._prepare_dag
        create_report = workflow.create_report

        def launch_and_execute(executor_plugin: Any, *args: Any, **kwargs: Any) -> Any:
            kind = executor_plugin.common_settings
            if kind.dryrun_exec or workflow.exec_mode != ExecMode.DEFAULT:
                return execute(executor_plugin, *args, **kwargs)
            claim = ExitStack()
            with _plain_errors():
                if kind.touch_exec:
                    raise FirnlineError(
                        "--touch has no use here: keys decide what runs, not times."
                    )
                self._use(claim.enter_context(launched(self._campaign, _say)))
            try:
                with claim:
                    return execute(executor_plugin, *args, **kwargs)
            finally:
                from firnline.lineage.summary import print_summary

                labels = {result.manifest: result.plan.label for result in self._campaign.planned}
                print_summary(labels, self._campaign.folder)

        def prepare_dag_unlocked(*args: Any, **kwargs: Any) -> Any:
            # `--report` ignores the profile, and would trip over a killed controller's marks.
            return prepare_dag(*args, **kwargs | {"ignore_incomplete": True, "nolock": True})

        def draw_and_report(*args: Any, **kwargs: Any) -> Any:
            # Figures are no rule's output, so that they never make a launch run anything.
            from firnline.report.attach import draw_report

            campaign = self._campaign
            with _plain_errors():
                drawn = draw_report(_config_file(workflow), campaign.folder, campaign.results, _say)
            self._attached = drawn.files
            workflow.report_text = workflow.report_text or LocalSourceFile(str(drawn.description))
            return create_report(*args, **kwargs)

        workflow.create_report = draw_and_report
        workflow.execute = launch_and_execute
        workflow._prepare_dag = prepare_dag_unlocked


def _config_file(workflow: Any) -> Path:
    files = [Path(os.path.relpath(file)) for file in workflow.overwrite_configfiles or []]
    if len(files) > 1:
        raise FirnlineError("Give one --configfile. It replaces config/config.yaml; none merge.")
    return files[0] if files else DEFAULT_CONFIG


def _plan(workflow: Any) -> Campaign:
    path = _config_file(workflow)
    options = dict(workflow.config_settings.config)
    for key in options:
        if key not in _OPTIONS:
            raise FirnlineError(f"--config {key}=... is not an option. {suggest(key, _OPTIONS)}")
    results = str(options["results"]) if options.get("results") else None
    if options.get("resume"):
        return plan_resume(path, Path.cwd(), results=results)
    only = options.get("only", [])
    names = only if isinstance(only, list) else str(only).split(",")
    return plan_campaign(path, Path.cwd(), only=[str(n).strip() for n in names], results=results)


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except FirnlineError as error:
        raise SystemExit(str(error)) from None
