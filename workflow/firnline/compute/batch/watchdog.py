"""A short job that looks after a submitted launch every half hour. Run as `python -m`.

A successor waits for its controller to end. Where a batch system that loses touch with a host keeps
its jobs for good, that never happens, so the watchdog sends a controller that does not wait.
"""

import sys
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from firnline.compute.batch.controllers import controller_status
from firnline.compute.batch.delegate import send_controller, send_module
from firnline.compute.batch.killing import is_out_of_touch, kill
from firnline.compute.batch.submission import SubmissionFiles
from firnline.compute.batch.submitted import SubmittedFolder
from firnline.compute.batch.systems import system_named
from firnline.core.locking import guard

_INTERVAL = timedelta(minutes=30)
_MINUTES = 10


class _ControllerRuns(Exception):
    pass


def set_watchdog(folder: SubmittedFolder) -> None:
    """In place of the one that waits. Where it is refused, the launch does without."""
    launch = folder.read()
    system = system_named(launch.system)
    if system.out_of_touch:
        dismiss_watchdog(folder)
        request = launch.request.model_copy(update={"minutes": _MINUTES})
        later = system.not_before(datetime.now() + _INTERVAL)
        send_module(folder, folder.watchdog, "watchdog", "watchdog", request, later)


def dismiss_watchdog(folder: SubmittedFolder) -> None:
    _dismiss(SubmissionFiles.latest(folder.watchdog))


def _dismiss(files: SubmissionFiles | None) -> None:
    if files and files.read().ending is None and files.void():
        kill([files.update(ending="unsent", detail="it was not needed")])


def look_after(folder: SubmittedFolder) -> None:
    def give_way(holder: str) -> None:
        raise _ControllerRuns

    with suppress(_ControllerRuns), guard.hold(folder.job.guard, give_way):
        last = folder.started()[-1]
        if last.read().ending is None and is_out_of_touch(last.read()):
            _dismiss(folder.submissions()[-1])
            last.update(ending="interrupted", detail="its host is out of touch")
        if _lacks_controller(folder):
            send_controller(folder)


def _lacks_controller(folder: SubmittedFolder) -> bool:
    """The last one was given up here, and the next has yet to be taken."""
    return folder.started()[-1].read().ending == "interrupted" and not folder.queued()


def main(folder: SubmittedFolder) -> None:
    own = SubmissionFiles.latest(folder.watchdog)
    if folder.outcome() or not own:
        return
    look_after(folder)
    # At a site that starts it at once, one watchdog would follow another without a pause.
    has_waited = datetime.now(UTC) - datetime.fromisoformat(own.read().submitted) > _INTERVAL / 2
    is_wanted = controller_status(folder).is_live or _lacks_controller(folder)
    if has_waited and is_wanted and own == SubmissionFiles.latest(folder.watchdog):
        set_watchdog(folder)


if __name__ == "__main__":
    main(SubmittedFolder(Path(sys.argv[1])))
