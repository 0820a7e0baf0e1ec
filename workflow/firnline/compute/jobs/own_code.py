"""Running a user's function inside a job, where it is no call of a trainer."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager
from pathlib import Path

from firnline.code.freezing.oversight import Event, live_file_warnings, overseen, unfrozen_code
from firnline.code.freezing.workspace import furnish, live_links, working_folder
from firnline.compute.jobs.job import Job
from firnline.core.errors import FirnlineError
from firnline.core.processes.signals import raise_if_terminated
from firnline.core.records.inputs import check_inputs
from firnline.core.records.sources import read_listing


@contextmanager
def workspace(job: Job, inputs: Sequence[str]) -> Iterator[None]:
    """Within it, the current folder shows the frozen code and `inputs` under their usual names."""
    check_inputs(job.folder, job.campaign, inputs)
    links = live_links(inputs, read_listing(job.folder), (), job.campaign)
    scratch = job.folder.path / "work"
    shutil.rmtree(scratch, ignore_errors=True)
    work = working_folder(scratch, links)
    furnish(work, job.code, links)
    with chdir(work):
        yield
    shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def watched(job: Job, name: str, inputs: Sequence[str]) -> Iterator[None]:
    """Refuse code that is neither frozen nor installed, and inputs that change meanwhile."""
    events: list[Event] = []
    try:
        file, places = job.folder.path / "own-code.watch", (job.code, job.campaign, Path.cwd())
        with chdir(Path.cwd()), overseen(file, *places, inputs, events):
            yield
    except SystemExit as stop:
        raise FirnlineError(f"{name} called sys.exit({stop.code!r}).") from None
    finally:
        for warning in live_file_warnings(events):
            job.say(f"warning: {warning}")
    if fault := unfrozen_code(events, job.campaign, has_pythonpath=False):
        raise FirnlineError(f"{fault}, and launch again.")
    raise_if_terminated()
    check_inputs(job.folder, job.campaign, inputs)
