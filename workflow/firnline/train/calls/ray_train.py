"""Ray Train inside a call: its workers get the trial's resources, source and own storage."""

import copy
import itertools
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

import psutil
import ray
from ray import cloudpickle
from ray.data import DataContext
from ray.train import Checkpoint
from ray.train.v2._internal.constants import CHECKPOINT_MANAGER_SNAPSHOT_FILENAME as _SNAPSHOT
from ray.train.v2._internal.execution.callback import WorkerGroupCallback
from ray.train.v2._internal.execution.context import get_train_context
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from firnline.code.watching import watch
from firnline.compute.cluster.slots import NODE_LABEL, RESERVED_CPU
from firnline.core.files import read_json
from firnline.core.processes import signals
from firnline.train.calls.call import Call, CallFailed, Context
from firnline.train.calls.function import FunctionCaller, seed_and_limit
from firnline.train.calls.reported import Placer
from firnline.train.calls.trial import Trial
from firnline.train.calls.tune_session import log_report


@contextmanager
def hosting(context: Context, call: Call) -> Iterator[None]:
    """If the trainer saves nothing itself, the last `fit` gives the call its checkpoint."""
    usual, numbers, results = DataParallelTrainer.fit, itertools.count(), []

    def fit(trainer: Any) -> Any:
        storage = call.trial.work_dir / f".train-{call.log.stem}-{next(numbers)}"
        with signals.preserved():
            results.append(usual(_adapted(trainer, context, call, storage)))
        return results[-1]

    data = DataContext.get_current()
    # Otherwise each worker's rows depend on which task finishes first.
    data.execution_options.preserve_order = True
    data.enable_progress_bars = False
    _let_modules_travel(context.code.user_folder)
    DataParallelTrainer.fit = fit
    try:
        yield
    finally:
        DataParallelTrainer.fit = usual
    if results and results[-1].checkpoint and not any(call.trial.checkpoint_dir.iterdir()):
        folder, placer = Path(results[-1].checkpoint.path), Placer(call.trial)
        # The trainer may have taken it away, or keep it in a storage of its own choice.
        if folder.parents[1].name.startswith(".train-") and folder.exists() and os.listdir(folder):
            placer.place(folder)
            placer.settle()


def _adapted(given: Any, context: Context, call: Call, storage: Path) -> Any:
    trainer, run = copy.copy(given), copy.copy(given.run_config)
    trainer.scaling_config = _scaling(given.scaling_config, context)
    # Train resumes from whatever run of the same name it finds there, be it another trial's.
    # A single call may do that on purpose, to go on after its wall time.
    private = [call.trial.checkpoint_dir]
    if not context.settings.resumes:
        private.append(call.trial.work_dir)
    if not any(Path(run.storage_path).resolve().is_relative_to(p.resolve()) for p in private):
        run.storage_path, run.storage_filesystem = str(storage), None
        vars(run).pop("storage_context", None)
    run.callbacks = [*run.callbacks, _OwnInterface()]
    trainer.run_config, trainer.data_config = run, copy.copy(given.data_config)
    trainer.data_config._enable_shard_locality = False
    trainer.train_run_context = replace(
        given.train_run_context,
        run_config=run,
        scaling_config=trainer.scaling_config,
        dataset_config=trainer.data_config,
    )
    device = "cuda" if trainer.scaling_config.use_gpu else "cpu"
    in_worker = _InWorker(given._get_train_func())
    own = replace(call, trial=replace(call.trial, device=device))
    trainer._get_train_func = lambda: lambda: in_worker.run(context, own)
    return trainer


