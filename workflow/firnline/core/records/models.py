"""The stored records that every stage shares. docs/lineage.md describes them."""

import os
import re
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from firnline.core.errors import FirnlineError
from firnline.core.files import json_bytes, read_json
from firnline.core.records import releases

FORMAT = 1

OWN_ENVIRONMENT = "."
"""In `Request.kept`, the name of the environment that Firnline runs in."""


def now() -> str:
    # Plans are put in order by this, and one launch makes several in a millisecond.
    return datetime.now(UTC).isoformat(timespec="microseconds")


class Record(BaseModel):
    """Unknown fields are kept: a job frozen last year may read what today's launch wrote."""

    model_config = ConfigDict(
        frozen=True,
        extra="allow",
        validate_by_name=True,
        serialize_by_alias=True,
        defer_build=True,  # A job uses few of them.
    )

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            data = read_json(path)
            if isinstance(data, dict) and data.get("format", FORMAT) > FORMAT:
                raise FirnlineError(
                    f"{path} has format {data['format']}, and this Firnline reads up to "
                    f"{FORMAT}. Upgrade Firnline."
                )
            return cls.model_validate(data)
        except (ValueError, TypeError, AttributeError) as error:
            cause = str(error).splitlines()[0]
            raise FirnlineError(
                f"{path} is damaged ({cause}). If a launch does not mend it, restore it from a "
                "backup."
            ) from None

    def to_bytes(self) -> bytes:
        return json_bytes(self.model_dump(mode="json"))


class PlannedCode(Record):
    frozen: str
    """The name of the folder under results/frozen."""
    fingerprints: dict[str, str] = {}
    """The code that is part of the key, blind to comments and docstrings."""
    roots: list[str] = []
    """Where the user's imports are found, relative to the frozen copy of the campaign folder."""
    environments: list[str] = []
    """Python environments inside the campaign folder that a command names."""
    libraries: list[str] = []
    """Which of keras, numpy, ray and torch the user's code imports."""
    git_commit: str | None = None
    git_dirty: bool | None = None


class Edge(Record):
    """An input of a result: another result."""

    folder: str
    """Relative to results/."""
    generations: int | None = None
    """For a run, which of its lineages is meant."""


Pools = list[list[Edge]]
"""Rivals for a job to choose among. Those of one pool are averaged, as seeds are."""


class Plan(Record):
    """What determines one result. The first launch of a key writes it; every attempt obeys it."""

    format: int = FORMAT
    section: str = Field(alias="stage")
    name: str
    key: str
    identity: str
    """A hash of all that the key hashes, except the source files' modification times."""
    version: int
    """Of its stage, for an entry with these settings and this code."""
    settings: dict[str, Any]
    label: dict[str, Any] = {}
    """What sets this run apart from the others of its sweep."""
    inputs: dict[str, Edge] = {}
    """The results that this one is made from, each under the name that its stage gives it."""
    code: PlannedCode
    blocks: int = 1
    """How many jobs write a dataset."""
    created: str

    @model_validator(mode="before")
    @classmethod
    def _in_todays_terms(cls, fields: Any) -> Any:
        return releases.translated_plan(fields)

    def pools(self, name: str) -> Pools:
        """The edges `NAME.POOL.PLACE`, or the one edge `NAME`."""
        if name in self.inputs:
            return [[self.inputs[name]]]
        found: dict[int, dict[int, Edge]] = {}
        for own, edge in self.inputs.items():
            if match := re.fullmatch(rf"{re.escape(name)}\.(\d+)\.(\d+)", own):
                found.setdefault(int(match[1]), {})[int(match[2])] = edge
        return [[pool[place] for place in sorted(pool)] for _, pool in sorted(found.items())]

    def gathered(self, name: str) -> list[Edge]:
        """Every edge of an input that is chosen among several results."""
        return [edge for pool in self.pools(name) for edge in pool]


class Rivalry(Record):
    """How a run is compared with others, by its sweep's `task`, `average_over` and `cases`."""

    task: list[str] | None = None
    average_over: list[str] | None = None
    first_case: str | None = None
    drop_samples: list[int] | None = None
    """The draws that it need not beat."""


class Request(Record):
    """What one launch asks of a key. It may differ from launch to launch."""

    generations: int | None = None
    keep: Literal["all", "best"] = "all"
    keep_trials: int = 0
    """How many of its best trials an ensemble needs. `keep: best` spares those too."""
    local_copy: bool = Field(default=False, alias="stage")
    """Whether each node reads a copy of the store on its own disk."""
    cpus: int = 1
    gpus: int = 0
    nodes: int = 1
    jobs: int = 1
    mem_mb: int | None = None
    minutes: int | None = None
    call_seconds: float | None = None
    bundles: list[dict[str, float]] = [{"CPU": 1}]
    """What one trial reserves: first its own process, then each of RLlib's workers."""
    workers: int = 0
    """Of Ray Train. If there are any, the bundles are theirs: the trial's process only waits."""
    lsf: dict[str, Any] = {}
    slurm: dict[str, Any] = {}
    environment: str = ""
    """The name of the file under results/frozen that lists the packages at launch."""
    kept: dict[str, str] = {}
    """The path of the kept copy of Firnline's environment, and of those that the plan names."""
    accept: list[str] = []
    """The checks that the entry overrules."""
    rivalry: Rivalry = Rivalry()
    alike: list[str] = []
    """Other results, relative to results/, whose work may turn out to be the same as this one's."""
    called_later: list[str] = []
    """The user's functions that later stages call on this result, as `file.py:name`."""

    def overrides(self, system: str) -> dict[str, Any]:
        """The entry's own settings for that batch system."""
        return dict(getattr(self, system))

    @property
    def python(self) -> str:
        """The interpreter of its jobs."""
        copy = self.kept.get(OWN_ENVIRONMENT)
        return os.path.join(copy, "bin", "python") if copy else sys.executable

    @property
    def as_argument(self) -> str:
        return self.model_dump_json(exclude_defaults=True)


class Attempt(Record):
    """One start of a job. `end` and `exit` stay empty if it was killed outright."""

    part: str
    system: str | None = None
    job_id: str | None = Field(default=None, alias="lsf_id")
    job_name: str | None = Field(default=None, alias="lsf_name")
    hosts: list[str]
    start: str
    end: str | None = None
    exit: int | None = None
    cause: str | None = None
    log: str
    changed_packages: dict[str, list[str | None]] = {}
    """Versions at launch and at the start, for each package where they differ."""


class Input(Record):
    kind: Literal["manifest", "file"]
    path: str
    sha256: str
    size: int | None = None


class Code(Record):
    folder: str
    files: dict[str, str]
    git_commit: str | None = None
    git_dirty: bool | None = None


class Manifest(Record):
    """A finished result. Each stage adds fields of its own."""

    format: int = FORMAT
    section: str = Field(alias="stage")
    name: str
    key: str
    label: dict[str, Any] = {}
    settings: dict[str, Any]
    code: Code
    environment: dict[str, Any]
    inputs: list[Input]
    outputs: dict[str, str] = {}
    accepted: list[str] = []
    """The checks that were overruled to make it or its inputs."""
    jobs: list[Attempt]
