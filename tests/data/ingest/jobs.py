"""Running the ingest and windows jobs directly, without planning or Snakemake."""

import re
import warnings
from dataclasses import dataclass
from pathlib import Path

import pytest
import xarray as xr
import yaml

from firnline.compute.cluster.allocation import Allocation
from firnline.compute.jobs.job import Job, Outcome
from firnline.core.checks.check import Refusal
from firnline.core.records import sources
from firnline.core.records.layout import KeyFolder
from firnline.core.records.models import Plan, PlannedCode, Request
from firnline.data.ingest import job as ingest_job
from firnline.data.ingest.listing import list_sources
from firnline.data.ingest.settings import DatasetConfig
from firnline.data.windows import job as windows_job
from firnline.data.windows.settings import WindowsConfig


def _planned(campaign, stage, config, code=None, **more):
    """Unless `code` is given, each key has frozen code of its own, and so shares no work."""
    key = f"key{len(list(campaign.glob(f'results/{stage}/entry/*')))}"
    folder = KeyFolder(campaign / "results" / stage / "entry" / key)
    folder.path.mkdir(parents=True)
    plan = Plan(
        section=stage,
        name="entry",
        key=key,
        identity=key,
        version=1,
        settings=config.model_dump(mode="json", exclude_defaults=True),
        code=PlannedCode(frozen=code or key, roots=["."]),
        created="",
        **more,
    )
    folder.plan_file.write_bytes(plan.to_bytes())
    return folder


def job_for(folder, part="main", cpus=1, accept=()):
    folder.job(part).path.mkdir(parents=True, exist_ok=True)
    log, campaign = folder.job(part).path / "log", folder.results.parent
    request = Request(accept=list(accept))
    return Job(folder, folder.plan(), request, part, Allocation.local(cpus), campaign, log)


@dataclass
class Result:
    folder: KeyFolder
    outcome: Outcome

    @property
    def path(self) -> Path:
        return self.folder.path

    @property
    def warnings(self) -> str:
        return "\n".join(self.outcome.details["warnings"])

    def open(self) -> xr.Dataset:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            dates = xr.coders.CFDatetimeCoder(use_cftime=True)
            return xr.open_zarr(self.path / "data.zarr", chunks=None, decode_times=dates).load()


def plan_dataset(campaign, blocks=1, code=None, **settings):
    config = DatasetConfig.model_validate({"files": "*.nc", "variables": "tas", **settings})
    listing = list_sources(config, campaign)
    folder = _planned(campaign, "datasets", config, code, blocks=blocks)
    sources.write_listing(folder, listing)
    return folder


def ingest(campaign, cpus=1, accept=(), **settings):
    folder = plan_dataset(campaign, **settings)
    return Result(folder, ingest_job.run(job_for(folder, cpus=cpus, accept=accept)))


def refused(campaign, check, **settings):
    """The words with which this check, and no other, stops the job."""
    with pytest.raises(Refusal) as refusal:
        ingest(campaign, **settings)
    assert re.findall(r"`accept: \[(.*?)\]`", str(refusal.value)) == [check]
    return str(refusal.value)


def advice(message):
    """The first setting that a refusal or a warning spells out."""
    spelt = re.findall(r"`(\w+: [^`]+)`", str(message))
    return yaml.safe_load(spelt[0])


def make_windows(dataset, cpus=1, accept=(), **settings):
    config = WindowsConfig.model_validate({"dataset": "entry", "length": 2, **settings})
    campaign = dataset.folder.results.parent
    inputs = {"dataset": {"folder": dataset.folder.relative}}
    folder = _planned(campaign, "windows", config, "code", inputs=inputs)
    return Result(folder, windows_job.run(job_for(folder, cpus=cpus, accept=accept)))
