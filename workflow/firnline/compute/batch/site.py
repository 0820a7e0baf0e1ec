"""How this site wants jobs asked for: the site.yaml of a profile."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import Field, ValidationError

from firnline.compute.batch.system import BatchSystem
from firnline.compute.batch.systems import DEFAULT, system_named
from firnline.core.config.parsing import read_document
from firnline.core.config.resources import SiteOverrides
from firnline.core.config.values import Count, Many, Natural, Number, Text
from firnline.core.errors import FirnlineError, suggest


class Site(SiteOverrides):
    """The settings that every batch system has."""

    max_attempts: Count = 3
    setup: Many[Text] = Field(default=[])
    extra_args: Many[Text] = Field(default=[])
    max_array: Natural | None = None
    command_timeout: Number = Field(default=60, gt=0)
    settle_time: Number = Field(default=15, ge=0)

    def overridden(self, overrides: Mapping[str, Any]) -> Self:
        """With an entry's own settings, which were checked when the config was read."""
        changes = {name: value for name, value in overrides.items() if value is not None}
        # An entry's own queue is meant for it, with GPUs or without.
        replaced = {f"gpu_{name}" for name in changes} & type(self).model_fields.keys()
        return self.model_copy(update=dict.fromkeys(replaced) | changes) if changes else self


@dataclass(frozen=True)
class Profile:
    folder: Path
    options: Mapping[str, Any]
    """For Snakemake."""

    @classmethod
    def read(cls, name: Path) -> "Profile":
        """`name` is its folder, or that of a folder in profiles/."""
        for folder in (name, "profiles" / name):
            if (folder / "config.yaml").is_file():
                return cls(folder, dict(read_document(folder / "config.yaml").data or {}))
        raise FirnlineError(
            f"There is no profile at {name}/config.yaml. Run this in a campaign folder, where "
            "`firnline init .` adds any that is missing, or name its folder with --profile."
        )

    @property
    def system(self) -> BatchSystem:
        return system_named(self.options.get("firnline-system", DEFAULT))

    @property
    def site_file(self) -> Path | None:
        # Snakemake names the option after the executor, which a profile may call by either name.
        name = self.options.get("firnline-site") or self.options.get(f"firnline-{DEFAULT}-site")
        return self.folder / name if name else None

    def site(self) -> Site:
        return load_site(self.system, self.site_file)


def load_site(system: BatchSystem, path: Path | None) -> Site:
    model = system.site_model()
    if path is None:
        return model()
    if not path.is_file():
        raise FirnlineError(
            f"The {system.name} site file {path} is missing. An empty file means defaults."
        )
    document = read_document(path)
    data = {} if document.data is None else document.data
    if not isinstance(data, dict):
        raise FirnlineError(f"{path} must hold settings, one to a line, as in `max_mem: 64GB`.")
    try:
        site = model.model_validate({k: v for k, v in data.items() if v is not None})
    except ValidationError as invalid:
        for error in invalid.errors():
            message = error["msg"].removeprefix("Value error, ")
            if error["type"] == "extra_forbidden":
                message = f"unknown setting. {suggest(str(error['loc'][0]), model.model_fields)}"
            document.complain(error["loc"], message)
    document.raise_problems()
    return site
