"""The job of a controller: Snakemake, and a successor that waits for this job to end.

So a launch outlasts its wall time, a limit of the queue, pre-emption and a failed host alike.
Run as `python -m`, from the launch's frozen copy.

It hands over five minutes before its wall time, or a tenth of that time before if that is less. A
site that refuses or ignores dependencies gets the successor only then. A successor adopts the jobs,
but does not revive those that have failed.
"""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from firnline.compute.batch.answers import Account, NoAnswer
from firnline.compute.batch.asking import refusal_of
from firnline.compute.batch.delegate import SITE, send_controller, site_of
from firnline.compute.batch.endings import name_ending, tail
from firnline.compute.batch.killing import ended
from firnline.compute.batch.submission import Ending, SubmissionFiles
from firnline.compute.batch.submitted import SubmittedFolder
from firnline.compute.batch.system import BatchSystem
from firnline.compute.batch.systems import system_named
from firnline.compute.batch.watchdog import dismiss_watchdog, set_watchdog
from firnline.core.errors import FirnlineError
from firnline.core.locking import guard
from firnline.core.processes import signals
from firnline.core.processes.lifeline import process_group

_MARGIN_SECONDS = 300
_RETRY_SECONDS = 10
_HISTORY_TRIES = 5
_HOUR = 3600
_GO_ON = "The jobs that it submitted go on, and `firnline resume` continues"


