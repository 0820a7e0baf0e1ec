"""From the entries of a config to tasks. Nothing is written here."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from firnline import ingest, training, windows
from firnline.config.campaign import Config, Entry, Pin, locate_setting
from firnline.config.datasets import DatasetConfig
from firnline.config.document import Location
from firnline.config.prepared import PreparedConfig
from firnline.config.sweeps import BUILT_IN, NOT_IN_KEY, SweepConfig
from firnline.config.values import Settings
from firnline.config.windows import WindowsConfig
from firnline.errors import FirnlineError
from firnline.freezing.freezer import Freezer, Frozen, Wanted
from firnline.ingest.listing import count_blocks, list_sources
from firnline.planning import stored
from firnline.planning.keys import Keys, identity_of
from firnline.planning.requests import data_request, run_request
from firnline.planning.settings import dump_settings
from firnline.planning.sweep_checks import check_sweep, unlike_tasks, unused_by_command
from firnline.planning.task import Task
from firnline.records.inputs import list_inputs
from firnline.records.models import Plan, Request, Stage, now
from firnline.records.sources import SourceFile, portable
from firnline.training.space import variant_axes


class Planner:
    """Faults are noted in the config's document, so that all are reported at once."""

    def __init__(self, config: Config, campaign: Path, results: Path) -> None:
        self.keys = Keys(campaign, results)
        self.tasks: dict[tuple[Stage, str], list[Task]] = {}
        self._config = config
        self._campaign = campaign
        self._results = results
        self._freezer = Freezer(campaign, results)
        self._inputs = cache(lambda entries: list_inputs(entries, campaign, results))
        self._defaults = cache(self._freezer.library.trainer_defaults)
        self._generations: dict[str, int | None] = {}
        self._variants: dict[str, list[dict[str, Any]]] = {}

    def add(self, entry: Entry) -> None:
        settings = entry.settings
        if isinstance(settings, Pin):
            tasks = self._noting(entry, "pin", stored.pinned, entry, settings, self._results)
        elif isinstance(settings, DatasetConfig):
            tasks = self._dataset(entry, settings)
        elif isinstance(settings, SweepConfig):
            tasks = self._runs(entry, settings.resolved())
        else:
            tasks = self._windows(entry, settings)
        tasks = tasks if tasks and not entry.faulty else []
        self.tasks.setdefault((entry.stage, entry.name), []).extend(tasks)
        for task in tasks:
            asked = self._generations.setdefault(task.folder.relative, task.request.generations)
            if asked != task.request.generations:
                fault = f"another entry asks this run for {asked} generations. Make them agree."
                self._note(entry, [(("generations",), fault)])

    def _dataset(self, entry: Entry, dataset: DatasetConfig) -> list[Task]:
        listing = self._noting(entry, "files", list_sources, dataset, self._campaign, self._results)
        request = self._noting(entry, "resources", data_request, dataset.resources)
        if listing is None or request is None:
            return []
        frozen = self._freezer.freeze(Wanted("ingest"))
        blocks = count_blocks(dataset, listing)
        return [self._task(entry, dataset, frozen, request, listing, None, blocks=blocks)]

    def _windows(self, entry: Entry, config: WindowsConfig | PreparedConfig) -> list[Task]:
        prepared = isinstance(config, PreparedConfig)
        key = "prepare" if prepared else "transform"
        inputs = self._portable(config.inputs) if isinstance(config, PreparedConfig) else ()
        frozen = self._freezer.freeze(
            Wanted(
                "windows",
                references=tuple(((key,), name) for name in config.references()),
                code=tuple(config.code) if isinstance(config, PreparedConfig) else (),
                inputs=inputs,
            )
        )
        self._note(entry, frozen.problems)
        listing = self._noting(entry, "inputs", self._inputs, inputs)
        request = self._noting(entry, "resources", data_request, config.resources)
        self._variants[entry.name] = config.variants()
        upstream = (
            None if isinstance(config, PreparedConfig) else self._one("datasets", config.dataset)
        )
        if listing is None or request is None or not (prepared or upstream):
            return []
        return [self._task(entry, config, frozen, request, listing, upstream)]

    def _runs(self, entry: Entry, sweep: SweepConfig) -> list[Task]:
        built_in = sweep.trainer if sweep.trainer in BUILT_IN else None
        inputs = self._portable(sweep.inputs)
        frozen = self._freezer.freeze(
            Wanted(
                "train",
                built_in=built_in,
                references=tuple(sweep.references().items()),
                commands=tuple((key, tuple(words)) for key, words in sweep.commands().items()),
                code=tuple(sweep.code),
                pythonpath=tuple(sweep.pythonpath),
                setup=tuple(sweep.setup),
                inputs=inputs,
            )
        )
        self._note(entry, frozen.problems)
        listing = self._noting(entry, "inputs", self._inputs, inputs)
        request = self._noting(entry, "resources", run_request, sweep)
        upstream = self._one("windows", sweep.windows) if sweep.windows else None
        if upstream and sweep.windows and sweep.windows not in self._variants:
            self._variants[sweep.windows] = stored.variants_of(upstream.plan)
        variants = self._variants.get(sweep.windows or "", [])
        if variants or not sweep.windows:
            prepared = bool(upstream and "prepare" in upstream.plan.settings)
            defaults = self._defaults(built_in) if built_in else None
            self._note(entry, check_sweep(sweep, variants, prepared, defaults))
        doubts = list(unlike_tasks(sweep, variants))
        if sweep.command and not frozen.reads_trial_file:
            doubts += unused_by_command(sweep)
        for inner, message in doubts:
            self._config.document.warn((entry.stage, entry.name, *inner), message)
        unfed = sweep.windows and not upstream
        if listing is None or request is None or frozen.problems or unfed:
            return []
        sweep = _with_commands(sweep, frozen.commands)
        if sweep.variant != "each":
            return [self._task(entry, sweep, frozen, request, listing, upstream, variants=variants)]
        axes = variant_axes(variants)
        return [
            self._task(
                entry, sweep, frozen, request, listing, upstream, [each], {a: each[a] for a in axes}
            )
            for each in variants
        ]

    def _task(
        self,
        entry: Entry,
        settings: Settings,
        frozen: Frozen,
        request: Request,
        listing: list[SourceFile],
        upstream: Task | None,
        variants: list[dict[str, Any]] | None = None,
        label: dict[str, Any] | None = None,
        blocks: int = 1,
    ) -> Task:
        version = {"datasets": ingest, "windows": windows, "sweeps": training}[entry.stage].VERSION
        left_out = {"datasets": ("resources", "jobs"), "sweeps": NOT_IN_KEY}.get(
            entry.stage, ("resources",)
        )
        resolved, chosen = dump_settings(settings, left_out, self._campaign)
        if variants:
            resolved["variants"] = variants
            chosen["variants"] = label or {}  # The upstream key stands for the rest.
        above = upstream.folder.relative if upstream else None
        identity = identity_of(entry.stage, version, chosen, frozen.planned, above, listing)
        folder = self.keys.folder(entry.stage, entry.name, identity, listing)
        label = entry.point | (label or {})
        if folder.plan_file.exists():
            plan = folder.plan().model_copy(update={"label": label})  # A grid may have grown.
            if not (self._results / "frozen" / plan.code.frozen).exists():
                plan = plan.model_copy(update={"code": frozen.planned})  # The key says it is alike.
        else:
            plan = Plan(
                stage=entry.stage,
                name=entry.name,
                key=folder.path.name,
                identity=identity,
                version=version,
                settings=resolved,
                label=label,
                upstream=above,
                code=frozen.planned,
                blocks=blocks,
                created=now(),
            )
        return Task(folder, plan, request, frozen.snapshot, listing)

    def _one(self, stage: Stage, name: str) -> Task | None:
        return next(iter(self.tasks.get((stage, name), [])), None)

    def _portable(self, paths: list[str]) -> tuple[str, ...]:
        return tuple(portable(path, self._campaign) for path in paths)

    def _note(self, entry: Entry, problems: Iterable[tuple[Location, str]]) -> None:
        for inner, message in problems:
            location = locate_setting(entry.stage, entry.name, entry.point, inner)
            self._config.document.complain(location, message)

    def _noting(self, entry: Entry, key: str, step: Any, *arguments: Any) -> Any:
        """What `step` returns, or None after noting its error against the setting `key`."""
        try:
            return step(*arguments)
        except (FirnlineError, OSError) as error:
            self._note(entry, [((key,), str(error))])
            return None


def _with_commands(sweep: SweepConfig, commands: dict[str, list[str]]) -> SweepConfig:
    update: dict[str, Any] = dict(commands)
    if sweep.evaluate and "evaluate" in commands:
        update["evaluate"] = sweep.evaluate.model_copy(update={"command": commands["evaluate"]})
    return sweep.model_copy(update=update)
