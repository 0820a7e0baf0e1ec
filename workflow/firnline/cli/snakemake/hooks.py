"""Launching and reporting, at the right moments of Snakemake's run.

Parsing cannot tell a launch from `--dag` or `--report`, and `onstart:` is the user's to set, so
this wraps methods of the workflow.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from snakemake.jobs import Job
from snakemake_interface_executor_plugins.settings import ExecMode

from firnline.cli.snakemake.ending import ending
from firnline.cli.snakemake.options import config_file
from firnline.cli.snakemake.own_rules import repeat_unfinished
from firnline.cli.snakemake.progress import amounts
from firnline.cli.snakemake.report_log import quiet_report
from firnline.cli.snakemake.resources import share_this_machine
from firnline.cli.snakemake.terminal import Terminal, say
from firnline.core.errors import FirnlineError
from firnline.planning.campaign import Campaign
from firnline.planning.claims import launched
from firnline.planning.dependencies import check_dependencies
from firnline.planning.lenient import plan_leniently
from firnline.planning.planned import PlannedResult
from firnline.planning.reasons import reasons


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
        _explain_forcing(workflow.dag, campaign)
        return asked_for(workflow.dag)

    def asked_for(dag: Any) -> Campaign:
        forced = (job for job in dag.jobs if job.rule in dag.forcerules)
        files = (*dag.forcefiles, *(file for job in forced for file in job.output))
        whole = replace(campaign, unshared=frozenset(Path(file).absolute() for file in files))
        if any(dag.checkpoint_jobs):  # A checkpoint rule may add any job later.
            return whole
        jobs = dag.bfs(dag._dependencies, *dag.targetjobs)  # --until leaves the others in the DAG.
        made = {Path(file).absolute().parent for job in jobs for file in job.output}
        return whole.narrowed(each for each in campaign.planned if each.folder.path in made)

    def launch_and_execute(executor_plugin: Any, *args: Any, **kwargs: Any) -> Any:
        kind = executor_plugin.common_settings
        if workflow.exec_mode != ExecMode.DEFAULT:
            return execute(executor_plugin, *args, **kwargs)
        if kind.dryrun_exec:

            def build_only() -> None:
                repeat_unfinished(workflow, None)
                build_dag()

            workflow._build_dag = build_only
            outcome = execute(executor_plugin, *args, **kwargs)
            with plain_errors():
                _explain_forcing(workflow.dag, campaign)
                _explain_dry_run(asked_for(workflow.dag))
            return outcome
        if kind.touch_exec:
            raise SystemExit("--touch has no use here: keys decide what runs, not times.")
        if kind.local_exec:
            share_this_machine(workflow, campaign)
        _renew_params_on_retry()
        terminal = Terminal(workflow.output_settings, kind.local_exec)
        # The last to be entered ends first, so the jobs' last words come before the table.
        with ExitStack() as lifetime, terminal.attached():

            def build_and_launch() -> None:
                repeat_unfinished(workflow, lifetime)
                with plain_errors():
                    is_on_cluster = not kind.local_exec
                    stored = lifetime.enter_context(
                        launched(campaign, say, choose, is_on_cluster=is_on_cluster)
                    )
                due = [each for each in stored.planned if not each.finished]
                lifetime.callback(_conclude, workflow, campaign, stored, due, terminal)
                terminal.begin(stored.planned, due)
                use(stored)
                for job in workflow.dag.jobs:
                    job._params = None  # They may have been worked out before the launch.

            workflow._build_dag = build_and_launch
            return execute(executor_plugin, *args, **kwargs)

    def prepare_dag_unlocked(*args: Any, **kwargs: Any) -> Any:
        # Not left to the profile, which `--report` ignores. See own_rules.py for the marks.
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
    kept = (each for each in campaign.planned if each.finished and each.manifest.exists())
    if forced := [each for each in kept if each.manifest in due]:
        say(
            f"Forcing does not repeat finished results, such as {forced[-1].folder.relative}: a "
            "key names all that decides one, and nothing is overwritten. To check a run, use "
            "`firnline replay`; for another draw, change its `seed`. To train the same run "
            "again, rename its sweep and force that: a forced run takes nothing over."
        )


def _explain_dry_run(campaign: Campaign) -> None:
    """Last, since Snakemake's own list is long, and its reason is always a missing file."""
    check_dependencies(campaign, is_dry_run=True)
    lines = list(reasons(campaign))
    if due := [each for each in campaign.planned if not each.finished]:
        lines.insert(0, f"A launch would run {amounts(due)}.")
    if lost := [each for each in campaign.planned if each.finished and not each.manifest.exists()]:
        lines.append(f"Finished, so a launch only restores the manifest: {amounts(lost)}.")
    if lines:
        print(*lines, sep="\n", flush=True)


def _conclude(
    workflow: Any,
    campaign: Campaign,
    stored: Campaign,
    due: list[PlannedResult],
    terminal: Terminal,
) -> None:
    try:
        # A resumed launch plans only unfinished runs, and the summary needs the others too.
        if workflow.config_settings.config.get("resume"):
            campaign = plan_leniently(
                config_file(workflow), campaign.folder, str(campaign.results), most_bytes=0
            )
        print(*ending(campaign, stored.planned, due, terminal), sep="\n", flush=True)
    except (FirnlineError, OSError, ValueError) as error:  # The launch's own outcome stands.
        say(f"The results cannot be listed: {error}")


def draw_on_report(workflow: Any, campaign: Campaign, attach: Callable[[list[Any]], None]) -> None:
    """Figures are no rule's output, so that they never make a launch run anything."""
    create_report = workflow.create_report

    def draw_and_report(*args: Any, **kwargs: Any) -> Any:
        from firnline.results.report.attach import draw_report

        with plain_errors():
            drawn = draw_report(config_file(workflow), campaign.folder, campaign.results, say)
        attach(drawn.files)
        kwargs["report_plugin"] = drawn.shown_by(kwargs["report_plugin"])
        with quiet_report(workflow.output_settings.verbose):
            return create_report(*args, **kwargs)

    workflow.create_report = draw_and_report
