"""Sending the probe job, the same way as any other."""

import os
import shutil
import sys
import time
import uuid
from pathlib import Path

from firnline.compute.batch import probe
from firnline.compute.batch.client import Client
from firnline.compute.batch.controller import Controller
from firnline.compute.batch.job import BatchJob
from firnline.compute.batch.site import Site
from firnline.compute.batch.submission import last_known
from firnline.core.errors import FirnlineError
from firnline.core.files import json_bytes, read_json, replace_file
from firnline.core.locking import guard
from firnline.core.records.environment import describe_environment
from firnline.core.records.layout import JobFolder
from firnline.core.records.models import Request

_LATENCY = 60


def run_probe(
    client: Client, site: Site, campaign: Path, results: Path, request: Request, nodes: int
) -> bool:
    """Print what a compute node finds. True if all is well."""
    folder = results / f".doctor-{uuid.uuid4().hex[:8]}"
    question = {"environment": describe_environment(), "gpus": request.gpus, "nodes": nodes}
    own = site.overridden(request.overrides(client.system.profile))
    question["request"] = client.system.arguments(request, own)
    replace_file(folder / probe.QUESTION, json_bytes(question))
    command = (sys.executable, "-BP", "-m", probe.__name__, str(folder))
    controller = Controller(
        client,
        site.model_copy(update={"max_attempts": 1}),
        campaign=campaign,
        longest_pause=10,
        latency=_LATENCY,
        say=lambda message: print(message, flush=True),
    )
    failures = []

    def report(failure: str | None) -> None:
        failures.append(failure)
        controller.stop()

    controller.add([(BatchJob("probe", JobFolder(folder), command, request), report)])
    with guard.hold(folder / probe.HELD_GUARD):
        try:
            controller.run()
        except KeyboardInterrupt:
            controller.cancel()
            raise
    deadline = time.monotonic() + _LATENCY
    while (
        not failures[0] and probe.ANSWER not in os.listdir(folder) and time.monotonic() < deadline
    ):
        time.sleep(1)
    if failures[0] and (known := last_known(JobFolder(folder))) and known.ending == "refused":
        shutil.rmtree(folder, ignore_errors=True)
        raise FirnlineError(failures[0])
    if failures[0] or not (folder / probe.ANSWER).exists():
        raise FirnlineError(
            f"{failures[0] or 'The probe left no answer.'}\nCompute nodes must be able to run "
            f"{sys.executable}, enter {campaign} and write to {results}."
        )
    answer = read_json(folder / probe.ANSWER)
    print(f"On {answer['host']}:")
    for name, is_well, text in answer["findings"]:
        print(f"  {'ok' if is_well else 'FAILED':6} {name}: {text}")
    shutil.rmtree(folder, ignore_errors=True)
    return all(is_well for _, is_well, _ in answer["findings"])