def _scaling(asked: Any, context: Context) -> Any:
    """Workers take none of Ray's own CPUs, which are thus all left to Ray Data's tasks."""
    wanted, count = dict(asked._resources_per_worker_not_none), asked.max_workers
    cpus, gpus = wanted.pop("CPU", 1), wanted.pop("GPU", 0)
    for kind in wanted.keys() - ray.cluster_resources().keys():
        raise CallFailed(
            f"ScalingConfig asks for '{kind}', which this job's Ray does not have. "
            "Remove it from resources_per_worker"
        )
    own = context.bundles[0]
    if context.workers:
        fits = count <= context.workers and cpus <= own["CPU"] and gpus <= own.get("GPU", 0)
        if asked.use_gpu and asked.resources_per_worker is None and own.get("GPU"):
            fits, gpus = count <= context.workers, own["GPU"]
        # Equal shares, so that no trial's workers can be left with scraps of several hosts.
        shares = {RESERVED_CPU: own["CPU"], "GPU": own.get("GPU", 0) if gpus else 0}
    else:
        fits = count * cpus <= _unreserved(RESERVED_CPU) and count * gpus <= _unreserved("GPU")
        fits = fits and not context.has_peers  # What is to spare there may be gone next time.
        shares = {RESERVED_CPU: cpus, "GPU": gpus}
    if not fits:
        needed = f"workers: {count}, cpus: {max(cpus, 1):g}" + (f", gpus: {gpus:g}" if gpus else "")
        raise CallFailed(
            f"Ray Train asks for {count} worker(s) of {cpus:g} CPU(s) and {gpus:g} GPU(s), which "
            f"a trial does not have. Set `resources: {{per_trial: {{{needed}}}}}`"
        )
    if context.has_peers:
        asked = replace(asked, label_selector={NODE_LABEL: ray.get_runtime_context().get_node_id()})
    # An elastic run would train on as many as happen to be free.
    return replace(asked, num_workers=count, resources_per_worker=wanted | shares)


def _unreserved(kind: str) -> float:
    have = ray.cluster_resources()
    reserved = sum(n for name, n in have.items() if name.startswith(f"{kind}_group_0_"))
    return float(have.get(kind, 0) - reserved)


class _InWorker(FunctionCaller):
    """The training loop runs as a trainer does: in the same folder, log and frozen code."""

    def __init__(self, loop: Callable[[], Any]) -> None:
        self._loop = loop

    def function(self, context: Context, call: Call) -> Any:
        def loop(trial: Trial) -> Any:
            # Each worker draws its own dropout, and all agree on the trial and its data's order.
            seed_and_limit(
                trial.seed + get_train_context().get_world_rank(),
                context.libraries,
                context.threads,
            )
            return self._loop()

        return loop

    def run(self, context: Context, call: Call) -> Any:
        train, trial = get_train_context(), call.trial
        if trial.source and not train.checkpoint:
            train.checkpoint = Checkpoint.from_directory(_latest(trial.source.checkpoint_dir))
        if train.get_world_rank() == 0:  # Train's own result has that worker's reports too.
            # A Tune function's reports have other steps, and often the same names.
            _log_reports(train, trial, "fit/" if context.settings.tune else "")
        watch.begin(str(call.watch_file), "Ray Train")
        try:
            return self(context, call)
        finally:
            watch.end()


def _log_reports(train: Any, trial: Trial, prefix: str) -> None:
    usual = train.report

    def report(metrics: dict[str, Any], *arguments: Any, **keywords: Any) -> None:
        if isinstance(metrics, dict):
            log_report(trial, None, {f"{prefix}{name}": value for name, value in metrics.items()})
        usual(metrics, *arguments, **keywords)

    train.report = report


def _latest(source: Path) -> Path:
    """A trainer may have kept Train's whole storage as its checkpoint."""
    for snapshot in sorted(source.glob(f"*/{_SNAPSHOT}"))[-1:]:
        if latest := read_json(snapshot)["latest_checkpoint_result"]:
            return snapshot.parent / str(latest["checkpoint_dir_name"])
    return source


class _OwnInterface(WorkerGroupCallback):
    """Gloo would take the address of the host's name, which may be one that the others lack."""

    def before_init_train_context(self, workers: list[Any]) -> dict[str, list[Any]]:
        ray.get([worker.execute_async(_choose_interface) for worker in workers])
        return {}


def _choose_interface() -> None:
    own = ray.util.get_node_ip_address()
    for name, addresses in psutil.net_if_addrs().items():
        if any(each.address == own for each in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", name)


def _let_modules_travel(code: Path) -> None:
    """Send a module by value if it was loaded from its path, and other processes cannot name it."""
    for name, module in list(sys.modules.items()):
        is_users = (getattr(module, "__dict__", {}).get("__file__") or "").startswith(f"{code}/")
        if is_users and "." not in name and not PathFinder.find_spec(name):
            cloudpickle.register_pickle_by_value(module)
