"""Submitting a controller as a job."""

import os
import time
from collections.abc import Sequence
from pathlib import Path

from firnline.compute.batch.job import BatchJob
from firnline.compute.batch.sender import Answer, Order, Sender
from firnline.compute.batch.site import Profile, Site, load_site
from firnline.compute.batch.submission import Submission, SubmissionFiles
from firnline.compute.batch.submitted import SubmittedFolder
from firnline.compute.batch.systems import system_named
from firnline.core.errors import FirnlineError
from firnline.core.files import walk_files
from firnline.core.records.layout import JobFolder
from firnline.core.records.models import Request

SITE = "site.yaml"


def profile_files(profile: Profile) -> dict[str, bytes]:
    """By name in a controller's frozen copy. With the site's settings, wherever they are kept."""
    profile.system.client(profile.site().command_timeout)  # Fails here if its commands are missing.
    folder, file = profile.folder, profile.site_file
    names = walk_files(folder, follow_links=True)
    files = {f"profile/{name}": (folder / name).read_bytes() for name in names}
    return files | {SITE: file.read_bytes() if file else b""}


def site_of(folder: SubmittedFolder) -> Site:
    launch = folder.read()
    site = load_site(system_named(launch.system), folder.code() / SITE)
    return site.overridden(launch.request.overrides(launch.system))


def send_controller(folder: SubmittedFolder, more: Sequence[str] = ()) -> Submission:
    launch = folder.read()
    more = [*system_named(launch.system).controller_arguments(launch.request), *more]
    return send_module(folder, folder.job, "controller", "relay", launch.request, more)


def send_module(
    folder: SubmittedFolder,
    records: JobFolder,
    title: str,
    module: str,
    request: Request,
    more: Sequence[str],
) -> Submission:
    """Submit a module of this package, from the launch's frozen copy.

    The result has an id or an ending: a job in doubt is kept from ever working.
    """
    site, latest = site_of(folder), SubmissionFiles.latest(records)
    records.path.mkdir(exist_ok=True)
    system = system_named(folder.read().system)
    inherited = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    paths = dict.fromkeys(filter(None, [str(folder.code() / "workflow"), *inherited]))
    run = (request.python, "-P", "-m", f"{__package__}.{module}", str(folder.path))
    command = ("env", f"PYTHONPATH={os.pathsep.join(paths)}", *run)
    job = BatchJob(title, records, command, request)
    order = Order(system, job, site, SubmissionFiles(records, latest.number + 1 if latest else 1))
    sender = Sender(system.client(site.command_timeout), Path.cwd())
    sender.learn_site()
    parcel = sender.parcel([order])
    recorded = parcel.add(order)
    if not recorded:
        raise FirnlineError(f"Another {title} was submitted at the same moment.")
    answer = sender.send(parcel, more)
    if not (answer.job_id or answer.ending):
        answer = Answer(
            None if order.files.void() else order.files.started_as(), "unsent", answer.detail
        )
    return order.files.update(**answer.changes(recorded, order.files))


def submit_launch(folder: SubmittedFolder) -> None:
    """Submit its first controller, and give that a moment to start. Raises if it has failed."""
    sent = send_controller(folder)
    if sent.ending:
        system = system_named(sent.system)
        advice = (
            "Choose its request with --walltime, --mem and --queue."
            if sent.ending == "refused"
            else f"Nothing will run. Submit again when {system.name} answers."
        )
        command = system.commands.submit
        folder.conclude(f"was not taken by {command}, which said:\n{sent.detail}\n{advice}")
    deadline = time.monotonic() + site_of(folder).settle_time
    while not (folder.under_way.exists() or folder.outcome()) and time.monotonic() < deadline:
        time.sleep(0.2)
    if (outcome := folder.outcome()) and not folder.under_way.exists():
        raise FirnlineError(f"The controller {outcome}")
