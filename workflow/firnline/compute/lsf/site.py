"""How this site wants jobs asked for: profiles/lsf/site.yaml."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError

from firnline.compute.lsf.parameters import Parameters
from firnline.core.config.document import read_document
from firnline.core.config.resources import SiteOverrides
from firnline.core.config.values import Count, Many, Natural, Number, Text
from firnline.core.errors import FirnlineError, suggest


class Site(SiteOverrides):
    mem_unit: Literal["auto", "KB", "MB", "GB", "TB", "suffix"] = "auto"
    max_attempts: Count = 3
    setup: Many[Text] = Field(default=[])
    extra_args: Many[Text] = Field(default=[])
    max_array: Natural | None = None
    command_timeout: Number = Field(default=60, gt=0)
    settle_time: Number = Field(default=15, ge=0)

    def overridden(self, overrides: Mapping[str, Any]) -> "Site":
        """With an entry's `resources.lsf`, which was checked when the config was read."""
        changes = {name: value for name, value in overrides.items() if value is not None}
        if "queue" in changes:  # An entry's own queue is meant for it, with GPUs or without.
            changes.setdefault("gpu_queue", None)
        return self.model_copy(update=changes) if changes else self

    def completed(self, parameters: Parameters) -> "Site":
        """With LSF's word for what the settings leave open."""
        found = {
            "mem_per": self.mem_per or ("task" if parameters.per_task else "host"),
            "max_array": parameters.max_array if self.max_array is None else self.max_array,
        }
        return self.model_copy(update=found)


def profile_options(profile: Path) -> dict[str, Any]:
    if not (profile / "config.yaml").is_file():
        raise FirnlineError(
            f"There is no profile at {profile}/config.yaml. Run this in a campaign folder, or "
            "name the profile's folder with --profile."
        )
    return dict(read_document(profile / "config.yaml").data or {})


def site_file(profile: Path) -> Path | None:
    name = profile_options(profile).get("firnline-lsf-site")
    return profile / name if name else None


def load_site(path: Path | None) -> Site:
    if path is None:
        return Site()
    if not path.is_file():
        raise FirnlineError(f"The LSF site file {path} is missing. An empty file means defaults.")
    document = read_document(path)
    data = {} if document.data is None else document.data
    if not isinstance(data, dict):
        raise FirnlineError(f"{path} must hold settings, one to a line, as in `queue: long`.")
    try:
        site = Site.model_validate({k: v for k, v in data.items() if v is not None})
    except ValidationError as invalid:
        for error in invalid.errors():
            message = error["msg"].removeprefix("Value error, ")
            if error["type"] == "extra_forbidden":
                message = f"unknown setting. {suggest(str(error['loc'][0]), Site.model_fields)}"
            document.complain(error["loc"], message)
    document.raise_problems()
    return site
