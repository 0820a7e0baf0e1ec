"""How this site wants jobs asked for: profiles/lsf/site.yaml."""

import functools
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError

from firnline.config.document import read_document
from firnline.config.resources import SiteOverrides
from firnline.config.values import Count, Many, Number, Text
from firnline.errors import FirnlineError, suggest


class Site(SiteOverrides):
    mem_per: Literal["host", "task"] = "host"
    mem_unit: Literal["auto", "KB", "MB", "GB", "TB", "suffix"] = "auto"
    max_attempts: Count = 3
    setup: Many[Text] = Field(default=[])
    extra_args: Many[Text] = Field(default=[])
    command_timeout: Number = Field(default=60, gt=0)
    settle_time: Number = Field(default=15, ge=0)

    def overridden(self, overrides: Mapping[str, Any]) -> "Site":
        """With an entry's `resources.lsf`, which was checked when the config was read."""
        changes = {name: value for name, value in overrides.items() if value is not None}
        if "queue" in changes:  # An entry's own queue is meant for it, with GPUs or without.
            changes.setdefault("gpu_queue", None)
        return self.model_copy(update=changes) if changes else self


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


def configured_unit() -> str | None:
    """LSF_UNIT_FOR_LIMITS, if the cluster sets it."""
    unit = os.environ.get("LSF_UNIT_FOR_LIMITS") or _unit_in(os.environ.get("LSF_ENVDIR", "/etc"))
    return f"{unit[0].upper()}B" if unit else None


@functools.cache
def _unit_in(folder: str) -> str | None:
    with suppress(OSError):
        text = Path(folder, "lsf.conf").read_text("latin-1")
        if found := re.findall(r"(?m)^\s*LSF_UNIT_FOR_LIMITS\s*=\s*\"?(\w+)", text):
            return found[-1]
    # volclava, a relative of LSF, has a default of its own.
    return "MB" if os.path.exists(f"{folder}/volclava.sh") else None
