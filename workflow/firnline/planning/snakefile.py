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

from firnline.config.campaign import DEFAULT_CONFIG
from firnline.errors import FirnlineError, suggest
from firnline.freezing.library import workflow_folder
from firnline.jobs.spec import JobSpec
from firnline.planning.campaign import Campaign, plan_campaign, plan_resume
from firnline.planning.claims import launched
from firnline.planning.task import Task
from firnline.records.layout import MAIN, KeyFolder
from firnline.records.models import Stage

SNAKEFILE = str(workflow_folder() / "Snakefile")
"""What the Snakefile of a campaign folder includes."""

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

    def outputs(self, stage: Stage, name: str) -> list[str]:
        """The manifests of an entry of the config: one, or one per run of a sweep."""
        # An entry that `only=` leaves out has none. Otherwise a rule would quietly get no input.
        if self._is_whole and (stage, name) not in self._campaign.entries:
            guess = suggest(f"{stage}/{name}", map("/".join, self._campaign.entries))
            raise SystemExit(f"campaign.outputs: the config has no {stage}/{name}. {guess}")
        return [self._name(task.tracked) for task in self._campaign.entries.get((stage, name), [])]

    def targets(self, wildcards: Any) -> list[str]:
        return [self._name(task.tracked) for task in self._campaign.tasks] + self._attached

    def pattern(self, stage: Stage, file: str) -> str:
        return self._name(self._campaign.results / stage / "{entry}" / "{key}" / file)

    def job(self, stage: Stage, part: str = MAIN) -> Callable[[Any], JobSpec]:
        return lambda wildcards: self._task(stage, wildcards).job_spec(part.format(**wildcards))

    def cpus(self, stage: Stage) -> Callable[[Any], int]:
        return lambda wildcards: self._task(stage, wildcards).request.cpus

    def needs(self, stage: Stage, part: str = MAIN) -> Callable[[Any], list[Any]]:
        def manifests(wildcards: Any) -> list[Any]:
            task = self._task(stage, wildcards)
            parts = task.blocks if part == MAIN else ["scan"]
            paths = [task.folder.tracked(each) for each in parts]
            if task.plan.upstream:
                paths.append(KeyFolder(self._campaign.results / task.plan.upstream).tracked())
            # A key already names its inputs, so their times mean nothing.
            return [ancient(self._name(path)) for path in paths]

        return manifests

    def _use(self, campaign: Campaign) -> None:
        self._campaign = campaign
        self._tasks = {task.folder.relative: task for task in campaign.tasks}

    def _name(self, path: Path) -> str:
        return str(path).removeprefix(f"{self._campaign.folder}/")

    def _task(self, stage: Stage, wildcards: Any) -> Task:
        task = self._tasks.get(f"{stage}/{wildcards.entry}/{wildcards.key}")
        generations = wildcards.get("generations")
        if task is None or (generations and int(generations) != task.request.generations):
            raise FirnlineError("The config does not ask for this file. Set `pin:` to reach it.")
        return task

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

                labels = {task.tracked: task.plan.label for task in self._campaign.tasks}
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
