"""The Snakemake executor that submits frozen jobs to a batch system.

Snakemake imports this file whenever it starts, so the rest is imported only when it is used.
"""

import threading
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Optional

from snakemake_interface_common.exceptions import WorkflowError
from snakemake_interface_executor_plugins.executors.base import AbstractExecutor, SubmittedJobInfo
from snakemake_interface_executor_plugins.settings import CommonSettings, ExecutorSettingsBase

# Snakemake makes its cache before it reads the Snakefile, so no other code of ours runs in time.
# A controller that an earlier release froze finds this file too, beside its own library.
with suppress(ImportError):
    from firnline.core.home import provide_writable_cache

    provide_writable_cache()

common_settings = CommonSettings(
    non_local_exec=True,
    implies_no_shared_fs=False,
    job_deploy_sources=False,
    auto_deploy_default_storage_provider=False,
)


@dataclass
class ExecutorSettings(ExecutorSettingsBase):
    system: Optional[str] = field(  # noqa: UP045
        default=None, metadata={"help": "The batch system, by the name of its profile."}
    )
    # The settings have a file of their own because Snakemake expands `$` and `~` in a profile's.
    site: Optional[str] = field(  # noqa: UP045 (Snakemake cannot read `str | None`)
        default=None, metadata={"help": "The file of this site's settings."}
    )
    start: Optional[str] = field(  # noqa: UP045
        default=None, metadata={"help": "Set by `firnline submit`: when the launch began."}
    )


class Executor(AbstractExecutor):
    """Not a RemoteExecutor: that starts Snakemake on the node, and forgets its jobs in a poll."""

    def __init__(self, workflow: Any, logger: Any) -> None:
        from firnline.compute.batch.controller import Controller
        from firnline.compute.batch.follower import routine_kind
        from firnline.compute.batch.site import load_site
        from firnline.compute.batch.systems import DEFAULT, system_named
        from firnline.core.errors import FirnlineError
        from snakemake_executor_plugin_firnline.rules import (
            put_adoptions_first,
            refuse_unsupported,
        )

        super().__init__(workflow, logger)
        site_file = workflow.executor_settings.site
        try:
            if workflow.remote_execution_settings.immediate_submit:
                raise FirnlineError("--immediate-submit is not supported. Leave it out.")
            refuse_unsupported(job for job in self.dag.needrun_jobs() if not job.is_local)
            put_adoptions_first(self.dag)
            system = system_named(workflow.executor_settings.system or DEFAULT)
            site = load_site(system, Path(site_file) if site_file else None)
            self._controller = Controller(
                system.client(site.command_timeout),
                site,
                campaign=Path.cwd(),
                longest_pause=workflow.remote_execution_settings.seconds_between_status_checks,
                latency=workflow.execution_settings.latency_wait,
                say=lambda text: logger.info(text, extra={"routine": routine_kind(text)}),
                start=workflow.executor_settings.start,
            )
        except FirnlineError as error:
            raise WorkflowError(str(error)) from None
        self._thread = threading.Thread(target=self._control, daemon=True)
        self._thread.start()

    def _control(self) -> None:
        try:
            self._controller.run()
        except Exception as error:
            self.workflow.scheduler.executor_error_callback(error)

    def run_jobs(self, jobs: list[Any]) -> None:
        """All at once, so that like jobs can share an array."""
        self._controller.add(list(filter(None, map(self._take, jobs))))

    def run_job(self, job: Any) -> None:
        self.run_jobs([job])

    def _take(self, job: Any) -> Any:
        # No job.prepare(): it would delete a manifest that another launch has just finished.
        from firnline.core.errors import FirnlineError
        from snakemake_executor_plugin_firnline.rules import batch_job_of

        self.run_job_pre(job)
        info = SubmittedJobInfo(job)

        def report(failure: str | None) -> None:
            if failure is None:
                self.report_job_success(info)
            else:
                self.logger.error(failure)
                self.report_job_error(info, failure.partition("\n")[0])

        try:
            batch_job = batch_job_of(job)
        except FirnlineError as error:
            report(str(error))
            return None
        job.register(external_jobid=str(batch_job.folder.path))
        self.report_job_submission(info)
        return batch_job, report

    def shutdown(self) -> None:
        self._controller.stop()
        self._thread.join()

    def cancel(self) -> None:
        self.shutdown()
        self._controller.cancel()

    def handle_job_success(self, job: Any) -> None:
        """Nothing is left to clean up."""

    def handle_job_error(self, job: Any) -> None:
        """Records and logs stay."""