class Relay:
    def __init__(self, folder: SubmittedFolder, began: float) -> None:
        self._folder, self._launch, self._site = folder, folder.read(), site_of(folder)
        seconds = 60 * (self._launch.request.minutes or 0)
        self._deadline = began + seconds - min(_MARGIN_SECONDS, seconds / 10)
        self._system = system_named(self._launch.system)
        self._id = self._system.job_id() or ""
        self._may_depend = True
        try:
            self._client = self._system.client(self._site.command_timeout)
        except FirnlineError:
            raise _may_not_submit(self._system, "it is not on the PATH") from None

    def run(self) -> str | None:
        """The launch's outcome. None if a successor goes on."""
        if why := self._reason_to_stop():
            return why
        self._stand_by()
        with suppress(FirnlineError, OSError):
            set_watchdog(self._folder)
        self._folder.under_way.touch()
        try:
            with self._snakemake() as process:
                status = self._watch(process)
        except signals.Terminated as terminated:
            if terminated.number == signal.SIGUSR2 and not self._successor():
                send_controller(self._folder)
            raise
        if status is None:
            print(f"Handing over to {self._system.name} job {self._successor()}.", flush=True)
            return None
        if status:
            time.sleep(1)  # Snakemake may hear of this job's end a moment before we do.
        if status < 0:
            raise signals.Terminated(signal.SIGKILL)
        return "has ended with failures, which its log explains" if status else "has finished"

    def dismiss_successor(self) -> None:
        if successor := self._successor():
            self._folder.submissions()[-1].void()
            self._client.kill([successor])
        dismiss_watchdog(self._folder)

    def _watch(self, process: subprocess.Popen[bytes]) -> int | None:
        """Snakemake's exit status, or None once it is time to hand over and a successor waits."""
        while True:
            with suppress(subprocess.TimeoutExpired):
                left = self._deadline - time.monotonic()
                return process.wait(left if 0 < left < _RETRY_SECONDS else _RETRY_SECONDS)
            with suppress(FirnlineError, OSError):  # If it lasts, Snakemake's own calls will tell.
                if time.monotonic() < self._deadline:
                    self._stand_by()
                    continue
                latest = self._folder.submissions()[-1]
                if self._successor() and ended([latest.read()]):
                    latest.update(ending="killed")
                if self._successor() or not send_controller(self._folder).ending:
                    return None

    def _successor(self) -> str | None:
        latest = self._folder.submissions()[-1]
        waiting = latest.read()
        return None if waiting.ending or latest.started_as() == self._id else waiting.job_id

    def _stand_by(self) -> None:
        latest = self._folder.submissions()[-1]
        if (successor := self._successor()) and latest.started_as():
            # Kill a successor that started early: it would use up its wall time while it waits.
            latest.update(ending="unsent", detail="it started before its turn")
            self._client.kill([successor])
            self._do_without_dependency()
        if self._successor() or not self._may_depend:
            return
        if send_controller(self._folder, self._system.after(self._id)).ending == "refused":
            if said := refusal_of(
                self._client, self._system.arguments(self._launch.request, self._site)
            ):
                raise _may_not_submit(self._system, said)
            self._do_without_dependency()

    def _do_without_dependency(self) -> None:
        self._may_depend = False
        print(
            "Dependencies do not work here, so a successor comes only at the wall time.", flush=True
        )

    def _reason_to_stop(self) -> str | None:
        earlier = [files for files in self._folder.started() if files.started_as() != self._id]
        if not earlier:
            return None
        ending, detail = self._ending(earlier[-1])
        earlier[-1].update(ending=ending, detail=detail)
        if ending in ("killed", "failed"):
            return f"{'was killed' if ending == 'killed' else 'failed'} ({detail}). {_GO_ON}"
        if ending == "memory":
            return f"ran out of memory ({detail}). Submit again with a larger --mem"
        recent = [files for files in earlier if time.time() - files.start.stat().st_mtime < _HOUR]
        count = sum(files.read().ending == "interrupted" for files in recent)
        if count > self._site.max_attempts:
            return f"was interrupted {count} times within an hour ({detail}). {_GO_ON}"
        return None

    def _ending(self, files: SubmissionFiles) -> tuple[Ending, str]:
        if (stored := files.read()).ending:
            return stored.ending, stored.detail
        for tries_left in reversed(range(_HISTORY_TRIES)):
            status, (account, is_final) = files.exit_status(), self._account(files)
            # Pre-emption and a kill by hand send the same signal, so only the account can tell.
            if status not in (128 + signal.SIGINT, 128 + signal.SIGTERM) or is_final:
                known = account.status if status is None else status
                return name_ending(self._system, known, account.reason)
            if tries_left:
                time.sleep(_RETRY_SECONDS)
        print("If the last controller was killed on purpose, kill this one too.", flush=True)
        return "interrupted", f"exit status {status}, and {self._system.name} does not say why"

    def _account(self, files: SubmissionFiles) -> tuple[Account, bool]:
        """And whether asking again would tell no more."""
        report = self._system.read_report(tail(files.report, 1 << 20)) or Account()
        if report.reason or files.exit_status() == 0:
            return report, True
        submission = files.read().model_copy(update={"job_id": files.started_as()})
        is_listed = False
        with suppress(NoAnswer):
            row, is_listed = self._client.list_jobs([submission]).find(submission.name), True
            if row and row.account and row.account.reason:
                return row.account, True
        history = self._client.history(submission.job_id or "", submission.name)
        return history.account or report, history.is_final and bool(history.account or is_listed)

    @contextmanager
    def _snakemake(self) -> Iterator[subprocess.Popen[bytes]]:
        code = self._folder.code()
        command = [
            # It must not take the batch system's SIGINT for Ctrl-C, and cancel its jobs.
            *("/bin/sh", "-c", 'trap "" INT; exec "$@"', "sh"),
            *(sys.executable, "-P", "-m", "snakemake", *self._launch.arguments),
            *("--snakefile", str(code / "Snakefile"), "--profile", str(code / "profile")),
            *("--workflow-profile", str(code / "profiles/default")),
            *("--executor", "firnline", "--firnline-system", self._system.profile),
            *("--firnline-site", str(code / SITE), "--firnline-start", self._launch.start),
            *("--config", f"submitted={json.dumps(str(self._folder.path), ensure_ascii=False)}"),
        ]
        environment = dict(os.environ)
        environment.pop(self._system.name_variable, None)
        with process_group() as group:
            yield subprocess.Popen(command, env=environment, process_group=group)


def _may_not_submit(system: BatchSystem, said: str) -> FirnlineError:
    return FirnlineError(
        f"cannot run here, since compute nodes may not call {system.commands.submit} "
        f"({said.rstrip('.')}). Try another --queue, or launch from a login node with "
        f"`nohup firnline resume --profile {system.profile} &`"
    )


def main(folder: SubmittedFolder) -> int:
    signals.catch_termination()
    began = time.monotonic()
    try:
        with guard.hold(folder.job.guard):
            if folder.outcome():
                return 0
            try:
                relay = Relay(folder, began)
                outcome = relay.run()
            except FirnlineError as error:
                folder.conclude(str(error))
                sys.exit(f"The controller {error}.")
            if outcome:
                folder.conclude(outcome)
                print(f"The controller {outcome}.")
                relay.dismiss_successor()
    except signals.Terminated as terminated:
        return 128 + terminated.number
    return 0


if __name__ == "__main__":
    sys.exit(main(SubmittedFolder(Path(sys.argv[1]))))
