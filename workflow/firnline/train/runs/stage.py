"""The stage that makes the runs of a sweep."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from firnline.code.freezing.freezer import Frozen, NamedCode
from firnline.core.config.document import Document, Location, Problem
from firnline.core.config.params import by_any_name
from firnline.core.errors import FirnlineError
from firnline.core.records.folds import FOLD
from firnline.core.records.layout import RUNS, KeyFolder
from firnline.core.records.models import Edge, Plan, Pools, Request
from firnline.core.records.sources import SourceFile
from firnline.planning.stages.stage import Ancestor, Contest, Draft, Heir, Link, Planning, Stage
from firnline.planning.stages.variants import VariantStage, adapted_settings
from firnline.train.choice.axes import rivalry_of
from firnline.train.choice.best import choose
from firnline.train.choice.checks import check_axes
from firnline.train.choice.contests import contests
from firnline.train.choice.earlier_search import changes_of_space, offer
from firnline.train.lineage.origin import PARAMS_FROM
from firnline.train.runs import refit
from firnline.train.runs.batch_script import with_script_defaults
from firnline.train.runs.changes import CHANGES
from firnline.train.runs.checks import check_sweep, check_tasks
from firnline.train.runs.command_line import check_commands
from firnline.train.runs.request import run_request
from firnline.train.runs.variants import RunVariants, of_case, of_parents_fold
from firnline.train.search import points
from firnline.train.search.schedulers import SweepEntry, scheduler_of
from firnline.train.settings.grid import unknown_params
from firnline.train.settings.runs import RunSettings
from firnline.train.settings.sweeps import (
    BUILT_IN,
    NOT_IN_KEY,
    START,
    SweepConfig,
    names_earlier_search,
)
from firnline.train.settings.variants import variant_axes
from firnline.train.sharing.comparison import recipe_of


class Training(Stage[SweepConfig]):
    name = "train"
    section = RUNS
    model = SweepEntry
    changes = CHANGES
    inputs = {"windows": "windows", "init_from": RUNS, PARAMS_FROM: RUNS}
    inherits_from = PARAMS_FROM
    not_in_key = beside_pin = NOT_IN_KEY
    has_several_keys = True
    paths = ("inputs", "code", "pythonpath")
    references = ("trainer", "tune", "env", "evaluate.function", "rllib.env", "rllib.encoder")

    def settings_of(self, plan: Plan) -> RunSettings:
        return RunSettings.of(plan)

    def settings_to_compare(self, old: Plan, new: Plan) -> list[dict[str, Any]]:
        """The variants follow from the windows, unless each run has just one."""
        own = [plan.settings.get("variants", []) for plan in (old, new)]
        is_single = all(len(variants) == 1 for variants in own)
        return [
            plan.settings
            | {"variants": None}
            | ({f"variant.{k}": v for k, v in variants[0].items()} if is_single else {})
            for plan, variants in zip((old, new), own, strict=True)
        ]

    def points(
        self, written: dict[str, Any], location: Location, document: Document
    ) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
        return points.expand(written, location, document)

    def links(self, written: Mapping[str, Any]) -> dict[str, Link]:
        links = super().links(written)
        if parent := links.get("init_from"):
            links["init_from"] = replace(parent, paired_by=FOLD)
        if search := links.get(PARAMS_FROM):
            links[PARAMS_FROM] = replace(search, chooses=True)
        start, params = written.get(START), written.get("params")
        for item in start if isinstance(start, list) else [start]:
            if names_earlier_search(item, params):
                name = str(getattr(item["from"], "text", item["from"]))
                links[START] = replace(Link.of(START, RUNS, name), chooses=True)
        return links

    def heirs(
        self, settings: SweepConfig, pools: list[list[Ancestor]], planning: Planning
    ) -> list[Heir[SweepConfig]]:
        heirs = refit.heirs(settings, pools)
        problems = [each for heir in heirs for each in _problems(heir.settings)]
        if not settings.cases:  # Only some cases may have a param, and this is a single one.
            plans = [run.plan for pool in pools for run in pool]
            given = [settings.params, *(plan.settings.get("params", {}) for plan in plans)]
            names = {name for params in given for name in by_any_name(params)}
            problems += unknown_params(dict(settings), sorted(names))
        if problems:
            planning.complain(problems)
            return []
        return [refit.carrying_variants(heir, pools) for heir in heirs]

    def problems(self, settings: SweepConfig) -> Iterator[Problem]:
        if not settings.params_from:  # Otherwise they show once it has inherited the rest.
            yield from _problems(settings)

    def resolved(self, settings: SweepConfig) -> SweepConfig:
        return scheduler_of(settings).resolved(settings.resolved())

    def code(self, settings: SweepConfig) -> NamedCode:
        return NamedCode(
            references=tuple(settings.references().items()),
            commands=tuple((key, tuple(words)) for key, words in settings.commands().items()),
            code=tuple(settings.code),
            pythonpath=tuple(settings.pythonpath),
            setup=tuple(settings.setup),
            inputs=tuple(settings.inputs),
        )

    def sources(self, settings: SweepConfig, planning: Planning) -> list[SourceFile]:
        return planning.list_inputs(settings.inputs)

    def with_defaults(self, settings: SweepConfig, code: Frozen, planning: Planning) -> SweepConfig:
        return with_script_defaults(settings, code, planning)

    def request(self, settings: SweepConfig) -> Request:
        return run_request(settings).model_copy(update={"rivalry": rivalry_of(dict(settings))})

    def changed_request(self, plan: Plan, request: Request, given: Mapping[str, Any]) -> Request:
        sweep = RunSettings.of(plan)
        if given.get("generations", 1) > 1 and not scheduler_of(sweep).is_population:
            raise FirnlineError(f"{plan.key} has no scheduler, so it has only one generation.")
        run = {
            "generations": given.get("generations", request.generations),
            "keep": given.get("keep", request.keep),
            "local_copy": given.get("local_copy", request.local_copy),
            "rivalry": request.rivalry.model_copy(
                update=rivalry_of(given).model_dump(exclude_none=True)
            ),
        }
        if "resources" in given:
            request = run_request(sweep.model_copy(update={"resources": given["resources"]}))
        return request.model_copy(update=run)

    def drafts(
        self, settings: SweepConfig, code: Frozen, sources: list[SourceFile], planning: Planning
    ) -> list[Draft[SweepConfig]]:
        variants, is_prepared = [], False
        if windows := planning.input_settings("windows"):
            stage, its_settings = windows
            assert isinstance(stage, VariantStage)
            variants, is_prepared = stage.variants(its_settings), not stage.has_windows
        possible = refit.with_open_params(settings, planning)
        if variants or not settings.windows:
            trainer = settings.trainer or ""
            defaults = planning.library.trainer_defaults(trainer) if trainer in BUILT_IN else None
            planning.complain(check_sweep(possible, variants, is_prepared, defaults))
        axes = set(variant_axes(variants))
        folds = set() if is_prepared else axes & {FOLD}  # A search would choose the easiest.
        carried: set[str] = set()
        if settings.variant != "each":
            carried = (axes - folds) & refit.searched_axes(planning)
        is_search = settings.variant != "each" and scheduler_of(settings).is_search
        runs = of_case(variants, folds if is_search else axes - carried, settings, planning)
        check_tasks(settings, runs[0].variants, planning)
        adapted = adapted_settings(planning, "init_from", variants)
        planning.complain(check_axes(settings, runs[0].variants))
        check_commands(possible, variants, code, planning)

        def draft(run: RunVariants) -> Draft[SweepConfig]:
            own = _with_commands(settings, code.commands)
            if not run.variants:
                return Draft(own)
            stored: dict[str, Any] = {"variants": run.variants}
            if open_axes := carried - run.label.keys():  # A case may have named its variant.
                stored["carried"] = sorted(open_axes)
            # The windows' key stands for all that the label leaves out.
            return Draft(own, run.label, stored | adapted, {"variants": run.label} | adapted)

        return [draft(run) for run in of_parents_fold(runs, settings, planning)]

    def contests(self, results: list[tuple[Plan, Request]]) -> list[Contest]:
        return contests(results)

    def choose(self, pools: Pools, results: Path) -> list[Edge]:
        return choose(pools, results)

    def advice(
        self, new: list[Plan], plans: Mapping[str, Plan], earlier: list[tuple[Plan, KeyFolder]]
    ) -> list[str]:
        changes = (line for plan in new for line in changes_of_space(plan, plans))
        return [*dict.fromkeys(changes), *offer(new, earlier)]

    def recipe(self, plan: Plan) -> str:
        return recipe_of(plan)


def _problems(sweep: SweepConfig) -> Iterator[Problem]:
    yield from sweep.problems()
    yield from scheduler_of(sweep).problems(sweep)


def _with_commands(sweep: SweepConfig, commands: dict[str, list[str]]) -> SweepConfig:
    update: dict[str, Any] = dict(commands)
    if sweep.evaluate and "evaluate" in commands:
        update["evaluate"] = sweep.evaluate.model_copy(update={"command": commands["evaluate"]})
    return sweep.model_copy(update=update)


STAGE = Training()
