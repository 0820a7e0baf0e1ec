"""The job that writes forecasts, block by block, and scores them. A killed one keeps its blocks."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from firnline.compute.jobs.job import Job, Outcome
from firnline.compute.jobs.own_code import watched, workspace
from firnline.core.checks.windows import OTHER_TASK
from firnline.core.checksums import file_sha256
from firnline.core.errors import FirnlineError
from firnline.core.processes.signals import raise_if_terminated
from firnline.data.windows.entry import entry_folder
from firnline.data.windows.reader import Windows
from firnline.data.windows.settings import is_reference
from firnline.train.calls.function import seed_and_limit
from firnline.train.calls.trial import Trial
from firnline.train.choice.best import best_setting
from firnline.train.lineage.adapted import adapted_windows
from firnline.train.lineage.checkpoints import restore_checkpoint
from firnline.train.lineage.ledger import read_call
from firnline.train.lineage.origin import windows_of
from firnline.train.lineage.run import load_run
from firnline.train.predict.members import Member, ensemble_of
from firnline.train.predict.reuse import store_checksums, take_over_store
from firnline.train.predict.scoring import write_scores
from firnline.train.predict.settings import PredictionsConfig, StoredPredictions
from firnline.train.predict.store import STORE, PredictionStore
from firnline.train.predict.summary import SCORES
from firnline.train.predict.windows import other_month, shared_pointers, winners_variant
from firnline.train.runs.folders import source_of
from firnline.train.runs.inherited import adapted_files, check_model

_DONE = "blocks"
"""The folder with a mark for each block that is written."""
_BATCH = 32
_STATION_BATCH = 1024

Predictor = Callable[[np.ndarray], Any]


def run(job: Job) -> Outcome:
    config, folder = StoredPredictions.model_validate(job.plan.settings), job.folder.path
    members = _members(job, config)
    windows = [_windows(job, config, member, number) for number, member in enumerate(members)]
    pointers = shared_pointers(windows, config.split)
    for member, data in zip(members, windows, strict=True):
        _check_months(job, member, data, pointers)

    first, data = members[0], windows[0]
    origin: dict[str, Any] = {
        "checkpoint": first.checkpoint.id,
        "synthetic": data.synthetic or any(each.run.lineage.synthetic for each in members),
    }
    if config.ensemble:
        origin["realizations"] = [
            {"model": each.model, "checkpoint": each.checkpoint.id, "variant": own.variant}
            for each, own in zip(members, windows, strict=True)
        ]
    store = PredictionStore(folder / STORE, data, pointers, config.ensemble)
    if (folder / _DONE).exists() or not take_over_store(job):
        if not (folder / _DONE).exists():
            store.create({"model": first.model, "split": config.split} | origin)
            (folder / _DONE).mkdir()
        for realization, (member, own) in enumerate(zip(members, windows, strict=True)):
            _forecast(job, config, store, realization, member, own)
        job.note(f"wrote {len(pointers):,} forecast(s) to {folder / STORE}")

    outputs = store_checksums(job.folder) | adapted_files(job.folder)
    details = origin | {"variant": data.variant, "warnings": []}
    if config.scores:
        # The built-in forecaster leaves out the cells that the user's own transform masks.
        may_mask = not config.predictor and is_reference(data.variant["transform"])
        scored = write_scores(folder, store, data, config.scores, None if may_mask else job.checks)
        outputs[SCORES] = file_sha256(folder / SCORES)
        details["scores"] = {name: each.model_dump() for name, each in scored.targets.items()}
        if config.split == "all" and not config.windows:
            scored.warnings.append("With `split: all`, the scores include the training windows.")
        details["warnings"] = scored.warnings
    return Outcome(outputs, details)


def _members(job: Job, config: PredictionsConfig) -> list[Member]:
    if config.ensemble:
        return ensemble_of(best_setting(job.folder, "model"), config.ensemble)
    model = load_run(job.folder.input_manifest(job.plan.inputs["model"]))
    return [Member(model, model.best)]


def _windows(job: Job, config: PredictionsConfig, member: Member, realization: int) -> Windows:
    """As this member needs them."""
    variant, folder = member.checkpoint.variant, windows_of(member.run.folder)
    if config.windows:
        subfolder = str(realization) if config.ensemble else ""
        folder = adapted_windows(job.folder, member.run, variant, subfolder)
    assert folder  # The launch has seen to that.
    data = winners_variant(folder, variant, member.checkpoint.seed)
    if config.windows:
        check_model(job, member.run, [data.variant], [variant], is_tested=config.split == "test")
    return data


def _check_months(job: Job, member: Member, data: Windows, pointers: np.ndarray) -> None:
    trained_on = windows_of(member.run.folder)
    months = entry_folder(trained_on).plan().settings.get("months") if trained_on else None
    if finding := other_month(data, pointers, months):
        job.checks.refuse(OTHER_TASK, finding)


def _forecast(
    job: Job,
    config: PredictionsConfig,
    store: PredictionStore,
    realization: int,
    member: Member,
    data: Windows,
) -> None:
    """One member at a time, since a predictor may keep its weights in a global or in a file."""
    done = job.folder.path / _DONE
    marks = [done / f"{realization}-{number}" for number in range(len(store.blocks))]
    if all(mark.exists() for mark in marks):
        return
    size = _STATION_BATCH if data.per_station else _BATCH
    with workspace(job, config.inputs), watched(job, "The predictor", config.inputs):
        predict = _predictor(job, config, member, data, Path.cwd())
        for number, (block, mark) in enumerate(zip(store.blocks, marks, strict=True)):
            if mark.exists():
                continue
            # By block, so that a resumed job draws what an undisturbed one would.
            seed = member.checkpoint.seed + number
            seed_and_limit(seed, job.plan.code.libraries, job.allocation.cpus)
            batches = (block[at : at + size] for at in range(0, len(block), size))
            forecasts = np.concatenate([_physical(predict, data, each) for each in batches])
            store.write(block, forecasts, data.targets, realization)
            for side in data._entry.sides:
                side.dataset.unmap()
            raise_if_terminated()
            mark.touch()
            job.advance()


def _predictor(
    job: Job, config: PredictionsConfig, member: Member, data: Windows, work: Path
) -> Predictor:
    from firnline.train.builtin import forecast

    model, winner = member.run, member.checkpoint
    restore_checkpoint(model.folder, read_call(model.folder, winner.id))
    load = job.code.load(config.predictor) if config.predictor else forecast.load
    seed_and_limit(winner.seed, job.plan.code.libraries, job.allocation.cpus)
    predict: Predictor = load(
        Trial(
            id=winner.trial_id,
            generation=winner.generation,
            params=winner.params,
            seed=winner.seed,
            checkpoint_dir=work,
            work_dir=work,
            source=source_of(model.folder, winner),
            variant=data.variant,
            data=data,
            device="cuda" if job.request.gpus else "cpu",
        )
    )
    if not callable(predict):
        raise FirnlineError(
            f"{config.predictor} returned a {type(predict).__name__}. Return a function from a "
            "batch of pointers to forecasts."
        )
    if is_reference(data.variant["transform"]) and not getattr(predict, "physical", False):
        raise FirnlineError(
            "Firnline cannot undo your own transform. Let the predictor's function return physical "
            "values, and say so with `function.physical = True`."
        )
    return predict


def _physical(predict: Predictor, data: Windows, pointers: np.ndarray) -> np.ndarray:
    given = predict(pointers)
    values = np.asarray(given.detach().cpu() if hasattr(given, "detach") else given, np.float32)
    leads = [data.horizon] if data.horizon else []
    shape = (len(pointers), *leads, len(data.targets), *data.target.lat.shape)
    if values.shape != shape:
        raise FirnlineError(
            f"The predictor returned the shape {values.shape}. Return that of `gather_targets`: "
            f"{shape}, for (batch, {'horizon, ' if leads else ''}target, y, x)."
        )
    return values if getattr(predict, "physical", False) else data.physical(values, pointers)
