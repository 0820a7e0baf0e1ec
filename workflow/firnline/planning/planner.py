"""From the entries of a config to plans. Nothing is written here."""

from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from firnline.config.document import Problem
from firnline.errors import FirnlineError
from firnline.freezing.freezer import Freezer, Frozen
from firnline.planning import stored
from firnline.planning.entries import Config, Entry, EntryName, Pin
from firnline.planning.keys import Keys, identity_of
from firnline.planning.planned import PlannedResult
from firnline.records.inputs import list_inputs
from firnline.records.layout import KeyFolder
from firnline.records.models import Edge, Plan, now
from firnline.records.sources import SourceFile, portable
from firnline.stages.settings import dump_settings
from firnline.stages.stage import Draft, Link, Stage
from firnline.storage.checksums import digest

T = TypeVar("T")


class Planner:
    """Faults are noted in the config's document, so that all are reported at once.

    To a stage it is the `Planning` of the entry that is being added.
    """

    def __init__(self, config: Config, campaign: Path, results: Path) -> None:
        self.keys = Keys(campaign, results)
        self.entries: dict[EntryName, list[PlannedResult]] = {}
        self.campaign = campaign
        self.results = results
        self._config = config
        self._freezer = Freezer(campaign, results)
        self.library = self._freezer.library
        self._listed = cache(lambda paths: list_inputs(paths, campaign, results))
        self._generations: dict[str, int | None] = {}

    def add(self, entry: Entry) -> None:
        """After its inputs."""
        self._entry = entry
        if isinstance(entry.settings, Pin):
            made = self._noting("pin", stored.pinned, entry, entry.settings, self.results)
        else:
            made = self._plan(entry)
        made = made if made and not entry.faulty else []
        self.entries.setdefault(entry.place, []).extend(made)
        for each in made:
            asked = self._generations.setdefault(each.folder.relative, each.request.generations)
            if asked != each.request.generations:
                fault = f"another entry asks this run for {asked} generations. Make them agree."
                self.complain([(("generations",), fault)])

    def list_inputs(self, paths: Iterable[str]) -> list[SourceFile]:
        return self._listed(tuple(portable(path, self.campaign) for path in paths))

    def input_settings(self, name: str) -> tuple[Stage[Any], Any] | None:
        link = self._entry.links.get(name)
        for entry in self._config.entries.get((link.section, link.entry), []) if link else ():
            if not isinstance(entry.settings, Pin):
                return entry.stage, entry.settings
            for pinned in self.entries.get(entry.place, []):
                return pinned.stage, pinned.stage.settings_of(pinned.plan)
        return None

    def complain(self, problems: Iterable[Problem]) -> None:
        for inner, message in problems:
            self._config.document.complain(self._entry.locate(inner), message)

    def warn(self, doubts: Iterable[Problem]) -> None:
        for inner, message in doubts:
            self._config.document.warn((*self._entry.place, *inner), message)

    def _plan(self, entry: Entry) -> list[PlannedResult]:
        stage = entry.stage
        settings = stage.resolved(entry.settings)
        code = self._freezer.freeze(stage.script, stage.code(settings))
        self.complain(code.problems)
        listing = self._noting(stage.sources_setting, stage.sources, settings, self)
        request = self._noting("resources", stage.request, settings)
        found = {
            n: self._noting(link.setting, self._input, link) for n, link in entry.links.items()
        }
        inputs = {name: edge for name, edge in found.items() if edge}
        drafts = stage.drafts(settings, code, listing or [], self)
        if listing is None or request is None or code.problems or len(inputs) < len(found):
            return []
        keyed = (self._keyed(draft, code, inputs, listing) for draft in drafts)
        return [PlannedResult(*each, request, code.snapshot, listing) for each in keyed]

    def _input(self, link: Link) -> Edge | None:
        """None if that entry has a fault of its own."""
        found = self.entries.get((link.section, link.entry), [])
        return found[0].edge if found else None

    def _keyed(
        self, draft: Draft[Any], code: Frozen, inputs: dict[str, Edge], listing: list[SourceFile]
    ) -> tuple[KeyFolder, Plan]:
        stage, label = self._entry.stage, self._entry.point | draft.label
        resolved, chosen = dump_settings(stage, draft.settings, self.campaign)
        corrections = list(stage.corrections(draft.settings, code.planned))
        identity = identity_of(stage, chosen | draft.hashed, code.planned, inputs, listing)
        identity, folder = self._unspoilt(identity, corrections, listing)
        if folder.plan_file.exists():
            plan = folder.plan().model_copy(update={"label": label})  # A grid may have grown.
            if not (self.results / "frozen" / plan.code.frozen).exists():
                plan = plan.model_copy(update={"code": code.planned})  # The key says it is alike.
            return folder, plan
        return folder, Plan(
            section=stage.section,
            name=self._entry.name,
            key=folder.path.name,
            identity=identity,
            version=stage.version,
            settings=resolved | draft.stored,
            label=label,
            inputs=inputs,
            code=code.planned,
            corrections=corrections,
            blocks=draft.blocks,
            created=now(),
        )

    def _unspoilt(
        self, identity: str, corrections: list[str], listing: list[SourceFile]
    ) -> tuple[str, KeyFolder]:
        """A correction moves a key only past a stored result that it spoils."""
        identities = [*(digest([identity, name]) for name in reversed(corrections)), identity]
        options = [(i, self.keys.folder(*self._entry.place, i, listing)) for i in identities]
        for option in options if corrections else ():
            if (folder := option[1]).plan_file.exists():
                lacking = [name for name in corrections if name not in folder.plan().corrections]
                is_spoilt = lacking and self._entry.stage.is_spoilt(folder, lacking, self.campaign)
                return options[0] if is_spoilt else option
        return options[-1]

    def _noting(self, setting: str, step: Callable[..., T], *arguments: Any) -> T | None:
        """What `step` returns, or None after noting its error against `setting`."""
        try:
            return step(*arguments)
        except (FirnlineError, OSError) as error:
            self.complain([((setting,), str(error))])
            return None
