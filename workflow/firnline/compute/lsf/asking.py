"""Finding out whether `bsub` takes a request, with a held job that is killed at once."""

import os
from pathlib import Path

from firnline.compute.lsf.client import Client
from firnline.compute.lsf.replies import is_refusal, submitted_id
from firnline.compute.lsf.sender import unique_name


def refusal_of(client: Client, arguments: list[str], indices: str = "") -> str | None:
    """What `bsub` says against it. None if it takes it, or is only out for the moment."""
    name = unique_name("question", indices) + indices
    reply = client.submit(["-H", "-J", name, "-o", os.devnull, *arguments], "true\n", Path.cwd())
    if lsf_id := submitted_id(reply):
        client.kill([lsf_id])
    return None if lsf_id or is_refusal(reply) is False else " ".join(reply.lines) or "nothing"
