"""The job that makes all variants of a windows entry: an index and statistics, never a copy."""

import os
from typing import Any

import numpy as np

from firnline.compute.jobs.job import Job, Outcome
from firnline.core.checksums import file_sha256
from firnline.core.files import replace_file
from firnline.data.store.layout import STORE
from firnline.data.store.reader import Store
from firnline.data.windows import checks, measuring
from firnline.data.windows.dates import seasons_like, times_up_to
from firnline.data.windows.entry import OpenEntry, open_stores
from firnline.data.windows.forcings import forcing_columns, guessed_spans, require_cover
from firnline.data.windows.index import (
    CLIMATOLOGY,
    FORCINGS,
    INDEX,
    SEASONS,
    TARGET_CLIMATOLOGY,
    Index,
    Moments,
    Statistics,
    Stretches,
    Variant,
)
from firnline.data.windows.leaks import member_leaks, origins
from firnline.data.windows.settings import CLOCK_FORCINGS, WindowsConfig
from firnline.data.windows.splits import Reach, assign_steps, describe_steps, find_targets
from firnline.data.windows.statistics import choose_seasons
from firnline.data.windows.transforms import steps_of, users_function


def run(job: Job) -> Outcome:
    making = _Making(job)
    config, folder, header, steps = making.config, job.folder.path, making.header, making.steps
    longest = {name: max(getattr(config, name) or [1]) for name in ("length", "lead", "horizon")}
    val, test = (making.targets(name, longest) for name in ("val", "test"))
    variants = [
        Variant(
            settings=own,
            train=[(a - own["lead"], b - own["lead"]) for a, b in making.targets("train", own)],
        )
        for own in config.variants()
    ]
    making.check_transforms()
    forcings = making.write_forcings(longest["lead"] + longest["horizon"] - 1)
    job.note(f"measuring {steps['train'].sum():,} training steps")
    statistics = making.write_climatologies()
    index = Index(
        identity=job.plan.key,
        dataset=os.path.relpath(job.input("dataset").path, folder),
        variants=variants,
        val=val,
        test=test,
        statistics=statistics[CLIMATOLOGY],
        target_statistics=statistics.get(TARGET_CLIMATOLOGY),
        forcings=forcings,
        cycle=making.cycle if making.lender else None,
    )
    replace_file(folder / INDEX, index.to_bytes())

    warnings = making.warnings(statistics)
    for warning in warnings:
        job.say(f"warning: {warning}")
    held_out = {"val": _count(val), "test": _count(test)}
    job.note(
        f"{len(variants)} variant(s) share {_count(val):,} val and {_count(test):,} test targets"
    )
    details: dict[str, Any] = {
        "variants": [
            {
                "settings": v.settings,
                "samples": {"train": _count(v.train, v.settings["stride"]), **held_out},
            }
            for v in variants
        ],
        "split": {name: describe_steps(mask, header) for name, mask in steps.items()},
        "climatology": making.cycle,
        "warnings": warnings,
        "synthetic": any(
            store.header.synthetic for store in (*making.stores.values(), *making.series.values())
        ),
    }
    files = [INDEX, *statistics, SEASONS, *([FORCINGS] if forcings else [])]
    return Outcome({name: file_sha256(folder / name) for name in files}, details)


