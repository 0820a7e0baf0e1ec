"""What a stage declares. Each `firnline/<room>/<package>/stage.py` holds one, as `STAGE`."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

from firnline.code.freezing.freezer import Frozen, NamedCode
from firnline.code.freezing.library import Library, workflow_folder
from firnline.core.checks.check import Check
from firnline.core.config.document import Document, Location, Problem
from firnline.core.config.resources import Resources
from firnline.core.config.values import Settings
from firnline.core.files import read_json
from firnline.core.records.layout import KeyFolder, committed
from firnline.core.records.models import Edge, Plan, PlannedCode, Pools, Request
from firnline.core.records.sources import SourceFile
from firnline.planning.stages.request import data_request

S = TypeVar("S", bound=Settings)


@dataclass(frozen=True)
class Link:
    """An input, as the config names it."""

    setting: str
    section: str
    entry: str
    key: str = ""
    """The start of a key, which need not be the config's any more."""
    chooses: bool = False
    """Whether all results of that entry are inputs, of which the job takes the best."""
    paired_by: str = ""
    """A label. Results that differ in nothing else are inputs in turn, for `drafts` to pair."""

    @classmethod
    def of(cls, setting: str, section: str, text: str) -> "Link":
        """From NAME or NAME/KEY."""
        entry, _, key = text.partition("/")
        return cls(setting, section, entry, key.lower())


def names_in(written: Any) -> list[str]:
    """The text in a setting that lists names or gives one, before it is validated."""
    items = (
        getattr(item, "text", item)
        for item in (written if isinstance(written, list) else [written])
    )
    return [item for item in items if isinstance(item, str)]


@dataclass(frozen=True)
class Draft(Generic[S]):
    """One result that an entry asks for, before it has a key."""

    settings: S
    label: dict[str, Any] = field(default_factory=dict)
    """What sets it apart from the entry's other results, beside its point in a grid."""
    stored: dict[str, Any] = field(default_factory=dict)
    """More settings for its plan, which follow from its inputs."""
    hashed: dict[str, Any] = field(default_factory=dict)
    """What stands for those in its key."""
    blocks: int = 1


@dataclass(frozen=True)
class Contest:
    """Those results of an entry whose scores compare."""

    pools: list[list[int]]
    """Their places among the entry's results. Those of one pool are averaged."""
    label: dict[str, Any]
    """What sets them apart from the entry's other results."""


@dataclass(frozen=True)
class Ancestor:
    """A result whose settings another entry inherits."""

    plan: Plan
    request: Request
    resources: Resources | None
    """None unless the config has them."""


@dataclass(frozen=True)
class Heir(Generic[S]):
    """An entry, with what it has inherited."""

    settings: S
    links: dict[str, Link]
    """Those that it did not name itself."""
    label: dict[str, Any]


@dataclass(frozen=True)
class Change(Generic[S]):
    """A change to Firnline after which some entries of a stage give another result."""

    version: int
    """Higher than any that this stage had in the last release."""
    what: str
    """What is so since then. A launch gives this as the reason for a new key."""
    applies: Callable[[S, PlannedCode], bool] = lambda settings, code: True
    """Whether an entry's successful result may differ."""


class Planning(Protocol):
    """What the planner offers a stage while it plans one entry."""

    campaign: Path
    results: Path
    library: Library

    def list_inputs(self, paths: Iterable[str]) -> list[SourceFile]:
        """The files behind an `inputs:` setting."""

    def input_settings(self, name: str) -> "tuple[Stage[Any], Any] | None":
        """The stage and settings of an input, even if a fault keeps it from being planned."""

    def input_plan(self, name: str, of: Plan | None = None) -> Plan | None:
        """That of an input of this entry, or else of the result that `of` plans."""

    def input_plans(self, name: str) -> list[Plan]:
        """Those of all the results among which the job chooses."""

    def input_pools(self, name: str) -> Pools:
        """The edges to those results, with those together that are averaged."""

    def complain(self, problems: Iterable[Problem]) -> None: ...

    def warn(self, doubts: Iterable[Problem]) -> None: ...

    def refuse(self, check: Check, setting: Location, finding: str) -> None:
        """Complain, unless the entry accepts the check."""


