"""Whether two runs' training is the same. In any doubt, it is not."""

import sys
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from firnline.code.freezing.frozen import environment_of
from firnline.compute.batch.systems import PROFILES
from firnline.core.checksums import digest
from firnline.core.files import read_json
from firnline.core.records import releases
from firnline.core.records.environment import changed_packages, describe_environment
from firnline.core.records.layout import KeyFolder
from firnline.core.records.models import Plan, Request
from firnline.core.records.sources import locate, read_checksums, read_listing
from firnline.data.windows.settings import is_reference
from firnline.planning.stages.registry import stage_of, variant_stage_of
from firnline.planning.stages.variants import Likeness
from firnline.train.choice.earlier_search import settings_with_start
from firnline.train.lineage.adapted import adapted_windows
from firnline.train.lineage.ledger import Ledger
from firnline.train.lineage.origin import ADAPTED, PARAMS_FROM, origin_of, parent_run
from firnline.train.lineage.run import finished_lineages, load_run
from firnline.train.settings.runs import RunSettings, WarmStart
from firnline.train.sharing.code import TrainingCode, all_statements, training_code
from firnline.train.sharing.data_use import uses_of

_OPENS_ALL_STEPS = {"open_windows", "open_variant"}
_MAY_NAME_CODE = (".yaml", ".yml", ".json", ".toml", ".ini", ".cfg", ".gin")
_LARGEST_SETTINGS = 1 << 20


def recipe_of(plan: Plan) -> str:
    """Equal for runs that may share. Their inputs count by content, which only a job can read."""
    apart = {"evaluate", "windows", "init_from", "adapted", PARAMS_FROM}
    inputs = sorted({name.partition(".")[0] for name in plan.inputs})
    settings = RunSettings.of(plan).model_dump(mode="json", exclude=apart, exclude_defaults=True)
    return digest([plan.version, inputs, settings])


@dataclass(frozen=True)
class Training:
    """All that decides what a run's calls give."""

    folder: KeyFolder
    plan: Plan
    request: Request
    campaign: Path

    @property
    def called_later(self) -> set[str]:
        """The functions that evaluate its winner or predict with it, as `file.py:name`."""
        references = RunSettings.of(self.plan).references()
        files = {reference.rpartition(":")[0] for reference in references.values()}
        named = {f"{file}:{name}" for file in files for name in ("evaluate", "predictor")}
        return named | {references.get(("evaluate",), ""), *self.request.called_later}

    def code(self, without: set[str]) -> TrainingCode:
        texts = (
            locate(source.name, self.campaign).read_text(errors="replace")
            for source in read_listing(self.folder)
            if source.name.endswith(_MAY_NAME_CODE) and source.size < _LARGEST_SETTINGS
        )
        return training_code(self.folder.results, self.plan, without, texts)

    def transforms(self, without: set[str]) -> TrainingCode | None:
        """The code of its windows, if its batches pass through a function of the user's."""
        variants = self.plan.settings.get("variants", [])
        if not any(is_reference(variant.get("transform")) for variant in variants):
            return None
        windows = self.folder.input(self.plan.inputs["windows"]).plan()
        return training_code(self.folder.results, windows, without)

    @property
    def resources(self) -> dict[str, Any]:
        """What it asks for that can make a call fail, such as memory."""
        names = {"cpus", "gpus", "nodes", "mem_mb", "call_seconds", "bundles", "workers"}
        return self.request.model_dump(include=names)

    @property
    def surroundings(self) -> list[Any]:
        """The entry's settings that can set a variable, load a module or choose a container."""
        own = (self.request.overrides(system) for system in PROFILES)
        return [each.get(name) or None for each in own for name in ("setup", "extra_args")]

    @property
    def start(self) -> Any:
        """What the first calls see of their source."""
        if not (origin := origin_of(self.folder.path)):
            return None
        winner = origin.winner
        return winner.id, winner.sha256, winner.params, winner.variant, origin.steps

    @property
    def search(self) -> Any:
        """All that `params_from` takes its settings from."""
        if not (pools := self.plan.pools(PARAMS_FROM)):
            return None
        best = stage_of(self.plan).choose(pools, self.folder.results)[0]
        lineage = load_run(self.folder.input_manifest(best)).lineage
        calls = [(each.assignment(), each.status) for each in lineage.checkpoints]
        return lineage.best.checkpoint_id, calls, lineage.settings.get("params"), lineage.label

    @property
    def warm_start(self) -> WarmStart | None:
        """All that its draws take from an earlier search."""
        return settings_with_start(self.folder, self.plan).warm_start

    @property
    def devices(self) -> list[float]:
        return [bundle["GPU"] for bundle in self.request.bundles if bundle.get("GPU")]


