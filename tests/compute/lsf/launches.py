"""Ways to drive the executor in tests: through Snakemake, or its controller alone."""

import json
import os
import signal
import threading
from contextlib import suppress
from dataclasses import replace
from functools import partial

from firnline.compute.batch.controller import Controller
from firnline.compute.batch.job import BatchJob
from firnline.compute.lsf.system import SYSTEM
from firnline.core.records.layout import JobFolder
from firnline.core.records.models import Request
from tests.campaigns import wait_for

LSF = ("--profile", "lsf", "--seconds-between-status-checks", "1")

FINISH = "echo {} > committed.manifest.json"
AWAIT_GO = "until [ -e go ]; do sleep 0.05; done"
COUNTED = f"echo run >> runs; {FINISH}"


def order(folder, script=FINISH, name="job", **request):
    """A shell script in place of a frozen copy. It runs in `folder / name`."""
    key = folder / name
    key.mkdir(parents=True, exist_ok=True)
    command = ("/bin/sh", "-c", f'cd "$0"; {script}', str(key))
    return BatchJob(
        name, JobFolder(key / "jobs"), command, Request(**request), key / "manifest.json"
    )


def grid(folder, size, script=COUNTED, **request):
    jobs = (order(folder, script, f"run{n}", **request) for n in range(size))
    return [
        replace(job, title=f"sweeps/a-grid-with-a-long-winded-name/{job.title}") for job in jobs
    ]


def runs(folder):
    return [len(file.read_text().split()) for file in sorted(folder.glob("run*/runs"))]


class Launch:
    """A controller in a thread of this process."""

    def __init__(self, folder, *orders, start=None, system=SYSTEM, **site):
        self.said, self.outcomes, self.orders = [], {}, []
        settings = system.site_model().model_validate({"settle_time": 0.3} | site)
        self.controller = Controller(
            system.client(settings.command_timeout),
            settings,
            campaign=folder,
            longest_pause=0.1,
            latency=0.2,
            say=self.said.append,
            start=start,
        )
        self.add(*orders)
        self._thread = threading.Thread(target=self.controller.run, daemon=True)
        self._thread.start()

    def add(self, *orders):
        self.orders += orders
        self.controller.add((o, partial(self.outcomes.__setitem__, o.title)) for o in orders)

    def hear(self, words, count=1):
        wait_for(lambda: sum(words in line for line in self.said) >= count, f"'{words}'", 120)

    def failures(self):
        """Wait for the end."""
        wait_for(lambda: len(self.outcomes) == len(self.orders) or not self._thread.is_alive())
        assert len(self.outcomes) == len(self.orders), self.said
        self.stop()
        return {title: why for title, why in self.outcomes.items() if why}

    def stop(self):
        self.controller.stop()
        self._thread.join()

    def cancel(self):
        self.stop()
        self.controller.cancel()


def hear(process, words, count=1):
    def has_said():
        ended = process.poll() is not None
        text = process.log.read_text()
        assert text.count(words) >= count or not ended, text
        return text.count(words) >= count

    wait_for(has_said, f"Snakemake to say '{words}'")


def finish(process, status=0):
    assert process.wait(600) == status, process.log.read_text()
    return process.log.read_text()


def kill(process):
    """As when the login node fails."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def manifests(campaign, name, stage="sweeps"):
    file = "lineage.json" if stage == "sweeps" else "manifest.json"
    return [json.loads((folder / file).read_text()) for folder in campaign.folders(name, stage)]
