"""Submitting a controller as a job."""

import os
import time
from collections.abc import Sequence
from pathlib import Path

from firnline.compute.batch.job import BatchJob
from firnline.compute.batch.submission import Submission, SubmissionFiles
from firnline.compute.batch.submitted import SubmittedFolder
from firnline.compute.lsf.client import Client
from firnline.compute.lsf.sender import Answer, Order, Sender
from firnline.compute.lsf.site import Site, load_site, site_file
from firnline.core.errors import FirnlineError
from firnline.core.files import walk_files

SITE = "site.yaml"


def profile_files(profile: Path) -> dict[str, bytes]:
    """With the site's settings, wherever the profile keeps them."""
    file = site_file(profile)
    Client(load_site(file).command_timeout)  # Fails here if there is no LSF.
    names = walk_files(profile, follow_links=True)
    files = {f"profile/{name}": (profile / name).read_bytes() for name in names}
    return files | {SITE: file.read_bytes() if file else b""}


def site_of(folder: SubmittedFolder) -> Site:
    return load_site(folder.code() / SITE).overridden(folder.read().request.lsf)


def send_controller(folder: SubmittedFolder, more: Sequence[str] = ()) -> Submission:
    """The result has an id or an ending: a job in doubt is kept from ever working."""
    site, request = site_of(folder), folder.read().request
    inherited = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    paths = dict.fromkeys(filter(None, [str(folder.code() / "workflow"), *inherited]))
    relay = (request.python, "-P", "-m", "firnline.compute.lsf.relay", str(folder.path))
    command = ("env", f"PYTHONPATH={os.pathsep.join(paths)}", *relay)
    job = BatchJob("controller", folder.job, command, request)
    order = Order(job, site, SubmissionFiles(folder.job, len(folder.submissions()) + 1))
    sender = Sender(Client(site.command_timeout), Path.cwd())
    sender.learn_site()
    parcel = sender.parcel([order])
    recorded = parcel.add(order)
    assert recorded, "one controller runs at a time"
    answer = sender.send(parcel, more)
    if not (answer.lsf_id or answer.ending):
        answer = Answer(
            None if order.files.void() else order.files.started_as(), "unsent", answer.detail
        )
    return order.files.update(**answer.changes(recorded, order.files))


def submit_launch(folder: SubmittedFolder) -> None:
    """Submit its first controller, and give that a moment to start or to fail."""
    sent = send_controller(folder)
    if sent.ending:
        advice = (
            "Choose its request with --walltime, --mem and --queue."
            if sent.ending == "refused"
            else "Nothing will run. Submit again when LSF answers."
        )
        folder.conclude(f"was not taken by bsub, which said:\n{sent.detail}\n{advice}")
    deadline = time.monotonic() + site_of(folder).settle_time
    while not (folder.under_way.exists() or folder.outcome()) and time.monotonic() < deadline:
        time.sleep(0.2)
    if (outcome := folder.outcome()) and not folder.under_way.exists():
        raise FirnlineError(f"The controller {outcome}")
