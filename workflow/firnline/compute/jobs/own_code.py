"""Running a user's function inside a job, where it is no call of a trainer."""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager
from dataclasses import replace
from pathlib import Path

from firnline.code.dependencies.record import missing_file
from firnline.code.dependencies.shared_outputs import writer_name
from firnline.code.dependencies.usage import Usage, usage_of
from firnline.code.freezing.oversight import overseen, read_events, read_orders, unfrozen_code
from firnline.code.freezing.workspace import furnish, live_links, working_folder
from firnline.compute.jobs.dependencies import Recorder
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
    file, recorder = job.folder.path / "own-code.watch", Recorder(job)
    progress = job.folder.job(job.part).progress
    if progress.exists() and (events := read_events(file)):  # Of a job that was killed outright.
        recorder.add(usage_of(events, read_orders(file)))
    recorder.check_calls()
    events, orders, is_done = [], {}, False
    places = job.code, job.campaign, Path.cwd()
    own = {"folder": str(job.folder.path), "writer": writer_name(job.folder)}
    own["settings"] = json.dumps(job.plan.settings)
    try:
        with chdir(Path.cwd()), overseen(file, *places, inputs, events, own) as orders:
            yield
            is_done = True
    except SystemExit as stop:
        raise FirnlineError(f"{name} called sys.exit({stop.code!r}).") from None
    finally:
        file.unlink(missing_ok=True)
        usage = usage_of(events, orders) if events else Usage()
        if is_done:
            recorder.add(usage)
        else:
            for missing in usage.missing.items():
                job.say(missing_file(*missing))
            if progress.exists():  # The next attempt keeps some of what was made.
                recorder.add(replace(usage, missing={}))
    if fault := unfrozen_code(events, job.campaign, has_pythonpath=False):
        raise FirnlineError(f"{fault}, and launch again.")
    raise_if_terminated()
    check_inputs(job.folder, job.campaign, inputs)