class _Making:
    def __init__(self, job: Job) -> None:
        self._job = job
        self.config = config = WindowsConfig.model_validate(job.plan.settings)
        self._store, self._target = store, target = open_stores(job.folder)
        self.stores = {CLIMATOLOGY: store} | (
            {} if target is store else {TARGET_CLIMATOLOGY: target}
        )
        """By the file of each one's climatology."""
        self.series = {
            name: Store(job.input(f"forcings.{name}").path / STORE)
            for name in config.forcings
            if name not in CLOCK_FORCINGS
        }
        self.header = store.header
        checks.check_names(config, store.header, target.header)
        self.steps = assign_steps(config.split, store.header, store.present, target.present)
        self.lender = (
            OpenEntry(job.input("statistics_from").path) if config.statistics_from else None
        )
        self.cycle, self._seasons = choose_seasons(self.header, self.steps)
        names = {*store.header.units, *target.header.units}
        self._firsts = {steps_of(t, name)[0] for t in config.transform for name in names}
        self._notes: list[str] = []

    def targets(self, split: str, sizes: dict[str, Any]) -> Stretches:
        horizon = sizes.get("horizon", 1)
        span = sizes["length"] + sizes["lead"] + horizon - 1
        reach = Reach(span, horizon, self._target.present, self.config.months)
        return find_targets(split, self.steps, self.header, self._store.present, reach)

    def check_transforms(self) -> None:
        for store in self.stores.values():
            train = self._train(store)
            for reference in self.config.references():
                loaded = self._job.code.load(reference)
                function = users_function(loaded, reference, store.header.channels)
                frames = store.read(train[[0, len(train) // 2, -1]])[:, 0]
                checks.check_stepwise(function, reference, frames)

    def write_forcings(self, ahead: int) -> dict[str, Moments] | None:
        if not self.config.forcings:
            return None
        header, train = self.header, self.steps["train"]
        times = times_up_to(header, len(header.times) + ahead)
        columns = forcing_columns(self.config.forcings, self.series, header, times)
        require_cover(columns, train | self.steps["val"] | self.steps["test"], header)
        np.save(self._job.folder.path / FORCINGS, np.stack(list(columns.values()), -1, dtype="f4"))
        moments = {}
        for name, column in columns.items():
            seen = np.broadcast_to(column[:, : len(header.times)], train.shape)[train]
            is_clock = name.rpartition("_")[0] in CLOCK_FORCINGS
            mean, std = (0, 1) if is_clock else (seen.mean(), seen.std() if np.ptp(seen) else 1)
            moments[name] = Moments(mean=mean, std=std)
        lent = (self.lender and self.lender.index.forcings) or {}
        return {name: lent.get(name, own) for name, own in moments.items()}

    def write_climatologies(self) -> dict[str, Statistics]:
        """The statistics of each of `stores`."""
        folder, lender, logs = self._job.folder.path, self.lender, "log1p" in self._firsts
        sides = (
            dict(zip(self.stores, (lender.inputs, lender.targets), strict=False)) if lender else {}
        )
        found = {
            file: measuring.borrowed_statistics(self.stores[file].header, side, logs)
            for file, side in sides.items()
        }
        if lender and measuring.can_lend_climatology(lender, (self._store, self._target)):
            self.cycle, header = lender.cycle, self.header
            self._seasons = seasons_like(
                self.cycle, lender.header, lender.seasons, header.times, header.calendar
            )
            self._notes += measuring.months_unseen(lender, header, self.steps)
            for file, side in sides.items():
                measuring.copy_climatology(folder / file, self.stores[file].header, side)
        else:
            for file, store in self.stores.items():
                cpus = self._job.allocation.cpus
                own = measuring.measured(
                    folder / file, store, self.steps["train"], self._seasons, logs, cpus
                )
                found.setdefault(file, own)
            if lender:
                self._notes.append(
                    "`statistics_from` has another grid or step, so only its means and spreads are "
                    "used. The climatology is this entry's own."
                )
        np.save(folder / SEASONS, self._seasons)
        return found

    def warnings(self, statistics: dict[str, Statistics]) -> list[str]:
        warnings = self._notes + self._lent_test_steps() + self._forcings_from_targets()
        warnings += guessed_spans(self.series, self.header)
        for file, store in self.stores.items():
            means = np.load(self._job.folder.path / file, mmap_mode="r")
            steps = {name: mask & store.present for name, mask in self.steps.items()}
            warnings += member_leaks(store, steps, means, self._seasons)
            physical = statistics[file]["none"]
            warnings += checks.check_logs(self.config, store, self._train(store), physical)
        if "anomaly" in self._firsts and self.cycle in ("none", "time of day"):
            warnings += checks.no_seasons(self.header)
        return list(dict.fromkeys(warnings))

    def _forcings_from_targets(self) -> list[str]:
        job = self._job
        targets = job.input("target_dataset" if self.config.target_dataset else "dataset")
        return [
            f"The forcing {name} comes from the same data as the targets, and a model sees it for "
            "the target steps. If it is made of a target, scores flatter: use an index of earlier "
            "steps, or of another variable."
            for name in self.series
            if origins(job.input(f"forcings.{name}")) & origins(targets)
        ]

    def _lent_test_steps(self) -> list[str]:
        lender, dataset = self.lender, self._job.plan.inputs["dataset"]
        while lender and lender.config.statistics_from:
            lender = OpenEntry(
                lender.folder.input(lender.folder.plan().inputs["statistics_from"]).path
            )
        if not lender or lender.folder.plan().inputs["dataset"] != dataset:
            return []
        shared = int((lender.steps["train"] & self.steps["test"]).sum())
        if shared:
            return [
                f"`statistics_from` measured its statistics and climatology on {shared} of this "
                "entry's test steps, so test scores flatter. Give both the same `split`."
            ]
        return []

    def _train(self, store: Store) -> np.ndarray:
        return np.flatnonzero(self.steps["train"] & store.present)


def _count(stretches: Stretches, stride: int = 1) -> int:
    return sum(len(range(first, stop, stride)) for first, stop in stretches)
