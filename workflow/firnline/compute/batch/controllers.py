"""How the launches that `firnline submit` made stand."""

from dataclasses import dataclass
from pathlib import Path

from firnline.compute.batch.killing import ended, is_out_of_touch
from firnline.compute.batch.submitted import SubmittedFolder
from firnline.compute.batch.systems import system_named


@dataclass(frozen=True)
class ControllerStatus:
    start: str
    is_live: bool
    state: str
    """Such as `has finished`."""
    log: str | None


def controller_status(folder: SubmittedFolder) -> ControllerStatus:
    """The batch system is asked only about a launch that has neither ended nor a running job."""
    system, started = system_named(folder.read().system), folder.started()
    is_live, state = False, folder.outcome()
    if state is None and started and folder.is_running():
        is_live, state = True, f"is running as {system.name} job {started[-1].started_as()}"
    elif state is None:
        queued = folder.queued()
        over = ended(queued)
        state = "has stopped: its jobs are gone from the queue. `firnline resume` continues"
        for each in (each for each in queued if each.name not in over):
            is_live, state = True, f"is pending as {system.name} job {each.job_id or each.name}"
        last = started[-1].read() if started else None
        if last and last.ending is None and is_out_of_touch(last):
            state = (
                f"is out of touch, as {system.name} job {last.job_id}. Its watchdog job sends "
                "another within half an hour, or `firnline resume` continues now"
            )
    log = str(started[-1].log) if started else None
    return ControllerStatus(folder.read().start, is_live, state, log)


def controllers(results: Path) -> list[ControllerStatus]:
    """The live ones, and the latest."""
    folders = SubmittedFolder.every(results)
    found = [
        controller_status(each) for each in folders if each == folders[-1] or not each.outcome()
    ]
    return [each for each in found if each.is_live or each is found[-1]]
