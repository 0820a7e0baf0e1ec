"""The jobs that make a dataset: scan, write the shards, finish the store.

Each step takes over whatever an earlier attempt or another part has finished, so `main` alone
does everything for a small dataset and only the last step for a large one.
"""

import itertools
import pickle
import shutil
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from firnline.config.datasets import DatasetConfig
from firnline.config.values import size_text
from firnline.errors import FirnlineError
from firnline.ingest.archive import Archive
from firnline.ingest.catalogue import Catalogue
from firnline.ingest.frames import Frames
from firnline.ingest.summary import describe_gaps, summarize
from firnline.ingest.survey import Survey, make_survey
from firnline.ingest.workers import mapped
from firnline.ingest.writer import ShardWriter
from firnline.jobs.job import Job, Outcome
from firnline.records import sources
from firnline.records.layout import MAIN
from firnline.storage import guard
from firnline.storage.checksums import file_sha256
from firnline.storage.files import replace_file, walk_files
from firnline.store.layout import STORE
from firnline.store.writer import write_metadata

WORK = "ingest"
"""The folder, beside the store, of what lets a killed job go on."""
_BATCH_FILES = 64
_USUAL_MEGABYTES = 4096
_SAVED_FILES = 4096
_SECONDS_BETWEEN_REPORTS = 30


