"""From the entries of a config to plans. Nothing is written here."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice, product
from pathlib import Path
from typing import Any, TypeVar

from firnline.code.freezing.freezer import Freezer, Frozen
from firnline.core.checks.check import Check
from firnline.core.config.document import Location, Problem
from firnline.core.errors import FirnlineError
from firnline.core.records.inputs import list_inputs
from firnline.core.records.layout import KeyFolder, key_folders
from firnline.core.records.models import Edge, Plan, Pools, now
from firnline.core.records.sources import SourceFile, portable
from firnline.core.text import label_text
from firnline.planning import stored
from firnline.planning.cases import Cases
from firnline.planning.choosing import Input
from firnline.planning.entries import Config, Entry, EntryName, Pin
from firnline.planning.keys import Cause, Keys
from firnline.planning.planned import PlannedResult
from firnline.planning.stages.settings import dump_settings
from firnline.planning.stages.stage import Ancestor, Draft, Link, Stage

T = TypeVar("T")


class Planner:
    """Faults are collected in the config's document, so that all are reported at once.

    To a stage it is the `Planning` of the entry that is being added.
    """

    def __init__(self, config: Config, campaign: Path, results: Path) -> None:
        self.entries: dict[EntryName, list[PlannedResult]] = {}
        self.campaign = campaign
        self.results = results
        self._config = config
        self._freezer = Freezer(campaign, results)
        self.library = self._freezer.library
        self.keys = Keys(campaign, results, self.library)
        self._listed = cache(lambda paths: list_inputs(paths, campaign, results))
        self._plans: dict[KeyFolder, Plan] = {}
        self._inputs: dict[str, Input | None] = {}
        self._stored_plans = cache(lambda place: [f.plan() for f in key_folders(results, *place)])
        self._generations: dict[str, int | None] = {}
        self._cases: dict[EntryName, Cases] = defaultdict(Cases)
        self._trials_needed = config.trials_needed()

    def add(self, entry: Entry) -> None:
        """After its inputs."""
        self._entry = entry
        self._accepted: dict[str, str] = {}
        if isinstance(entry.settings, Pin):
            made = self._or_complain("pin", stored.pinned, entry, entry.settings, self.results)
        else:
            made = [each for heir in self._heirs(entry) for each in self._plan(heir)]
        made = [self._completed(each) for each in made] if made and not entry.faulty else []
        self.entries.setdefault(entry.place, []).extend(made)
        for each in made:
            self._plans[each.folder] = each.plan
            asked = self._generations.setdefault(each.folder.relative, each.request.generations)
            if asked != each.request.generations:
                fault = f"another entry asks this run for {asked} generations. Make them agree."
                self.complain([(("generations",), fault)])
        if entry is self._config.entries[entry.place][-1]:
            self.complain(self._cases[entry.place].repeated())

    def list_inputs(self, paths: Iterable[str]) -> list[SourceFile]:
        return self._listed(tuple(portable(path, self.campaign) for path in paths))

    def input_settings(self, name: str) -> tuple[Stage[Any], Any] | None:
        link = self._entry.links.get(name)
        place = (link.section, link.entry) if link and not link.key else ("", "")
        for entry in self._config.entries.get(place, []):
            if not isinstance(entry.settings, Pin):
                return entry.stage, entry.settings
        if not (found := self._inputs.get(name)):
            return None
        first = found.results[0]
        return first.stage, first.stage.settings_of(first.plan)

    def input_plan(self, name: str, of: Plan | None = None) -> Plan | None:
        if of is None:
            return next(iter(self.input_plans(name)), None)
        if name not in of.inputs:
            return None
        folder = KeyFolder(self.results / of.inputs[name].folder)
        return self._plans.get(folder) or stored.stored_result(folder).plan

    def input_plans(self, name: str) -> list[Plan]:
        found = self._inputs.get(name)
        return [each.plan for each in found.results] if found else []

    def input_pools(self, name: str) -> Pools:
        return found.pools if (found := self._inputs.get(name)) else []

    def complain(self, problems: Iterable[Problem]) -> None:
        for inner, message in problems:
            self._config.document.complain(self._entry.locate(inner), message)

    def warn(self, doubts: Iterable[Problem]) -> None:
        for inner, message in doubts:
            self._config.document.warn((*self._entry.place, *inner), message)

    def refuse(self, check: Check, setting: Location, finding: str) -> None:
        if check.name in self._entry.accept:
            self._accepted.setdefault(check.name, check.refusal(finding))
        else:
            self.complain([(setting, check.refusal(finding))])

    def _completed(self, result: PlannedResult) -> PlannedResult:
        """With what the config says of it outside its key."""
        update: dict[str, Any] = {"accept": list(self._entry.accept)}
        if trials := self._trials_needed.get(self._entry.place):
            update["keep_trials"] = trials
        request = result.request.model_copy(update=update)
        return replace(result, request=request, accepted=self._accepted)

    def _heirs(self, entry: Entry) -> list[Entry]:
        """The entry with what it inherits. Empty after a fault."""
        stage = entry.stage
        if not (link := entry.links.get(stage.inherits_from or "")):
            return [entry]
        if not (found := self._or_complain(link.setting, self._input, link, False)):
            return []
        by_folder = {
            each.folder.relative: Ancestor(each.plan, each.request, each.resources)
            for each in found[0].results
        }
        pools = [[by_folder[edge.folder] for edge in pool] for pool in found[0].pools]
        heirs = self._or_complain(link.setting, stage.heirs, entry.settings, pools, self) or []
        return [
            replace(
                entry,
                settings=heir.settings,
                links=heir.links | entry.links,
                point=entry.point | heir.label,
            )
            for heir in heirs
        ]

    def _plan(self, entry: Entry) -> list[PlannedResult]:
        self._entry, stage = entry, entry.stage
        settings = stage.resolved(entry.settings)
        code = self._freezer.freeze(stage.script, stage.code(settings))
        self.complain(code.problems)
        listing = self._or_complain(stage.sources_setting, stage.sources, settings, self)
        settings = stage.with_defaults(settings, code, self)
        request = self._or_complain("resources", stage.request, settings)
        resources = dict(settings).get("resources")
        found: dict[str, Sequence[Input | None]] = {
            name: self._or_complain(link.setting, self._input, link, name == stage.for_each)
            or [None]
            for name, link in entry.links.items()
        }
        planned = []
        for chosen in product(*found.values()):
            self._inputs = dict(zip(found, chosen, strict=True))
            drafts = stage.drafts(settings, code, listing or [], self)
            if listing is None or request is None or code.problems or None in chosen:
                continue
            inputs = self._edges()
            fanned = self._inputs.get(stage.for_each or "")
            for draft in drafts:
                own = replace(draft, label=fanned.label | draft.label) if fanned else draft
                folder, plan = self._keyed(own, code, inputs, listing)
                planned.append(
                    PlannedResult(folder, plan, request, code.snapshot, listing, resources)
                )
        return planned

    def _edges(self) -> dict[str, Edge]:
        edges: dict[str, Edge] = {}
        for name, found in self._inputs.items():
            if found:
                earlier = self._stored_plans(self._entry.place) if found.results[1:] else []
                edges |= found.edges(name, earlier, self.results)
        return edges

    def _input(self, link: Link, may_be_several: bool) -> list[Input]:
        """Empty if that entry has a fault of its own."""
        planned = self.entries.get((link.section, link.entry), [])
        found = {each.plan.key: each for each in planned if each.plan.key.startswith(link.key)}
        if link.key and (not found or len(link.key) < stored.SHORTEST_KEY):
            folders = key_folders(self.results, link.section)
            return [Input.single(stored.stored_result(stored.find(link.key, link.entry, folders)))]
        results = list(found.values())
        if len(results) > 1 and link.chooses:
            contests = results[0].stage.contests([(each.plan, each.request) for each in results])
            if len(contests) > 1 and not may_be_several:
                tasks = "; ".join(label_text(contest.label) for contest in contests[:20])
                raise FirnlineError(
                    f"the runs of '{link.entry}' have {len(contests)} tasks, whose scores do not "
                    f"compare ({tasks}). Give each task a sweep, or name one run as NAME/KEY."
                )
            return [Input.of(contest, results) for contest in contests]
        labels = [each.plan.label | {link.paired_by: None} for each in results]
        are_paired = link.paired_by and all(label == labels[0] for label in labels)
        if len(found) > 1 and not (may_be_several or are_paired):
            listed = (
                f"{link.entry}/{key} ({label_text(each.plan.label)})" for key, each in found.items()
            )
            raise FirnlineError(
                f"'{link.entry}' has {len(found)} runs. Name one: {', '.join(islice(listed, 20))}."
            )
        return [Input.single(each) for each in results]

    def _keyed(
        self, draft: Draft[Any], code: Frozen, inputs: dict[str, Edge], listing: list[SourceFile]
    ) -> tuple[KeyFolder, Plan]:
        stage, label = self._entry.stage, self._entry.point | draft.label
        resolved, chosen = dump_settings(stage, draft.settings, self.campaign)
        version = stage.version(draft.settings, code.planned)
        cause = Cause(stage.section, version, chosen | draft.hashed, code.planned, inputs, listing)
        if "case" in label and not self._entry.faulty:
            cause = self._cases[self._entry.place].add(label["case"], cause)
        folder = self.keys.folder(self._entry.name, cause)
        if folder.plan_file.exists():
            plan = folder.plan().model_copy(update={"label": label})  # A grid may have grown.
            if not (self.results / "frozen" / plan.code.frozen).exists():
                plan = plan.model_copy(update={"code": code.planned})  # Same key, same code.
            return folder, plan
        return folder, Plan(
            section=stage.section,
            name=self._entry.name,
            key=folder.path.name,
            identity=cause.identity,
            version=version,
            settings=resolved | draft.stored,
            label=label,
            inputs=inputs,
            code=code.planned,
            blocks=draft.blocks,
            created=now(),
        )

    def _or_complain(self, setting: str, step: Callable[..., T], *arguments: Any) -> T | None:
        """What `step` returns, or None after noting its error against `setting`."""
        try:
            return step(*arguments)
        except (FirnlineError, OSError) as error:
            self.complain([((setting,), str(error))])
            return None
