"""The jobs that make a dataset: scan, write the shards, finish the store.

Each step takes over whatever an earlier attempt or another part has finished, so `main` alone
does everything for a small dataset and only the last step for a large one.
"""

import itertools
import pickle
import shutil
import time
from collections.abc import Callable, Sequence

import numpy as np

from firnline.compute.jobs.job import Job, Outcome
from firnline.core.checks.check import Refusal
from firnline.core.checks.datasets import MISSING_CODE, VALID_RANGE
from firnline.core.checksums import file_sha256
from firnline.core.config.values import size_text
from firnline.core.errors import FirnlineError
from firnline.core.files import replace_file, walk_files
from firnline.core.locking import guard
from firnline.core.records import sources
from firnline.core.records.layout import MAIN
from firnline.data.ingest.archive import Archive
from firnline.data.ingest.catalogue import Catalogue
from firnline.data.ingest.crashes import noting_sources
from firnline.data.ingest.earlier import WORK, Scans, earlier_keys, known_checksums, load
from firnline.data.ingest.extremes import Edge, describe_codes, merged, suspected_codes
from firnline.data.ingest.findings import Doubts
from firnline.data.ingest.frames import Frames
from firnline.data.ingest.grids import Grid
from firnline.data.ingest.odd_stations import check_suspects
from firnline.data.ingest.settings import DatasetConfig
from firnline.data.ingest.summary import describe_gaps, summarize
from firnline.data.ingest.survey import Survey, make_survey
from firnline.data.ingest.workers import mapped
from firnline.data.ingest.writer import Receipt, ShardWriter
from firnline.data.store.layout import STORE
from firnline.data.store.writer import write_metadata

_BATCH_FILES = 64
_FEW_FILES = 8
"""Reading the headers of so many NetCDF files takes less time than starting workers."""
_USUAL_MEGABYTES = 4096
_SAVED_FILES = 4096
_SECONDS_BETWEEN_REPORTS = 30


def run(job: Job) -> Outcome:
    with noting_sources(job.folder.job(job.part)):
        return _run(job)


