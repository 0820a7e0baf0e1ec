"""Launching and reporting, at the right moments of Snakemake's run.

Parsing cannot tell a launch from `--dag` or `--report`, and `onstart:` is the user's to set, so
this wraps methods of the workflow.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from snakemake.jobs import Job
from snakemake.sourcecache import LocalSourceFile
from snakemake_interface_executor_plugins.settings import ExecMode

from firnline.errors import FirnlineError
from firnline.planning.campaign import Campaign
from firnline.planning.claims import launched
from firnline.planning.planned import PlannedResult
from firnline.sharing.takeover import taken_over
from firnline.snakefile.options import config_file
from firnline.snakefile.resources import share_this_machine

_MOST_TOLD = 5


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except FirnlineError as error:
        raise SystemExit(str(error)) from None


def launch_on_execute(workflow: Any, campaign: Campaign, use: Callable[[Campaign], None]) -> None:
    """`use` is given the campaign as it was launched: only what the DAG asks for."""
    execute, build_dag, prepare_dag = workflow.execute, workflow._build_dag, workflow._prepare_dag

    def choose() -> Campaign:
        build_dag()
        dag = workflow.dag
        _explain_forcing(dag, campaign)
        forced = (job for job in dag.jobs if job.rule in dag.forcerules)
        files = (*dag.forcefiles, *(file for job in forced for file in job.output))
        whole = replace(campaign, unshared=frozenset(Path(file).absolute() for file in files))
        if any(dag.checkpoint_jobs):  # Behind one of these, any job may yet be added.
            return whole
        jobs = dag.bfs(dag._dependencies, *dag.targetjobs)  # --until leaves the others in the DAG.
        made = {Path(file).absolute().parent for job in jobs for file in job.output}
        return whole.narrowed(each for each in campaign.planned if each.folder.path in made)

    def launch_and_execute(executor_plugin: Any, *args: Any, **kwargs: Any) -> Any:
        kind = executor_plugin.common_settings
        if kind.dryrun_exec or workflow.exec_mode != ExecMode.DEFAULT:
            return execute(executor_plugin, *args, **kwargs)
        if kind.touch_exec:
            raise SystemExit("--touch has no use here: keys decide what runs, not times.")
        if kind.local_exec:
            share_this_machine(workflow, campaign)
        _renew_params_on_retry()
        with ExitStack() as lifetime:

            def build_and_launch() -> None:
                with plain_errors():
                    stored = lifetime.enter_context(launched(campaign, say, choose))
                due = [each for each in stored.planned if not each.finished]
                lifetime.callback(_summarize, stored, due)
                use(stored)
                for job in workflow.dag.jobs:
                    job._params = None  # They may have been worked out before the launch.

            workflow._build_dag = build_and_launch
            return execute(executor_plugin, *args, **kwargs)

    def prepare_dag_unlocked(*args: Any, **kwargs: Any) -> Any:
        # `--report` ignores the profile, and would trip over a killed controller's marks.
        return prepare_dag(*args, **kwargs | {"ignore_incomplete": True, "nolock": True})

    workflow.execute = launch_and_execute
    workflow._prepare_dag = prepare_dag_unlocked


def _renew_params_on_retry() -> None:
    """Snakemake renews only the resources, as for `mem_mb=1000*attempt`. Our params hold them."""
    attempt = Job.attempt

    def count(job: Any, number: int) -> None:
        attempt.fset(job, number)
        job._params = None

    Job.attempt = attempt.setter(count)


def _explain_forcing(dag: Any, campaign: Campaign) -> None:
    due = {Path(file).absolute() for job in dag.needrun_jobs() for file in job.output}
    if forced := [each for each in campaign.planned if each.manifest in due and each.finished]:
        say(
            f"Forcing does not repeat finished results, such as {forced[-1].folder.relative}: a "
            "key names all that decides one, and nothing is overwritten. To check a run, use "
            "`firnline replay`; for another draw, change its `seed`. To train the same run "
            "again, rename its sweep and force that: a forced run takes nothing over."
        )


def _summarize(campaign: Campaign, due: list[PlannedResult]) -> None:
    from firnline.lineage.summary import print_summary

    taken = [(each, record) for each in due if (record := taken_over(each.folder.path))]
    for each, record in taken[:_MOST_TOLD]:
        say(f"{each.folder.relative} {record.in_words}.")
    if len(taken) > _MOST_TOLD:
        say(f"So did {len(taken) - _MOST_TOLD:,} more runs; each one's lineage names its source.")
    print_summary({each.manifest: each.plan.label for each in campaign.planned}, campaign.folder)


def draw_on_report(workflow: Any, campaign: Campaign, attach: Callable[[list[Any]], None]) -> None:
    """Figures are no rule's output, so that they never make a launch run anything."""
    create_report = workflow.create_report

    def draw_and_report(*args: Any, **kwargs: Any) -> Any:
        from firnline.report.attach import draw_report

        settings, config = kwargs["report_settings"], config_file(workflow)
        own = getattr(settings, "stylesheet_path", None)
        with plain_errors():
            drawn = draw_report(config, campaign.folder, campaign.results, own, say)
        if hasattr(settings, "stylesheet_path"):
            settings.stylesheet_path = drawn.stylesheet
        attach(drawn.files)
        workflow.report_text = workflow.report_text or LocalSourceFile(str(drawn.description))
        return create_report(*args, **kwargs)

    workflow.create_report = draw_and_report