def run(job: Job) -> Outcome:
    config, work = DatasetConfig.model_validate(job.plan.settings), job.folder.path / WORK
    archive = Archive(config, sources.read_listing(job.folder), job.campaign, work / "unpacked")
    with guard.hold(work / "guard"):
        survey = _load(work / "survey.pickle") or _survey(job, archive, work)
    # Decoding takes a few times the memory of what is kept.
    spare = (job.request.mem_mb or _USUAL_MEGABYTES) * 2**20 // (16 * job.allocation.cpus)
    frames = Frames(archive, survey, spare)
    writer = ShardWriter(archive, survey, job.folder.path / STORE, work, frames)
    shards = range(len(survey.shards))
    if job.part == "scan":
        _require_room(job, writer, shards)
    elif job.part == MAIN:
        _write(job, writer, shards)
        return _finish(job, writer)
    else:
        block, count = int(job.part.removeprefix("block-")), job.plan.blocks
        _write(
            job, writer, shards[len(shards) * block // count : len(shards) * (block + 1) // count]
        )
    return Outcome()


def _load(path: Path) -> Any:
    """Only the frozen code of this key writes and reads these pickles."""
    try:
        with path.open("rb") as file:
            return pickle.load(file)
    except (FileNotFoundError, EOFError, pickle.UnpicklingError):
        return None


def _progress(job: Job, what: str, total: int) -> Callable[[int], None]:
    last = time.monotonic()

    def report(done: int) -> None:
        nonlocal last
        if time.monotonic() - last > _SECONDS_BETWEEN_REPORTS:
            last = time.monotonic()
            job.say(f"{done:,} of {total:,} {what}")

    return report


def _survey(job: Job, archive: Archive, work: Path) -> Survey:
    files, cpus = range(len(archive.sources)), job.allocation.cpus
    job.say(f"scanning {len(files):,} file(s), {size_text(sum(s.size for s in archive.sources))}")
    catalogue = _load(work / "catalogue.pickle") or Catalogue(archive)
    catalogue.archive = archive
    size = min(_BATCH_FILES, -(-len(files) // (4 * cpus)))
    batches = [files[at : at + size] for at in files[catalogue.files :: size]]
    report, saved = _progress(job, "files scanned", len(files)), catalogue.files
    with mapped(archive.scan, batches, cpus) as results:
        for scans in results:
            for scan in scans:
                catalogue.add(scan)
            report(catalogue.files)
            # A problem may be mended without a new key, as by `chmod`, so none is remembered.
            due = catalogue.files - saved >= max(_SAVED_FILES, len(files) // 100)
            if due and not catalogue.problems:
                replace_file(work / "catalogue.pickle", pickle.dumps(catalogue))
                saved = catalogue.files
                job.advance()
    try:
        survey = make_survey(catalogue, cpus)
    except FirnlineError:
        shutil.rmtree(archive.unpacked, ignore_errors=True)
        raise
    replace_file(work / "survey.pickle", pickle.dumps(survey))
    (work / "catalogue.pickle").unlink(missing_ok=True)
    job.advance()
    return survey


def _require_room(job: Job, writer: ShardWriter, shards: Sequence[int]) -> None:
    needed, free = sum(map(writer.size, shards)), shutil.disk_usage(job.folder.path).free
    whole = len(shards) == len(writer.survey.shards)
    what = "the store needs" if whole else f"{len(shards):,} shard(s) of the store need"
    message = f"{what} {size_text(needed)}, and {size_text(free)} is free"
    if needed > free:
        raise FirnlineError(
            f"Not enough space in {job.folder.results}: {message}. Free some, move `results:`, or "
            "keep less with `period`, `region`, `members` or `levels`."
        )
    job.say(message)


def _write(job: Job, writer: ShardWriter, shards: Sequence[int]) -> None:
    pending = [shard for shard in shards if writer.receipt(shard) is None]
    if not pending:
        return
    _require_room(job, writer, pending)
    used = sorted({file for shard in pending for file in writer.files(shard)})
    writer.require_unchanged(used)
    report = _progress(job, "shards written", len(pending))

    def write(neighbours: list[int]) -> int:
        for shard in neighbours:
            writer.write(shard)
            job.advance()
        return len(neighbours)

    # Shards that come from the same chunks go to the same process.
    cpus = job.allocation.cpus
    size = max(1, min(writer.frames.reach // writer.survey.sharding.steps, len(pending) // cpus))
    tasks = [pending[at : at + size] for at in range(0, len(pending), size)]
    with mapped(write, tasks, cpus) as results:
        for done in itertools.accumulate(results):
            report(done)
    try:
        writer.require_unchanged([file for file in used if writer.archive.path(file).is_dir()])
    except FirnlineError:
        for shard in pending:
            writer.receipt_file(shard).unlink()
        raise


def _finish(job: Job, writer: ShardWriter) -> Outcome:
    survey, archive = writer.survey, writer.archive
    header, present = survey.header, np.zeros(survey.header.shape[:2], bool)
    checksums = {
        source.name: digest.tobytes().hex()
        for source, digest in zip(archive.sources, survey.digests, strict=True)
    }
    written, suspect, clipped = {}, set(), set()
    for shard, (member, number) in enumerate(survey.shards):
        receipt = writer.receipt(shard)
        if receipt is None:
            raise FirnlineError(f"{writer.store / writer.name(shard)} has vanished. Launch again.")
        present[member, survey.sharding.span(number)] = [mark == "1" for mark in receipt.present]
        written[writer.name(shard)] = receipt.sha256
        checksums.update(receipt.sources)
        suspect.update(receipt.suspect)
        clipped.update(receipt.clipped)
    for source in archive.sources:
        sources.require_unchanged(source, job.campaign, checksums[source.name])
    if not present.any():
        raise FirnlineError(
            f"Every value of {', '.join(header.channels)} is masked. Check `region`, and the "
            "files' fill values and valid ranges."
        )
    write_metadata(writer.store, header, survey.sharding, present)
    sources.write_checksums(job.folder, checksums)
    shutil.rmtree(archive.unpacked, ignore_errors=True)

    warnings = [*survey.warnings, *describe_gaps(header, present)]
    warnings += [
        f"{header.channels[channel]} has values beyond 1e19, or such as -9999. If they mark "
        "missing data, declare them as the files' _FillValue."
        for channel in sorted(suspect)
    ]
    warnings += [
        f"{header.channels[channel]} has values outside its files' valid range, which were masked. "
        "If the range is stale, as after a change of units, remove it from the files."
        for channel in sorted(clipped)
    ]
    for warning in warnings:
        job.say(f"warning: {warning}")
    summary = summarize(header, present, sum(map(writer.size, range(len(survey.shards)))))
    shape = ", ".join(f"{axis}: {size}" for axis, size in summary["shape"].items())
    job.say(f"stored ({shape}), {' to '.join(summary['period'])}")
    outputs = {
        f"{STORE}/{name}": written.get(name) or file_sha256(writer.store / name)
        for name in walk_files(writer.store)
    }
    return Outcome(outputs, {"summary": summary, "warnings": warnings})
