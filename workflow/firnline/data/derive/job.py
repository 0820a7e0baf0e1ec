"""The job that stores what the user's function makes of datasets, a few shards at a time."""

import inspect
from collections.abc import Iterable

import dask
import numpy as np

from firnline.compute.jobs.job import Job, Outcome
from firnline.compute.jobs.own_code import watched, workspace
from firnline.core.checksums import file_sha256
from firnline.core.errors import FirnlineError
from firnline.core.files import is_whole_json, replace_file, walk_files
from firnline.core.records.models import Record
from firnline.data.derive.layout import Layout, lay_out
from firnline.data.derive.settings import DerivedConfig
from firnline.data.ingest.extremes import Edge, describe_codes, edges, merged
from firnline.data.ingest.summary import describe_gaps, summarize
from firnline.data.store.dataset import open_dataset
from firnline.data.store.layout import STORE
from firnline.data.store.reader import Store
from firnline.data.store.shards import Sharding
from firnline.data.store.writer import place_shard, write_metadata, write_shard

_PASS_BYTES = 32 << 20


class _Receipt(Record):
    """Of one pass, so that a killed job goes on after it."""

    shards: dict[str, str]
    present: list[bool]
    has_values: list[bool]
    """By channel, like `ends`."""
    ends: list[list[Edge]]


def run(job: Job) -> Outcome:
    config = DerivedConfig.model_validate(job.plan.settings)
    stores = {
        name: Store(job.input(f"from.{n}").path / STORE) for n, name in enumerate(config.made_from)
    }
    with (
        workspace(job, config.inputs),
        watched(job, config.derive, config.inputs),
        dask.config.set(scheduler="threads", num_workers=job.allocation.cpus),
    ):
        function = job.code.load(config.derive)
        try:
            inspect.signature(function).bind(*stores)
        except TypeError as error:
            raise FirnlineError(
                f"{config.derive} must take one argument for each of `from` ({error})."
            ) from None
        returned = function(*(open_dataset(store.path) for store in stores.values()))
        try:
            layout = lay_out(returned, [store.header for store in stores.values()])
            warnings = [
                f"{name} has steps without data, which {config.derive} gets as NaN. A `sum` counts "
                "them as 0, unless it has `skipna=False`."
                for name, store in stores.items()
                if not store.present.all()
            ]
            outcome = _store(job, layout, stores.values(), warnings)
        except FirnlineError as error:
            raise FirnlineError(
                f"The result of {config.derive} cannot be stored. {error}"
            ) from None
    return outcome


def _store(job: Job, layout: Layout, sources: Iterable[Store], warnings: list[str]) -> Outcome:
    header, path = layout.header, job.folder.path / STORE
    sharding = Sharding.choose(header.shape, header.step_seconds)
    each = max(1, _PASS_BYTES // (sharding.steps * sharding.step_bytes))
    numbers, receipts = range(sharding.per_member), []
    for member in range(len(header.members)):
        for first in numbers[::each]:
            file = job.folder.path / "derive" / f"{member}-{first}.json"
            if not is_whole_json(file):
                made = _write(job, layout, sharding, member, numbers[first : first + each])
                replace_file(file, made.to_bytes(), durable=False)
                job.advance()
            receipts.append(_Receipt.read(file))
    present = np.concatenate([receipt.present for receipt in receipts]).reshape(header.shape[:2])
    warnings = [*warnings, *layout.warnings, *describe_gaps(header, present)]
    for n, name in enumerate(header.channels):
        if not any(receipt.has_values[n] for receipt in receipts):
            raise FirnlineError(
                f"Every value of {name} is NaN. Two datasets are combined only where their dates "
                "and positions are equal, and `interp` gives NaN outside the grid."
            )
        low, high = (merged(receipt.ends[n][side] for receipt in receipts) for side in (0, 1))
        codes = describe_codes(name, name, header.units[name], low, high)
        warnings += [f"{code} That setting belongs to the dataset under `from`." for code in codes]
    write_metadata(path, header, sharding, present)
    warnings += [said for source in sources for said in _zeros_for_nothing(Store(path), source)]
    for warning in warnings:
        job.say(f"warning: {warning}")
    written = {name: sha256 for receipt in receipts for name, sha256 in receipt.shards.items()}
    summary = summarize(header, present, sum((path / name).stat().st_size for name in written))
    outputs = {
        f"{STORE}/{name}": written.get(name) or file_sha256(path / name)
        for name in walk_files(path)
    }
    return Outcome(
        outputs, {"summary": summary, "warnings": warnings, "synthetic": header.synthetic}
    )


def _zeros_for_nothing(result: Store, source: Store) -> list[str]:
    """Judged by the first and the last step, where stations most often have no data."""
    ours, theirs = result.header, source.header
    is_longer = ours.step_seconds > theirs.step_seconds or len(ours.times) == 1
    if not is_longer or ours.lat.shape != theirs.lat.shape or not source.present.any():
        return []
    made, given = (s.read(np.flatnonzero(s.present)[[0, -1]])[:, 0] for s in (result, source))
    return [
        f"{name} is 0 where its source has no data. A `sum` counts NaN as 0, unless it has "
        "`skipna=False`."
        for n, name in enumerate(ours.channels)
        if name in theirs.channels
        and (np.isnan(given[:, theirs.channels.index(name)]) & (made[:, n] == 0)).any()
    ]


def _write(job: Job, layout: Layout, sharding: Sharding, member: int, numbers: range) -> _Receipt:
    header, start, stop = (
        layout.header,
        sharding.span(numbers[0]).start,
        sharding.span(numbers[-1]).stop,
    )
    times = slice(*np.searchsorted(layout.places, [start, stop]))
    part = layout.fields.isel(member=member, time=times, missing_dims="ignore").compute()
    values = np.full((stop - start, *header.shape[2:]), np.nan, np.float32)
    for n, name in enumerate(header.channels):
        with np.errstate(over="ignore"):
            values[layout.places[times] - start, n] = part[name].values.reshape(
                -1, *header.lat.shape
            )
        if np.isinf(values[:, n]).any():
            raise FirnlineError(
                f"{name} has infinite values, as after a division by 0 or the log of 0. Mask them "
                "with `where`."
            )
    lowest, highest = (each.reduce(values, axis=(2, 3)) for each in (np.fmin, np.fmax))
    present, shards = ~np.isnan(highest).all(axis=1), {}
    for number in numbers:
        span, name = sharding.span(number), sharding.name(member, number)
        own = slice(span.start - start, span.stop - start)
        if present[own].any():
            scratch, path = job.folder.path / "shard.part", job.folder.path / STORE / name
            shards[name] = write_shard(scratch, sharding, number, [values[own]])
            place_shard(scratch, path)
    return _Receipt(
        shards=shards,
        present=present.tolist(),
        has_values=(~np.isnan(highest).all(axis=0)).tolist(),
        ends=[
            list(edges(values[:, n], lowest[:, n], highest[:, n], header.units[name]))
            for n, name in enumerate(header.channels)
        ],
    )
