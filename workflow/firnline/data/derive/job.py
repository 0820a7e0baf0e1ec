"""The job that stores what the user's function makes of datasets, a few shards at a time."""

import inspect
from collections.abc import Sequence

import dask
import numpy as np

from firnline.compute.jobs.job import Job, Outcome
from firnline.compute.jobs.own_code import watched, workspace
from firnline.core.checks.datasets import (
    MASKED_AS_ZERO,
    MISSING_CODE,
    PARTIAL_PERIOD,
    UNCLEAR_UNITS,
)
from firnline.core.checksums import file_sha256
from firnline.core.errors import FirnlineError
from firnline.core.files import is_whole_json, replace_file, walk_files
from firnline.core.records.models import Record
from firnline.data.derive.conversions import describe_converted_values
from firnline.data.derive.coverage import (
    describe_partial_periods,
    describe_uneven_sums,
    describe_zeros,
)
from firnline.data.derive.layout import Layout, lay_out
from firnline.data.derive.observing import observe
from firnline.data.derive.settings import DerivedConfig
from firnline.data.ingest.extremes import Edge, customary_codes, edges, merged
from firnline.data.ingest.findings import Doubts
from firnline.data.ingest.summary import describe_gaps, summarize
from firnline.data.store.dataset import open_dataset, with_common_areas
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
    sources = [Store(job.input(f"from.{n}").path / STORE) for n in range(len(config.made_from))]
    with (
        workspace(job, config.inputs),
        watched(job, config.derive, config.inputs),
        dask.config.set(scheduler="threads", num_workers=job.allocation.cpus),
    ):
        function = job.code.load(config.derive)
        try:
            inspect.signature(function).bind(*sources)
        except TypeError as error:
            raise FirnlineError(
                f"{config.derive} must take one argument for each of `from` ({error})."
            ) from None
        arguments = with_common_areas([open_dataset(store.path) for store in sources])
        with observe() as observed:
            returned = function(*arguments)
        try:
            doubts = Doubts()
            layout = lay_out(returned, [store.header for store in sources], doubts)
            if not observed.counts_values:
                for found in describe_partial_periods(
                    observed.aggregations, layout.fields, sources
                ):
                    doubts[PARTIAL_PERIOD].note(found)
            if not observed.handles_nan:
                for found in describe_uneven_sums(observed.sums_over_cells, sources):
                    doubts[MASKED_AS_ZERO].note(found)
            doubts.refuse(job.checks)
            return _store(job, layout, sources, observed.handles_nan)
        except FirnlineError as error:
            raise type(error)(f"The result of {config.derive} cannot be stored. {error}") from None


def _store(job: Job, layout: Layout, sources: Sequence[Store], handles_nan: bool) -> Outcome:
    """Unless the function `handles_nan`, its result must not be 0 where a source has no data."""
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
    warnings = [*layout.warnings, *describe_gaps(header, present)]
    doubts, may_be_zero = Doubts(), []
    for n, name in enumerate(header.channels):
        if not any(receipt.has_values[n] for receipt in receipts):
            raise FirnlineError(
                f"Every value of {name} is NaN. Two datasets are combined only where their dates "
                "and positions are equal, and `interp` gives NaN outside the grid."
            )
        low, high = (merged(receipt.ends[n][side] for receipt in receipts) for side in (0, 1))
        for code in customary_codes(low, high):
            doubts[MISSING_CODE].note(
                f"{name} holds {code:g}, which would be stored as a true value. If it means "
                '"no data", leave those places NaN.'
            )
        if low[0][0] <= 0 <= -high[0][0]:
            may_be_zero.append(name)
    write_metadata(path, header, sharding, present)
    result = Store(path)
    for source in sources:
        for finding in describe_converted_values(result, source):
            doubts[UNCLEAR_UNITS].note(finding)
        own = [name for name in may_be_zero if name in source.header.channels or len(sources) == 1]
        for finding in () if handles_nan else describe_zeros(result, own, source):
            doubts[MASKED_AS_ZERO].note(finding)
    doubts.refuse(job.checks)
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
