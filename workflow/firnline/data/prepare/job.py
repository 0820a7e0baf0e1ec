"""Variants that the user's own `prepare:` function builds, each once."""

import copy
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from firnline.compute.cluster.ray_session import ray_session
from firnline.compute.jobs.job import Job, Outcome
from firnline.compute.jobs.own_code import watched, workspace
from firnline.core.checksums import tree_checksums
from firnline.core.errors import FirnlineError
from firnline.core.files import is_whole_json, json_bytes, read_json, replace_file
from firnline.core.records.inputs import check_inputs
from firnline.data.prepare.settings import PreparedConfig
from firnline.data.prepare.stage import variant_folder

# Ray Data passes its blocks through the object store.
_STORE_BYTES = 1 << 30


def run(job: Job) -> Outcome:
    config = PreparedConfig.model_validate(job.plan.settings)
    folders = [(each, variant_folder(job.folder.path, each)) for each in config.variants()]
    due = [(each, path) for each, path in folders if not is_whole_json(path.with_suffix(".json"))]
    check_inputs(job.folder, job.campaign, config.inputs)
    if due:
        with _working(job, config):
            for variant, folder in due:
                _build(job, config, variant, folder)
    outputs: dict[str, str] = {}
    variants = []
    for variant, folder in folders:
        path = str(folder.relative_to(job.folder.path))
        files = read_json(folder.with_suffix(".json"))
        outputs |= {f"{path}/{name}": sha256 for name, sha256 in files.items()}
        variants.append({"settings": variant, "path": path, "files": len(files)})
    return Outcome(outputs, {"variants": variants})


def _store_bytes(job: Job) -> int:
    return max((job.request.mem_mb << 20) // 4, 100 << 20) if job.request.mem_mb else _STORE_BYTES


@contextmanager
def _working(job: Job, config: PreparedConfig) -> Iterator[None]:
    # Ray starts in the workspace, so that relative names mean the same in its workers.
    with workspace(job, config.inputs), ExitStack() as stack:
        if "ray" in job.plan.code.libraries:
            stack.enter_context(ray_session(job.allocation, store_bytes=_store_bytes(job)))
        yield


def _build(job: Job, config: PreparedConfig, variant: dict[str, Any], folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    with watched(job, config.prepare, config.inputs):
        job.code.load(config.prepare)(copy.deepcopy(variant), folder)
    files = tree_checksums(folder, follow_links=True)
    if not files:
        raise FirnlineError(
            f"{config.prepare} wrote nothing for {variant}. Write into its second argument."
        )
    if any(
        path.is_symlink() and folder not in path.resolve().parents for path in folder.rglob("*")
    ):
        raise FirnlineError(f"{config.prepare} linked to files that may change. Copy them instead.")
    replace_file(folder.with_suffix(".json"), json_bytes(files))
    job.advance()
    job.note(f"built {variant}")
