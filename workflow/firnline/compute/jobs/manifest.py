"""The manifest of a finished job."""

import os

from firnline.compute.jobs.job import Job, Outcome
from firnline.core.checksums import file_sha256
from firnline.core.records import sources
from firnline.core.records.environment import describe_environment
from firnline.core.records.layout import MAIN, KeyFolder, committed
from firnline.core.records.models import Code, Input, Manifest


def build_manifest(job: Job, outcome: Outcome) -> Manifest:
    plan = job.plan
    parts = job.folder.jobs() if job.part == MAIN else [job.folder.job(job.part)]
    return Manifest(
        section=plan.section,
        name=plan.name,
        key=plan.key,
        label=plan.label,
        settings=plan.settings,
        code=Code(
            folder=os.path.relpath(job.code.path, job.folder.path),
            files=job.code.checksums(),
            git_commit=plan.code.git_commit,
            git_dirty=plan.code.git_dirty,
        ),
        environment=describe_environment(),
        inputs=_inputs(job) if job.part == MAIN else [],
        outputs=outcome.outputs,
        accepted=sorted(_accepted(job.folder)),
        jobs=sorted((a for part in parts for a in part.attempts()), key=lambda a: a.start),
        **outcome.details,
    )


def _accepted(folder: KeyFolder) -> set[str]:
    inputs = (folder.input(edge) for edge in folder.plan().inputs.values())
    return set(folder.accepted()).union(*map(_accepted, inputs))


def _inputs(job: Job) -> list[Input]:
    checksums = sources.read_checksums(job.folder)
    manifests = [job.folder.input_manifest(edge) for edge in job.plan.inputs.values()]
    results = [
        Input(
            kind="manifest",
            path=os.path.relpath(manifest, job.folder.path),
            sha256=file_sha256(committed(manifest)),
        )
        for manifest in manifests
    ]
    return results + [
        Input(kind="file", path=source.name, size=source.size, sha256=checksums[source.name])
        for source in sources.read_listing(job.folder)
    ]
