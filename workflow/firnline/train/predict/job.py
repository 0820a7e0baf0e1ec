"""The job that writes a winner's forecasts, block by block. A killed one keeps its blocks."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from firnline.compute.jobs.job import Job, Outcome
from firnline.compute.jobs.own_code import watched, workspace
from firnline.core.checksums import tree_checksums
from firnline.core.errors import FirnlineError
from firnline.core.processes.signals import raise_if_terminated
from firnline.data.windows.reader import Windows
from firnline.data.windows.settings import is_reference
from firnline.train.calls.function import seed_and_limit
from firnline.train.calls.trial import Trial
from firnline.train.lineage.checkpoints import restore_checkpoint
from firnline.train.lineage.ledger import read_call
from firnline.train.lineage.run import Run, load_run
from firnline.train.predict.settings import PredictionsConfig
from firnline.train.predict.store import STORE, PredictionStore
from firnline.train.predict.windows import doubts, mismatches, pointers_for, windows_for
from firnline.train.runs.folders import source_of

_BATCH = 32

Predictor = Callable[[np.ndarray], Any]


def run(job: Job) -> Outcome:
    config, folder = PredictionsConfig.model_validate(job.plan.settings), job.folder.path
    model = load_run(job.folder.input_manifest(job.plan.inputs["model"]))
    own = job.input("model")
    windows = job.input("windows") if config.windows else own.input(own.plan().inputs["windows"])
    data = windows_for(windows.path, model.best.variant, model.best.seed)
    synthetic = data.synthetic or model.lineage.synthetic
    origin = {"model": own.relative, "checkpoint": model.best.id, "split": config.split}
    pointers = pointers_for(data, config.split)
    warnings = doubts(data, model.best.variant, pointers)
    edge = own.plan().inputs.get("windows")
    if config.windows and edge and "dataset" in own.input(edge).plan().inputs:
        trained = windows_for(own.input(edge).path, model.best.variant, model.best.seed)
        warnings += mismatches(data, trained)
    for warning in warnings:
        job.say(f"warning: {warning}")
    store = PredictionStore(folder / STORE, data, pointers)
    done = folder / "blocks"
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
                batches = (block[at : at + _BATCH] for at in range(0, len(block), _BATCH))
                store.write(block, np.concatenate([_physical(predict, data, b) for b in batches]))
                raise_if_terminated()
                (done / str(number)).touch()
                job.advance()
    job.note(f"wrote {sum(map(len, store.blocks)):,} forecast(s) to {folder / STORE}")
    outputs = {f"{STORE}/{name}": sha for name, sha in tree_checksums(folder / STORE).items()}
    details = {"checkpoint": model.best.id, "variant": data.variant, "synthetic": synthetic}
    return Outcome(outputs, details | {"warnings": warnings})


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