class Stage(Generic[S]):
    """Planning imports every declaration, so each must import neither torch, Ray nor xarray."""

    name: str
    """Of its rule and its script."""
    section: str
    """Where its entries are in the config, and its results under results/."""
    marker: str | None = None
    """The setting that chooses this stage over the section's usual one."""
    model: type[S]
    changes: tuple[Change[S], ...] = ()
    """They give each entry its version, which is part of its key."""
    inputs: Mapping[str, str] = {}
    """For each setting that names another entry, that entry's section."""
    for_each: str | None = None
    """An input that may have several results, as a grid has. The entry then makes one for each."""
    inherits_from: str | None = None
    """An input whose settings fill in those that the entry leaves out."""
    not_in_key: tuple[str, ...] = ("resources",)
    beside_pin: tuple[str, ...] = ("resources",)
    """The settings that still apply to a pinned key."""
    paths: tuple[str, ...] = ()
    """The settings that list paths. These, like `references`, are stored so that they can move."""
    references: tuple[str, ...] = ()
    """The settings that may name Python code, as in `train.py:train`. Dots lead into a mapping."""
    sources_setting = "inputs"
    """Where a fault in `sources` is reported."""
    has_several_keys = False
    """Whether one entry can make several results, as a grid does."""
    whole_folders = 0
    """The manifest lists every file of the folders that lie this many levels inside a result."""

    @property
    def script(self) -> Path:
        """The job. It is frozen as `__main__.py`, and hands a function to `run_job`."""
        return workflow_folder() / "scripts" / f"{self.name}.py"

    def settings_of(self, plan: Plan) -> S:
        return self.model.model_validate(plan.settings)

    def settings_to_compare(self, old: Plan, new: Plan) -> list[dict[str, Any]]:
        """Those of two plans, as the user is to hear of their differences."""
        return [old.settings, new.settings]

    def points(
        self, written: dict[str, Any], location: Location, document: Document
    ) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
        """Each point of an entry's grid, with the entry as it reads there."""
        yield {}, written

    def links(self, written: Mapping[str, Any]) -> dict[str, Link]:
        """The inputs, by name. `written` is not validated, so that all faults show at once."""
        named = {key: getattr(written.get(key), "text", written.get(key)) for key in self.inputs}
        return {k: Link.of(k, self.inputs[k], v) for k, v in named.items() if isinstance(v, str)}

    def heirs(self, settings: S, pools: list[list[Ancestor]], planning: Planning) -> list[Heir[S]]:
        """For an entry that has the input `inherits_from`."""
        raise NotImplementedError

    def problems(self, settings: S) -> Iterable[Problem]:
        """Settings that are each valid, and do not fit together."""
        return ()

    def doubts(self, settings: S) -> Iterable[Problem]:
        """What is allowed, and more often a mistake than not."""
        return ()

    def resolved(self, settings: S) -> S:
        """With what is implied filled in, so that two spellings get one key."""
        return settings

    def code(self, settings: S) -> NamedCode:
        """The user's code to freeze."""
        return NamedCode()

    def sources(self, settings: S, planning: Planning) -> list[SourceFile]:
        """The files that it reads, which are fingerprinted and not copied."""
        return []

    def with_defaults(self, settings: S, code: Frozen, planning: Planning) -> S:
        """With the resources that its code asks for, where the config is silent."""
        return settings

    def request(self, settings: S) -> Request:
        return data_request(dict(settings)["resources"])

    def changed_request(self, plan: Plan, request: Request, given: Mapping[str, Any]) -> Request:
        """`given` holds settings of `beside_pin`. What it leaves out stays as it was."""
        return data_request(given["resources"]) if "resources" in given else request

    def drafts(
        self, settings: S, code: Frozen, sources: list[SourceFile], planning: Planning
    ) -> list[Draft[S]]:
        return [Draft(settings)]

    def version(self, settings: S, code: PlannedCode) -> int:
        """That of the latest change which applies to this entry."""
        return max((change.version for change in self.changes_since(1, settings, code)), default=1)

    def changes_since(self, version: int, settings: S, code: PlannedCode) -> list[Change[S]]:
        """What a result of that version lacks. If nothing, it is what today's job would make."""
        return [c for c in self.changes if c.version > version and c.applies(settings, code)]

    def trials_needed(self, settings: S) -> int:
        """How many of the best trials it reads of a run that is its input, beside the winner."""
        return 0

    def contests(self, results: list[tuple[Plan, Request]]) -> list[Contest]:
        """How the results of one entry compete, for a link that `chooses`."""
        raise NotImplementedError

    def choose(self, pools: Pools, results: Path) -> list[Edge]:
        """The best of these pools, which have all finished."""
        raise NotImplementedError

    def advice(
        self, new: list[Plan], plans: Mapping[str, Plan], earlier: list[tuple[Plan, KeyFolder]]
    ) -> Iterable[str]:
        """What a launch says of an entry's `new` keys.

        `plans` has all that the launch wants, by folder. `earlier` are the entry's stored keys,
        oldest first.
        """
        return ()

    def recipe(self, plan: Plan) -> str | None:
        """Equal for results that may share work. A job finds the others in `request.alike`."""
        return None

    def is_synthetic(self, folder: KeyFolder) -> bool:
        """Whatever its inputs are."""
        manifest = committed(folder.manifest())
        return manifest.exists() and bool(read_json(manifest).get("synthetic"))