@dataclass(frozen=True)
class Verdict:
    training: bool = False
    evaluation: bool = False
    remark: str = ""
    """Why not, for a run with the same settings."""
    same_windows: bool = False
    """Whether nothing at all tells their windows apart."""


def compare(own: Training, other: Training) -> Verdict:
    if (
        recipe_of(own.plan) != recipe_of(other.plan)
        or read_checksums(own.folder) != read_checksums(other.folder)
        or own.plan.code.environments != other.plan.code.environments
        or own.start != other.start
        or own.search != other.search
        or own.warm_start != other.warm_start
        or own.surroundings != other.surroundings
    ):
        return Verdict()
    if flaw := releases.flaw_of(other.folder.path, other.plan.model_extra or {}):
        return Verdict(remark=flaw)
    later = own.called_later | other.called_later
    ours, theirs = own.code(later), other.code(later)
    if ours != theirs or own.transforms(later) != other.transforms(later):
        names = {name for name, _ in ours.fingerprints.items() ^ theirs.fingerprints.items()}
        changed = ", ".join(sorted(names)[:5]) or "a transform or the import path"
        return Verdict(remark=f"code that training can run differs, in {changed}")
    data = _data(own, other)
    if not data.open_steps:
        return Verdict(remark="the data that training may read differs")
    if remark := _could_tell(own, ours, data) or _other_machinery(own, other):
        return Verdict(remark=remark)
    alike = [
        (run.plan.code.fingerprints, run.plan.code.roots, RunSettings.of(run.plan).evaluate)
        for run in (own, other)
    ]
    uses = uses_of(all_statements(own.folder.results, own.plan))
    evaluation = data.all_steps and alike[0] == alike[1] and not uses & data.differing
    return Verdict(True, evaluation, same_windows=data.all_steps and not data.differing)


def _data(own: Training, other: Training) -> Likeness:
    if "windows" not in own.plan.inputs:
        return Likeness(True, True)
    new, old = (run.folder.input(run.plan.inputs["windows"]) for run in (own, other))
    stage, settings = variant_stage_of(new.plan()), RunSettings.of(own.plan)
    # What a parent's weights bring along is often what the windows had anyway.
    ours, theirs = new.path, old.path
    if settings.adapted:
        ours = adapted_windows(own.folder, parent_run(own.folder.path))
    if RunSettings.of(other.plan).adapted:
        theirs = other.folder.path / ADAPTED
    if ours == theirs:
        return Likeness(True, True)
    is_comparable = stage is stage_of(old.plan())
    return stage.likeness(ours, theirs, settings.variants) if is_comparable else Likeness()


def _could_tell(own: Training, code: TrainingCode, data: Likeness) -> str:
    """How a trainer might see the difference between datasets whose open steps are the same."""
    uses = uses_of(code.statements)
    if used := sorted(uses & data.differing):
        return f"the trainer uses the windows' {' and '.join(used)}, which differ"
    # A program gets the windows' folder.
    if not data.all_steps and (own.plan.settings.get("command") or uses & _OPENS_ALL_STEPS):
        return "the test steps differ, and this trainer can read them"
    return ""


def _other_machinery(own: Training, other: Training) -> str:
    if own.devices != other.devices:
        return "its trials had other GPUs"
    records = Ledger(other.folder.path).entries()
    if own.resources != other.resources and any(record.status == "failed" for record in records):
        return "some of its calls failed, with other resources"
    for name in own.plan.code.environments:
        if other.request.kept.get(name) not in (None, own.request.kept.get(name)):
            return f"it ran in a copy of {name} that may have had other packages"
    began = min((datetime.fromisoformat(r.start).timestamp() for r in records), default=None)
    for environment in _own_environments(own) if began else ():
        # Installing or upgrading a package makes a folder there.
        if any(
            f.stat().st_mtime > (began or 0) for f in environment.glob("lib/python*/site-packages")
        ):
            return f"packages were installed in {environment} since it began"
    if finished := finished_lineages(other.folder.path):
        then = read_json(finished[-1])["environment"]
    else:
        then = read_json(other.folder.results / "frozen" / other.request.environment)
    changed = changed_packages(then, describe_environment())
    # A package that was added or removed changes nothing for code that ran without it.
    moved = [name for name, versions in changed.items() if all(versions) and name != "firnline"]
    return f"it ran with other versions of {', '.join(moved[:5])}" if moved else ""


def _own_environments(run: Training) -> set[Path]:
    """Those that a program names, in its command, its set-up lines or its scripts."""
    settings = run.plan.settings
    words = " ".join([*settings.get("command", []), *settings.get("setup", [])]).split()
    named = (environment_of(Path(word)) for word in words if word.startswith("/"))
    inside = (run.campaign / name for name in run.plan.code.environments)
    # Firnline's own has a list of its packages, which tells more than the time of a folder.
    own = Path(sys.prefix).resolve()
    return {each for each in (*named, *inside) if each and each.resolve() != own}
