"""The stage that writes a winner's forecasts."""

from collections.abc import Iterator

from firnline.code.freezing.freezer import Frozen, NamedCode
from firnline.core.config.document import Problem
from firnline.core.records.layout import RUNS
from firnline.core.records.models import Plan
from firnline.core.records.sources import SourceFile
from firnline.planning.stages.stage import Draft, Planning, Stage
from firnline.planning.stages.variants import VariantStage, adapted_settings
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
        variants = []
        if (windows := planning.input_settings("windows")) and isinstance(windows[0], VariantStage):
            variants = windows[0].variants(windows[1])
        # Among several leads, the job picks the winner's.
        has_one_lead = len({str(variant.get("lead")) for variant in variants}) == 1
        adapted = adapted_settings(planning, "model", variants if has_one_lead else [])
        return [Draft(settings, stored=adapted, hashed=adapted)]


def _misfits(settings: PredictionsConfig, planning: Planning) -> Iterator[Problem]:
    if not (model := planning.input_plan("model")):
        return
    if not settings.predictor and model.settings.get("trainer") != "forecast":
        advice = "Name a function that loads the winner, as in `predictor: predict.py:load`."
        yield ("predictor",), f"missing. Only `forecast` brings its own. {advice}"
    windows = planning.input_plan("windows", None if settings.windows else model)
    if (windows and "dataset" not in windows.inputs) or not (windows or settings.windows):
        yield ("windows",), "predictions need windows over a dataset. Name such an entry here."


STAGE = Predict()
