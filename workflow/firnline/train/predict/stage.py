"""The stage that writes a winner's forecasts."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

from firnline.code.freezing.freezer import Frozen, NamedCode
from firnline.core.checksums import digest
from firnline.core.config.document import Problem
from firnline.core.records.layout import RUNS
from firnline.core.records.models import Plan
from firnline.core.records.sources import SourceFile
from firnline.planning.stages.stage import Draft, Link, Planning, Stage
from firnline.planning.stages.variants import VariantStage, adapted_settings
from firnline.train.predict.members import shortage
from firnline.train.predict.settings import PredictionsConfig, StoredPredictions


class Predict(Stage[PredictionsConfig]):
    name = "predict"
    section = "predictions"
    model = PredictionsConfig
    inputs = {"model": RUNS, "windows": "windows"}
    for_each = "model"
    has_several_keys = True
    paths = ("inputs", "code", "pythonpath")
    references = ("predictor",)
    whole_folders = 1

    def settings_of(self, plan: Plan) -> StoredPredictions:
        return StoredPredictions.model_validate(plan.settings)

    def links(self, written: Mapping[str, Any]) -> dict[str, Link]:
        links = super().links(written)
        if "model" in links and written.get("ensemble") is not None:
            links["model"] = replace(links["model"], chooses=True)
        return links

    def problems(self, settings: PredictionsConfig) -> Iterator[Problem]:
        if settings.scores and settings.split == "latest":
            yield ("scores",), "`latest` has no truth to score against. Use `split: test`."

    def resolved(self, settings: PredictionsConfig) -> PredictionsConfig:
        return settings.model_copy(update={"scores": list(dict.fromkeys(settings.scores))})

    def trials_needed(self, settings: PredictionsConfig) -> int:
        return settings.ensemble or 0

    def recipe(self, plan: Plan) -> str:
        """Results that differ only in their scores have the same forecasts."""
        settings = {name: value for name, value in plan.settings.items() if name != "scores"}
        inputs = {name: [edge.folder, edge.generations] for name, edge in plan.inputs.items()}
        return digest([plan.version, settings, inputs, plan.code.fingerprints, plan.code.roots])

    def code(self, settings: PredictionsConfig) -> NamedCode:
        return NamedCode(
            references=((("predictor",), settings.predictor),) if settings.predictor else (),
            code=tuple(settings.code),
            pythonpath=tuple(settings.pythonpath),
            inputs=tuple(settings.inputs),
        )

    def sources(self, settings: PredictionsConfig, planning: Planning) -> list[SourceFile]:
        return planning.list_inputs(settings.inputs)

    def drafts(
        self,
        settings: PredictionsConfig,
        code: Frozen,
        sources: list[SourceFile],
        planning: Planning,
    ) -> list[Draft[PredictionsConfig]]:
        planning.complain(_misfits(settings, planning))
        if settings.ensemble and (fault := shortage(settings.ensemble, planning)):
            planning.complain([(("ensemble",), fault)])
        folds = {plan.label.get("fold") for plan in planning.input_plans("model")}
        if len(folds) > 1 and settings.split == "val" and not settings.windows:
            fault = "each fold was trained on the others' validation steps. Use `split: test`."
            planning.complain([(("split",), fault)])
        variants = []
        if (windows := planning.input_settings("windows")) and isinstance(windows[0], VariantStage):
            variants = windows[0].variants(windows[1])
        # Among several leads, the job picks the winner's.
        has_one_lead = len({str(variant.get("lead")) for variant in variants}) == 1
        adapted = adapted_settings(planning, "model", variants if has_one_lead else [])
        return [Draft(settings, stored=adapted, hashed=adapted)]


def _misfits(settings: PredictionsConfig, planning: Planning) -> Iterator[Problem]:
    problems = (_misfits_of(model, settings, planning) for model in planning.input_plans("model"))
    return iter(dict.fromkeys(chain.from_iterable(problems)))


def _misfits_of(model: Plan, settings: PredictionsConfig, planning: Planning) -> Iterator[Problem]:
    if not settings.predictor and model.settings.get("trainer") != "forecast":
        advice = "Name a function that loads the winner, as in `predictor: predict.py:load`."
        yield ("predictor",), f"missing. Only `forecast` brings its own. {advice}"
    windows = planning.input_plan("windows", None if settings.windows else model)
    if (windows and "dataset" not in windows.inputs) or not (windows or settings.windows):
        yield ("windows",), "predictions need windows over a dataset. Name such an entry here."


STAGE = Predict()
