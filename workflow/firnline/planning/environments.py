"""The packages of a launch: their listing and, on a cluster, the kept copies that jobs use."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from firnline.code.freezing.kept_environment import keep, use
from firnline.core.checksums import digest
from firnline.core.files import is_whole_json, json_bytes, replace_file
from firnline.core.records.environment import describe_environment, packages_by_folder
from firnline.core.records.models import OWN_ENVIRONMENT, Request
from firnline.planning.campaign import Campaign
from firnline.planning.planned import PlannedResult


class Environments:
    def __init__(self, campaign: Campaign, say: Callable[[str], None]) -> None:
        self.is_resumed = not campaign.entries
        """What is launched from stored plans alone goes on with the packages of its own day."""
        self._campaign = campaign
        self._say = say
        self._copies: dict[Path, Path | None] = {}
        self._in_use: set[str] = set()

    def request_of(self, result: PlannedResult) -> Request:
        """With the packages that its jobs are to use."""
        request = result.request
        if self.is_resumed and request.environment:
            kept = {name: copy for name, copy in request.kept.items() if self._is_usable(copy)}
            if kept or self._campaign.is_submitted or request.environment != self._listing:
                return request.model_copy(update={"kept": kept})
        named = {name: self._campaign.folder / name for name in result.plan.code.environments}
        kept = self._keep(named | {OWN_ENVIRONMENT: Path(sys.prefix)})
        return request.model_copy(update={"environment": self._listing, "kept": kept})

    def _is_usable(self, copy: str) -> bool:
        """A campaign that was moved or copied is not yet known as one of the copy's users."""
        if copy not in self._in_use:
            self._in_use.add(copy)
            with suppress(OSError):  # It is gone, or a colleague's and can only be read.
                use(Path(copy), self._campaign.results)
        return Path(copy).is_dir()

    def _keep(self, environments: dict[str, Path]) -> dict[str, str]:
        """The copies of those that could be kept. A launch on this machine keeps none."""
        if not self._campaign.is_on_cluster:
            return {}
        for environment in set(environments.values()) - self._copies.keys():
            try:
                self._copies[environment] = keep(environment, self._campaign.results)
            except OSError as error:
                self._copies[environment] = None
                self._say(
                    f"No copy of {environment} can be kept: {error.strerror or error}. A job "
                    "will stop if a package that it imports has changed since this launch."
                )
        copies = {name: self._copies[path] for name, path in environments.items()}
        return {name: str(copy) for name, copy in copies.items() if copy}

    @cached_property
    def _listing(self) -> str:
        """The name of its file under results/frozen."""
        described = describe_environment() | {"folders": packages_by_folder()}
        name = f"environment-{digest(described)[:12]}.json"
        if not is_whole_json(file := self._campaign.results / "frozen" / name):
            replace_file(file, json_bytes(described))
            file.chmod(0o444)
        return name
