"""An entry of `predictions:`."""

from typing import Annotated, Literal

from pydantic import BeforeValidator

from firnline.core.config.resources import Resources
from firnline.core.config.values import Count, Many, Reference, Settings, Text, UserPath, lowered
from firnline.core.config.variables import Variables

ScoreName = Literal["rmse", "mae", "bias", "acc", "crps", "nse", "kge"]


class PredictionsConfig(Settings):
    """A winner's forecasts, as a Zarr store."""

    model: Text
    """A sweep, or NAME/KEY. Without `ensemble`, each run of a grid gets a store."""
    windows: Text | None = None
    """By default the model's own."""
    split: Annotated[Literal["test", "val", "all", "latest"], BeforeValidator(lowered)] = "test"
    """`latest` is each member's last window, whose targets lie past the end of the data."""
    ensemble: Count | None = None
    """Forecast with so many of a population's best trials, or of the best setting's seeds."""
    scores: Many[Annotated[ScoreName, BeforeValidator(lowered)]] = []
    """What to write to scores.csv, for the model, persistence and climatology."""
    predictor: Reference | None = None
    """load(trial), which returns a function from pointers to forecasts. `forecast` has its own."""
    code: Many[UserPath] = []
    """More files to freeze, beyond what the predictor imports."""
    inputs: Many[UserPath] = []
    """The predictor's own data: fingerprinted, not copied."""
    pythonpath: Many[UserPath] = []
    """Folders to freeze, and to import from the frozen copy."""
    environment: Variables = None
    """Variables whose values at launch reach the job, are stored, and are part of the key."""
    resources: Resources = Resources()


class StoredPredictions(PredictionsConfig):
    """The settings as a plan stores them."""

    adapted: bool = False
    """Whether the model may bring other statistics or another order of channels."""
