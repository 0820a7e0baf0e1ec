"""The job that writes a winner's forecasts, block by block. A killed one keeps its blocks."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from firnline.compute.jobs.job import Job, Outcome
from firnline.compute.jobs.own_code import watched, workspace
from firnline.core.checks.windows import OTHER_TASK
from firnline.core.checksums import tree_checksums
from firnline.core.errors import FirnlineError
from firnline.core.processes.signals import raise_if_terminated
from firnline.data.windows.entry import entry_folder
from firnline.data.windows.reader import Windows
from firnline.data.windows.settings import is_reference
from firnline.train.calls.function import seed_and_limit
from firnline.train.calls.trial import Trial
from firnline.train.lineage.adapted import adapted_windows
from firnline.train.lineage.checkpoints import restore_checkpoint
from firnline.train.lineage.ledger import read_call
from firnline.train.lineage.origin import windows_of
from firnline.train.lineage.run import Run, load_run
from firnline.train.predict.settings import PredictionsConfig, StoredPredictions
from firnline.train.predict.store import STORE, PredictionStore
from firnline.train.predict.windows import other_month, pointers_for, winners_variant
from firnline.train.runs.folders import source_of
from firnline.train.runs.inherited import adapted_files, check_model

_BATCH = 32
_STATION_BATCH = 1024

Predictor = Callable[[np.ndarray], Any]


def run(job: Job) -> Outcome:
    config, folder = StoredPredictions.model_validate(job.plan.settings), job.folder.path
    model = load_run(job.folder.input_manifest(job.plan.inputs["model"]))
    data, pointers = _windows(job, config, model)
    synthetic = data.synthetic or model.lineage.synthetic
    origin = {
        "model": job.input("model").relative,
        "checkpoint": model.best.id,
        "split": config.split,
    }
    store = PredictionStore(folder / STORE, data, pointers)
    done, size = folder / "blocks", _STATION_BATCH if data.per_station else _BATCH
    if not done.exists():
        store.create(origin | {"synthetic": synthetic})
        done.mkdir()

    with workspace(job, config.inputs), watched(job, "The predictor", config.inputs):
        predict = _predictor(job, config, model, data, Path.cwd())
        for number, block in enumerate(store.blocks):
            if not (done / str(number)).exists():
                # By block, so that a resumed job draws what an undisturbed one would.
                seed_and_limit(
                    model.best.seed + number, job.plan.code.libraries, job.allocation.cpus
                )
                batches = (block[at : at + size] for at in range(0, len(block), size))
                store.write(block, np.concatenate([_physical(predict, data, b) for b in batches]))
                raise_if_terminated()
                (done / str(number)).touch()
                job.advance()
    job.note(f"wrote {sum(map(len, store.blocks)):,} forecast(s) to {folder / STORE}")
    outputs = {f"{STORE}/{name}": sha for name, sha in tree_checksums(folder / STORE).items()}
    details = {"checkpoint": model.best.id, "variant": data.variant, "synthetic": synthetic}
    return Outcome(outputs | adapted_files(job.folder), details | {"warnings": []})


def _windows(job: Job, config: PredictionsConfig, model: Run) -> tuple[Windows, np.ndarray]:
    """As the model needs them, and the pointers to forecast from."""
    winner, trained_on = model.best, windows_of(model.folder)
    folder = adapted_windows(job.folder, model) if config.windows else trained_on
    assert folder  # The launch has seen to that.
    data = winners_variant(folder, winner.variant, winner.seed)
    if config.windows:
        check_model(job, model, [data.variant], [winner.variant], is_tested=config.split == "test")
    pointers = pointers_for(data, config.split)
    months = entry_folder(trained_on).plan().settings.get("months") if trained_on else None
    if finding := other_month(data, pointers, months):
        job.checks.refuse(OTHER_TASK, finding)
    return data, pointers


def _predictor(
    job: Job, config: PredictionsConfig, model: Run, data: Windows, work: Path
) -> Predictor:
    from firnline.train.builtin import forecast

    winner = model.best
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
