"""An entry of `windows:` over a dataset."""

import itertools
import math
import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    TypeAdapter,
    WithJsonSchema,
    model_validator,
)

from firnline.core.config.resources import Resources
from firnline.core.config.values import (
    Count,
    Many,
    Natural,
    Number,
    Reference,
    Settings,
    Text,
    lowered,
)
from firnline.core.errors import suggest
from firnline.core.records.folds import FOLD
from firnline.data.selection import Members, Names, Periods, distinct, is_nested

SPLITS = ("train", "val", "test")
TRANSFORMS = ("none", "standardize", "anomaly", "log1p", "anomaly+standardize", "log1p+standardize")

CLOCK_FORCINGS = ("season", "time_of_day")
LEAK = (
    "with `lead: 0` the target step is also the last input, so the model would be shown {}. "
    "List `inputs` without the `targets`, or raise `lead`."
)

_USUAL_SPLIT = {"train": 0.7, "val": 0.15, "test": 0.15}
_REFERENCE = TypeAdapter(Reference)


def is_reference(transform: Any) -> bool:
    return isinstance(transform, str) and ":" in transform


def _built_in(value: Any) -> str:
    name = re.sub(r"\s", "", str(value)).lower().replace("standardise", "standardize")
    if name not in TRANSFORMS:
        raise ValueError(
            f"'{value}' is not a built-in transform. {suggest(name, TRANSFORMS)} Your own function "
            "is named as in `transform: prep.py:my_transform`, and gets all channels."
        )
    return name


def _transform(value: Any) -> str | dict[str, str]:
    if isinstance(value, dict):
        named = {str(channel): _built_in(name) for channel, name in value.items()}
        return dict(sorted(named.items())) or "standardize"
    return _REFERENCE.validate_python(value) if is_reference(value) else _built_in(value)


def _choices(value: Any) -> Any:
    """A list of names is one choice of channels; a list of such lists is several."""
    return value if is_nested(value) else [value]


_NAME = {"type": ["string", "number"]}
_NAMES = {"type": "array", "items": _NAME}
Transform = Annotated[
    Any,
    PlainValidator(_transform),
    WithJsonSchema(
        {
            "anyOf": [
                {"enum": list(TRANSFORMS)},
                {"type": "string", "pattern": r"\.py:\w+$"},
                {"type": "object", "additionalProperties": {"enum": list(TRANSFORMS)}},
            ]
        }
    ),
]
Channels = Annotated[
    list[Annotated[Names, Field(min_length=1)]],
    BeforeValidator(_choices),
    AfterValidator(distinct),
    WithJsonSchema({"anyOf": [_NAME, _NAMES, {"type": "array", "items": _NAMES}]}),
]
Counts = Annotated[Many[Count], Field(min_length=1), AfterValidator(distinct)]
Month = Annotated[Count, Field(le=12)]


def _ordered(values: list[int]) -> list[int]:
    return sorted(set(values))


class Share(Settings):
    """The steps of one split."""

    fraction: Number | None = Field(None, gt=0, lt=1)
    period: Periods | None = None
    """The first and last date, both included; or a list of such periods."""
    members: Members | None = None
    stations: Members | None = None
    """Their ids. This needs `per_station`."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.fraction is None) == (not (self.period or self.members or self.stations)):
            raise ValueError("give a fraction, or else any of a period, members and stations.")
        return self


def _spelled_out(value: Any, listed: str | None, has_folds: bool) -> Any:
    """The long form of `0.7`, `[1920, 1990]` or `[r1, r2]`. `listed` says what a list names."""
    if isinstance(value, dict | Share | None):
        return value
    if isinstance(value, float) or (isinstance(value, int) and not listed and value <= 100):
        return {"fraction": value}
    if is_nested(value):
        return {"period": value}
    items = list(value) if isinstance(value, list | tuple) else [value]
    dated = all(re.fullmatch(r"\d{4}(-.*)?", getattr(v, "text", str(v))) for v in items)
    # Folds by member or station may well have a test period.
    is_period = dated and len(items) <= 2 and (has_folds or not listed)
    return {"period" if is_period else listed or "members": items}


class _OrShort:
    def __get_pydantic_json_schema__(self, core: Any, handler: Any) -> dict[str, Any]:
        return {"anyOf": [_NAME, {"type": "array"}, handler(core)]}


class SplitConfig(Settings):
    """Each split is a fraction, periods such as [1920, 1990], or a list of members or stations."""

    train: Annotated[Share, _OrShort()] | None = None
    val: Annotated[Share, _OrShort()] | None = None
    test: Annotated[Share, _OrShort()]
    folds: Annotated[Count, Field(ge=2, le=1000)] | None = None
    """In place of `train` and `val`: each of this many parts is in turn the validation split."""
    by: Annotated[Literal["time", "year", "member", "station"], BeforeValidator(lowered)] = "time"
    """What fractions and folds divide."""

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        by = lowered(given.get("by"))
        listed = f"{by}s" if by in ("member", "station") else None
        has_folds = given.get("folds") is not None
        if has_folds and given.get("test") is None:
            given = given | {"test": _USUAL_SPLIT["test"]}
        full = given | {k: _spelled_out(given[k], listed, has_folds) for k in SPLITS if k in given}
        if listed and isinstance(full.get("train"), dict) and "fraction" not in full["train"]:
            del full["by"]  # It has said what the lists hold, and means nothing more.
        return full

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.folds:
            if self.train or self.val:
                raise ValueError("folds divide all that is not `test`. Remove `train` and `val`.")
            return self
        if not (self.train and self.val):
            missing = "val" if self.train else "train"
            raise ValueError(f"`{missing}` is missing. Give `train` and `val`, or else `folds`.")
        if self.by == "year":
            raise ValueError("`by: year` needs `folds`. Without, write periods, as [1980, 1989].")
        fractions = [share.fraction for share in self.shares if share.fraction is not None]
        if len(fractions) in (1, 2):
            raise ValueError("give fractions for all three splits, or for none.")
        if fractions and not math.isclose(sum(fractions), 1, abs_tol=1e-6):
            raise ValueError(f"the fractions add up to {sum(fractions):g}. Make them add up to 1.")
        return self

    @property
    def shares(self) -> list[Share]:
        """With folds, only the test's."""
        return [share for share in (self.train, self.val, self.test) if share]

    @property
    def divides_stations(self) -> bool:
        return self.by == "station" or any(share.stations for share in self.shares)