def _run(job: Job) -> Outcome:
    config, work = DatasetConfig.model_validate(job.plan.settings), job.folder.path / WORK
    archive = Archive(config, sources.read_listing(job.folder), job.campaign, work / "unpacked")
    with guard.hold(work / "guard"):
        known = load(work / "survey.pickle")
        survey = known or _survey(job, archive)
        # Decoding takes a few times the memory of what is kept.
        spare = (job.request.mem_mb or _USUAL_MEGABYTES) * 2**20 // (16 * job.allocation.cpus)
        frames, store = Frames(archive, survey, spare), job.folder.path / STORE
        writer = ShardWriter(archive, survey, store, work, frames, job.plan.code.frozen)
        if not known:
            if shared := writer.take_over(earlier_keys(job.folder)):
                job.note(
                    f"{shared:,} of {len(survey.shards):,} shards are shared with an earlier key"
                )
            replace_file(work / "survey.pickle", pickle.dumps(survey))
            job.advance()
    shards = range(len(survey.shards))
    if job.part == "scan":
        _require_disk_space(
            job, writer, [shard for shard in shards if writer.receipt(shard) is None]
        )
    elif job.part == MAIN:
        _write(job, writer, shards)
        return _finish(job, writer)
    else:
        block, count = int(job.part.removeprefix("block-")), job.plan.blocks
        _write(
            job, writer, shards[len(shards) * block // count : len(shards) * (block + 1) // count]
        )
    return Outcome()


def _progress(job: Job, what: str, total: int) -> Callable[[int], None]:
    last = time.monotonic()

    def report(done: int) -> None:
        nonlocal last
        if time.monotonic() - last > _SECONDS_BETWEEN_REPORTS:
            last = time.monotonic()
            job.note(f"{done:,} of {total:,} {what}")

    return report


def _survey(job: Job, archive: Archive) -> Survey:
    static = [file for file in range(len(archive.sources)) if archive.is_static(file)]
    positions: dict[str, list[Grid]] = {}
    for file, scan in zip(static, archive.scan(static), strict=True):
        for grid in (grid for part in scan.parts.values() for grid in part.positions):
            positions.setdefault(archive.station(file), []).append(grid)
    catalogue = _catalogue(job, archive, positions)
    if lenders := catalogue.cells.lenders():
        catalogue = _catalogue(job, archive, {"": lenders})
    for file, sha256 in known_checksums(earlier_keys(job.folder), archive):
        if not catalogue.digests[file].any():
            catalogue.digests[file] = np.frombuffer(bytes.fromhex(sha256), np.uint8)
    try:
        return make_survey(catalogue, job.checks, job.allocation.cpus)
    except Refusal:
        raise  # With `accept`, the job goes on from what it has unpacked.
    except FirnlineError:
        shutil.rmtree(archive.unpacked, ignore_errors=True)
        raise


def _catalogue(job: Job, archive: Archive, positions: dict[str, list[Grid]]) -> Catalogue:
    catalogue, scans = Catalogue(archive, positions), Scans(archive, job.folder, job.plan)
    scans.take_over(earlier_keys(job.folder))
    files, cpus = scans.unknown(), job.allocation.cpus
    size = size_text(sum(archive.sources[file].size for file in files))
    known = len(archive.sources) - len(files)
    job.note(
        f"scanning {len(files):,} file(s), {size}" + (f"; {known:,} are known" if known else "")
    )
    if len(files) <= _FEW_FILES and all(archive.path(file).suffix == ".nc" for file in files):
        cpus = 1
    count = max(1, min(_BATCH_FILES, -(-len(files) // (4 * cpus))))
    batches = [files[at : at + count] for at in range(0, len(files), count)]
    report, new = _progress(job, "files scanned", len(archive.sources)), set(files)
    with mapped(archive.scan, batches, cpus) as results:
        fresh = itertools.chain.from_iterable(results)
        for file in range(len(archive.sources)):
            if file in new:
                scans.add(file, scan := next(fresh))
            else:
                scan = scans.get(file) or archive.scan([file])[0]
            catalogue.add(scan)
            report(file)
            if scans.save(at_least=_SAVED_FILES):
                job.advance()
    scans.save()
    return catalogue


def _require_disk_space(job: Job, writer: ShardWriter, shards: Sequence[int]) -> None:
    needed, free = sum(map(writer.size, shards)), shutil.disk_usage(job.folder.path).free
    whole = len(shards) == len(writer.survey.shards)
    what = "the store needs" if whole else f"{len(shards):,} shard(s) of the store need"
    message = f"{what} {size_text(needed)}, and {size_text(free)} is free"
    if needed > free:
        raise FirnlineError(
            f"Not enough space in {job.folder.results}: {message}. Free some, move `results:`, or "
            "keep less with `period`, `region`, `members` or `levels`."
        )
    job.note(message)


def _write(job: Job, writer: ShardWriter, shards: Sequence[int]) -> None:
    pending = [shard for shard in shards if writer.receipt(shard) is None]
    if not pending:
        return
    _require_disk_space(job, writer, pending)
    used = sorted({file for shard in pending for file in writer.files(shard)})
    writer.require_unchanged(used)
    report = _progress(job, "shards written", len(pending))

    def finish(shard: int, receipt: Receipt) -> None:
        writer.finish(shard, receipt)
        job.advance()

    def write(neighbours: list[int]) -> Receipt:
        """The parent finishes the last one, so that a worker goes on while the disk catches up."""
        for shard in neighbours[:-1]:
            finish(shard, writer.write(shard))
        return writer.write(neighbours[-1])

    # Shards that come from the same chunks go to the same process.
    cpus = job.allocation.cpus
    size = max(
        1, min(8 * writer.frames.reach // writer.survey.sharding.steps, len(pending) // cpus)
    )
    tasks = [pending[at : at + size] for at in range(0, len(pending), size)]
    with mapped(write, tasks, cpus) as results:
        for number, receipt in enumerate(results):
            finish(tasks[number][-1], receipt)
            report(min((number + 1) * size, len(pending)))
    try:
        writer.require_unchanged([file for file in used if writer.archive.path(file).is_dir()])
    except FirnlineError:
        for shard in pending:
            writer.receipt_file(shard).unlink()
        raise


def _check_values(
    survey: Survey, config: DatasetConfig, edges: list[list[list[Edge]]], clipped: set[int]
) -> Doubts:
    """`edges` are by shard, and `clipped` are the channels that a valid range has cut."""
    doubts, header = Doubts(), survey.header
    for n, (name, variable) in enumerate(zip(header.channels, survey.variables, strict=True)):
        low, high = (merged(shard[n][side] for shard in edges) for side in (0, 1))
        if codes := suspected_codes(low, high, header.units[name]):
            declared = (config.missing or {}).get(variable, ())
            doubts[MISSING_CODE].note(describe_codes(variable, codes, declared))
    if cut := list(dict.fromkeys(survey.variables[channel] for channel in sorted(clipped))):
        every = ", ".join([*(config.ignore_valid_range or ()), *cut])
        doubts[VALID_RANGE].note(
            f"The files' valid range masks values of {' and '.join(cut)} that look like "
            "measurements. If it is stale, as after a change of units, set "
            f"`ignore_valid_range: [{every}]`."
        )
    return doubts


def _finish(job: Job, writer: ShardWriter) -> Outcome:
    survey, archive = writer.survey, writer.archive
    header, present = survey.header, np.zeros(survey.header.shape[:2], bool)
    checksums = {
        source.name: digest.tobytes().hex()
        for source, digest in zip(archive.sources, survey.digests, strict=True)
    }
    hashing = set(survey.hashed_by.tolist())
    written, edges, clipped = {}, [], set()
    suspects: set[tuple[int, int, int]] = set()
    for shard, (member, number) in enumerate(survey.shards):
        receipt = writer.receipt(shard)
        if receipt is None:
            raise FirnlineError(f"{writer.store / writer.name(shard)} has vanished. Launch again.")
        present[member, survey.sharding.span(number)] = [mark == "1" for mark in receipt.present]
        written[writer.name(shard)] = receipt.sha256
        if shard in hashing:  # Another's receipt may be an earlier key's, and name its sources.
            checksums.update(receipt.sources)
        edges.append(receipt.edges)
        clipped.update(receipt.clipped)
        suspects.update((member, *pair) for pair in receipt.suspects)
    for source in archive.sources:
        sources.require_unchanged(source, job.campaign, checksums[source.name])
    doubts = _check_values(survey, archive.config, edges, clipped)
    check_suspects(survey, archive.config, writer.store, suspects, doubts)
    doubts.refuse(job.checks)
    if not present.any():
        raise FirnlineError(
            f"Every value of {', '.join(header.channels)} is masked. Check `region`, and the "
            "files' fill values and valid ranges."
        )
    write_metadata(writer.store, header, survey.sharding, present)
    sources.write_checksums(job.folder, checksums)
    shutil.rmtree(archive.unpacked, ignore_errors=True)

    warnings = [*survey.warnings, *describe_gaps(header, present)]
    for warning in warnings:
        job.say(f"warning: {warning}")
    summary = summarize(header, present, sum(map(writer.size, range(len(survey.shards)))))
    shape = ", ".join(f"{axis}: {size}" for axis, size in summary["shape"].items())
    job.note(f"stored ({shape}), {' to '.join(summary['period'])}")
    outputs = {
        f"{STORE}/{name}": written.get(name) or file_sha256(writer.store / name)
        for name in walk_files(writer.store)
    }
    return Outcome(outputs, {"summary": summary, "warnings": warnings})
