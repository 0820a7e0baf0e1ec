"""Finding out whether a request is taken, with a held job that is killed at once."""

import os
from pathlib import Path

from firnline.compute.batch.client import Client
from firnline.compute.batch.sender import unique_name


def refusal_of(client: Client, arguments: list[str], size: int | None = None) -> str | None:
    """What is said against it. None if it is taken, or the system is only out for the moment."""
    system = client.system
    naming = system.naming(unique_name("question", size), os.devnull, size)
    sent = client.submit([*system.held, *naming, *arguments], "#!/bin/sh\ntrue\n", Path.cwd())
    if sent.job_id:
        client.kill([sent.job_id])
    if sent.job_id or sent.is_refused is False:
        return None
    return " ".join(sent.reply.lines) or "nothing"