class WindowsConfig(Settings):
    """Windows over a dataset. A setting that lists several values makes a variant for each."""

    dataset: Text
    """The name of an entry of `datasets:`."""
    length: Counts
    """How many consecutive steps are the input."""
    lead: Annotated[Many[Natural], Field(min_length=1), AfterValidator(distinct)] = Field([1])
    """How many steps after the last input the first target lies."""
    horizon: Counts | None = None
    """How many consecutive steps are targets. Left out there is one, and no axis for it."""
    stride: Counts = Field([1])
    """Train on every n-th window. Validation and test use all of theirs."""
    transform: Annotated[Many[Transform], AfterValidator(distinct)] = Field(
        ["standardize"], min_length=1
    )
    """A built-in transform, a mapping of channels to them, or your own prep.py:function."""
    inputs: Channels | None = None
    """The input channels. By default all, then the static fields."""
    targets: Channels | None = None
    """The channels to predict. By default all."""
    split: SplitConfig = SplitConfig.model_validate(_USUAL_SPLIT)
    """Which steps are for training, validation and test."""
    per_station: bool = False
    """Make each station's window an example of its own, with that station's static fields."""
    forcings: Names = Field([])
    """What is known for the target steps too: season, time_of_day, or a dataset of one series."""
    months: Annotated[Many[Month], Field(min_length=1), AfterValidator(_ordered)] | None = None
    """Keep only the windows whose first target is in these months, from 1 to 12."""
    target_dataset: Text | None = None
    """Another entry of `datasets:` to take the targets from. It is matched by date."""
    statistics_from: Text | None = None
    """Another entry of `windows:`, whose statistics and climatology are used."""
    own_statistics: bool = False
    """Keep this entry's statistics and climatology under a model that was trained with others."""
    resources: Resources = Resources()

    @property
    def steps_ahead(self) -> int:
        """From a window's last input to its last target, at most."""
        return max(self.lead) + max(self.horizon or [1]) - 1

    def leaks(self, channels: list[str] | None = None) -> list[str]:
        """The targets that `lead: 0` would show to the model. `channels` are the dataset's."""
        if 0 not in self.lead or self.target_dataset not in (None, self.dataset):
            return []
        targets = [name for choice in self.targets or [channels or []] for name in choice]
        inputs = [name for choice in self.inputs or [targets] for name in choice]
        return [name for name in dict.fromkeys(targets) if name in inputs]

    def variants(self) -> list[dict[str, Any]]:
        """The settings of each variant: the product of the settings that list several values."""
        names = ("length", "lead", "horizon", "stride", "transform", "inputs", "targets")
        given = {name: getattr(self, name) for name in names if getattr(self, name)}
        if self.split.folds:
            given[FOLD] = range(self.split.folds)
        return [dict(zip(given, row, strict=True)) for row in itertools.product(*given.values())]

    def references(self) -> list[str]:
        """The user's functions that this entry calls, each as `file.py:name`."""
        return [transform for transform in self.transform if is_reference(transform)]
