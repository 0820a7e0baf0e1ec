"""The job that makes all variants of a windows entry: an index and statistics."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from firnline.compute.jobs.job import Job, Outcome
from firnline.core.checks.windows import (
    DEPENDENT_MEMBERS,
    FORCING_FROM_TARGETS,
    FORCING_STAMPS,
    SEEN_TEST_STEPS,
    UNKNOWN_AREAS,
    UNSEEN_SEASONS,
)
from firnline.core.checksums import file_sha256
from firnline.core.errors import FirnlineError
from firnline.core.files import replace_file
from firnline.core.records.folds import FOLD, FOLDS, fold_folder, fold_folders
from firnline.data.store.layout import STORE
from firnline.data.store.reader import Store
from firnline.data.windows import checks, leaks, measuring
from firnline.data.windows.dates import seasons_like, times_up_to
from firnline.data.windows.duplicates import duplicate_station
from firnline.data.windows.entry import OpenEntry, Series, open_stores
from firnline.data.windows.forcings import forcing_columns, guessed_span, require_cover
from firnline.data.windows.identity import keep_earlier_identity
from firnline.data.windows.index import (
    CLIMATOLOGY,
    FILES,
    FORCINGS,
    INDEX,
    SEASONS,
    TARGET_CLIMATOLOGY,
    Index,
    Moments,
    Statistics,
    Stretches,
    Variant,
    save_array,
)
from firnline.data.windows.regrouping import write_station_files
from firnline.data.windows.settings import CLOCK_FORCINGS, WindowsConfig
from firnline.data.windows.splits import Reach, describe_steps, find_targets
from firnline.data.windows.statistics import choose_seasons
from firnline.data.windows.transforms import steps_of, users_function


def run(job: Job) -> Outcome:
    config = WindowsConfig.model_validate(job.plan.settings)
    store, target = open_stores(job.folder)
    checks.check_names(config, store.header, target.header)
    files = None
    if config.per_station:
        files = write_station_files(job.folder, config, list(dict.fromkeys((store, target))))
    elif finding := checks.unknown_areas(target.header):
        job.checks.refuse(UNKNOWN_AREAS, finding)
    folds: list[int | None] = [*range(config.split.folds or 0)] or [None]
    splits: dict[str, dict[str, Any]] = {}
    variants, cycles, warnings = [], [], []
    for fold in folds:
        with _naming(fold):
            making = _Making(job, store, target, Series(config, store, target, files, fold))
            entry = making.written()
            warnings += making.warnings(entry)
            making.refuse_leaks(entry)
        variants += _described_variants(entry.index)
        splits |= _described_splits(entry)
        cycles.append(entry.cycle)
    warnings = list(dict.fromkeys(warnings))
    for warning in warnings:
        job.say(f"warning: {warning}")
    val, test = _count(entry.index.val), _count(entry.index.test)
    if config.split.folds:
        job.note(f"{config.split.folds} folds share {test:,} test targets")
    else:
        job.note(f"{len(variants)} variant(s) share {val:,} val and {test:,} test targets")
    stores = (store, target, *making.forcings.values())
    details = {
        "variants": variants,
        "split": splits,
        "climatology": ", ".join(dict.fromkeys(cycles)),
        "warnings": warnings,
        "synthetic": any(each.header.synthetic for each in stores),
    }
    root = job.folder.path
    paths = [folder / name for folder in (root, *fold_folders(root)) for name in FILES]
    outputs = {str(path.relative_to(root)): file_sha256(path) for path in paths if path.exists()}
    return Outcome(outputs, details)


@contextmanager
def _naming(fold: int | None) -> Iterator[None]:
    """So that an error says which fold it is about."""
    try:
        yield
    except FirnlineError as error:
        if fold is not None:
            error.args = (f"Fold {fold}: {error}",)
        raise


def _described_variants(index: Index) -> list[dict[str, Any]]:
    held_out = {"val": _count(index.val), "test": _count(index.test)}
    return [
        {
            "settings": variant.settings,
            "samples": {"train": _count(variant.train, variant.settings["stride"])} | held_out,
        }
        for variant in index.variants
    ]


def _described_splits(entry: OpenEntry) -> dict[str, dict[str, Any]]:
    steps = entry.steps
    if entry.fold is not None:
        steps = {"test": steps["test"], f"fold {entry.fold}": steps["val"]}
    return {name: describe_steps(mask, entry.header) for name, mask in steps.items()}


class _Making:
    """Of an entry, or of one of its folds."""

    def __init__(self, job: Job, store: Store, target: Store, series: Series) -> None:
        self._job, self._series, self._folder = job, series, job.folder.path
        if series.fold is not None:
            self._folder = job.folder.path / FOLDS / str(series.fold)
        self._config = config = series.config
        self._variants = [each for each in config.variants() if each.get(FOLD) == series.fold]
        self._header = store.header
        self.stores = {CLIMATOLOGY: store}
        """The datasets, by the file of each one's climatology."""
        if target is not store:
            self.stores[TARGET_CLIMATOLOGY] = target
        self.forcings = {
            name: Store(job.input(f"forcings.{name}").path / STORE)
            for name in config.forcings
            if name not in CLOCK_FORCINGS
        }
        views = (series.input_store, series.target_store)
        self._trained = {
            file: series.in_dataset(view, "train")
            for file, view in zip(self.stores, views, strict=False)
        }
        """The steps and cells of each dataset that statistics are taken on."""
        self._val, self._test = (self._targets(name, self._variants) for name in ("val", "test"))
        self._train = [self._targets("train", [own]) for own in self._variants]
        names = {*store.header.units, *target.header.units}
        self._firsts = {steps_of(t, name)[0] for t in config.transform for name in names}
        self._lender = None
        if config.statistics_from:
            self._lender = OpenEntry(fold_folder(job.input("statistics_from").path, series.fold))
        self._choose_climatology(store, target)
        for name, forcing in self.forcings.items():
            if finding := guessed_span(name, forcing.header, store.header):
                job.checks.refuse(FORCING_STAMPS, finding)

    def _targets(self, split: str, variants: list[dict[str, Any]]) -> Stretches:
        """The first targets that all these variants have a window for."""
        series, leads = self._series, [variant["lead"] for variant in variants]
        horizon = max(variant.get("horizon", 1) for variant in variants)
        back = max(variant["length"] for variant in variants) + max(leads)
        reach = Reach(
            span=back + horizon - 1,
            horizon=horizon,
            has_target=series.has_targets,
            months=self._config.months,
            has_inputs=series.has_inputs,
            length=back - min(leads),
        )
        return find_targets(split, series.steps, series.header, series.present, reach)

    def _choose_climatology(self, store: Store, target: Store) -> None:
        lender, header, series = self._lender, self._header, self._series
        self._is_lent = bool(lender and measuring.can_lend_climatology(lender, (store, target)))
        if lender and self._is_lent:
            self._cycle = lender.cycle
            self._seasons = seasons_like(
                self._cycle, lender.header, lender.seasons, header.times, header.calendar
            )
            if finding := measuring.months_unseen(lender, "`statistics_from`", series):
                self._job.checks.refuse(UNSEEN_SEASONS, finding)
        else:
            stations = len(series.stations or [None])
            self._cycle, self._seasons = choose_seasons(header, series.steps, stations)
        if "anomaly" in self._firsts and (finding := checks.no_seasons(header, self._cycle)):
            self._job.checks.refuse(UNSEEN_SEASONS, finding)

    def written(self) -> OpenEntry:
        self._folder.mkdir(parents=True, exist_ok=True)
        # After a refusal it is there already, and measuring may take hours.
        if not (self._folder / INDEX).exists():
            replace_file(self._folder / INDEX, self._index().to_bytes())
        keep_earlier_identity(self._job.folder, self._series.fold)
        return OpenEntry(self._folder)

    def _index(self) -> Index:
        """Writes all other files."""
        job, config, fold = self._job, self._config, self._series.fold
        self._check_transforms()
        forcings = self._write_forcings()
        job.note(f"measuring {self._series.steps['train'].sum():,} training steps")
        statistics = self._write_climatologies()
        return Index(
            identity=job.plan.key,
            dataset=os.path.relpath(job.input("dataset").path, self._folder),
            variants=[
                Variant(settings=own, train=[(a - own["lead"], b - own["lead"]) for a, b in train])
                for own, train in zip(self._variants, self._train, strict=True)
            ],
            val=self._val,
            test=self._test,
            statistics=statistics[CLIMATOLOGY],
            target_statistics=statistics.get(TARGET_CLIMATOLOGY),
            forcings=forcings,
            cycle=self._cycle if self._lender or config.per_station else None,
            entry=None if fold is None else os.path.relpath(job.folder.path, self._folder),
            fold=fold,
        )

    def _check_transforms(self) -> None:
        series = self._series
        for store in dict.fromkeys((series.input_store, series.target_store)):
            train = np.flatnonzero(series.steps["train"] & store.present)
            for reference in self._config.references():
                loaded = self._job.code.load(reference)
                function = users_function(loaded, reference, store.header.channels)
                frames = store.read(train[[0, len(train) // 2, -1]])[:, 0]
                checks.check_stepwise(function, reference, frames)

    def _write_forcings(self) -> dict[str, Moments] | None:
        if not self._config.forcings:
            return None
        header, series, train = self._header, self._series, self._trained[CLIMATOLOGY][0]
        times = times_up_to(header, len(header.times) + self._config.steps_ahead)
        columns = forcing_columns(self._config.forcings, self.forcings, header, times)
        require_cover(columns, series.in_dataset(series.input_store, *series.steps)[0], header)
        save_array(self._folder / FORCINGS, np.stack(list(columns.values()), -1, dtype="f4"))
        moments = {}
        for name, column in columns.items():
            seen = np.broadcast_to(column[:, : len(header.times)], train.shape)[train]
            is_clock = name.rpartition("_")[0] in CLOCK_FORCINGS
            mean, std = (0, 1) if is_clock else (seen.mean(), seen.std() if np.ptp(seen) else 1)
            moments[name] = Moments(mean=mean, std=std)
        lent = (self._lender and self._lender.index.forcings) or {}
        return {name: lent.get(name, own) for name, own in moments.items()}

    def _write_climatologies(self) -> dict[str, Statistics]:
        """The statistics of each of `stores`."""
        lender, logs, found = self._lender, "log1p" in self._firsts, {}
        for file, store in self.stores.items():
            path, (train, cells) = self._folder / file, self._trained[file]
            side = lender and (lender.inputs if file == CLIMATOLOGY else lender.targets)
            if side:
                found[file] = measuring.borrowed_statistics(store.header, side, logs)
            if side and self._is_lent:
                measuring.copy_climatology(path, store.header, side)
            else:
                stations = cells if self._config.per_station else None
                cpus = self._job.allocation.cpus
                own = measuring.measured(path, store, train, self._seasons, logs, cpus, stations)
                found.setdefault(file, own)
        save_array(self._folder / SEASONS, self._seasons)
        return found

    def warnings(self, entry: OpenEntry) -> list[str]:
        warnings = checks.station_gaps(entry)
        if self._lender and not self._is_lent:
            warnings.append(
                "`statistics_from` has another grid or step, so only its means and spreads are "
                "used. The climatology is this entry's own."
            )
        for (file, store), side in zip(self.stores.items(), entry.sides, strict=True):
            train = np.flatnonzero(self._trained[file][0])
            warnings += checks.check_logs(self._config, store, train, side.statistics["none"])
        return warnings

    def refuse_leaks(self, entry: OpenEntry) -> None:
        job = self._job
        if finding := leaks.dependent_members(entry) or duplicate_station(entry):
            job.checks.refuse(DEPENDENT_MEMBERS, finding)
        if lender := leaks.statistics_lender(entry):
            for split in leaks.held_out_splits(entry):
                if seen := leaks.seen_steps(entry, split, OpenEntry(lender), "train"):
                    job.checks.refuse(
                        SEEN_TEST_STEPS,
                        f"`statistics_from` took its statistics and climatology on {seen}, so "
                        "their scores would flatter. Keep them out of that entry's training split.",
                    )
        if entry.fold:  # What the first fold has shown of the forcings holds for all.
            return
        for name in self.forcings:
            from firnline.data.windows.forcing_leaks import forcing_leak  # It imports xarray.

            if finding := forcing_leak(entry, name, job.input(f"forcings.{name}"), job.campaign):
                job.checks.refuse(FORCING_FROM_TARGETS, finding)


def _count(stretches: Stretches, stride: int = 1) -> int:
    return sum(len(range(first, stop, stride)) for first, stop in stretches)
