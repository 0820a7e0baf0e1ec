"""Settings as a plan stores them and as a key hashes them."""

from pathlib import Path
from typing import Any

from firnline.core.config.values import Settings
from firnline.core.records.sources import portable
from firnline.planning.stages.stage import Stage


def dump_settings(
    stage: Stage[Any], settings: Settings, campaign: Path
) -> tuple[dict[str, Any], dict[str, Any]]:
    """All settings, and those that differ from their defaults.

    Only the latter are hashed, so that a release which adds a setting moves no key.
    """
    own = settings.model_extra or {}  # The user's own settings, which pass untouched.
    exclude = {*stage.not_in_key, *own}
    resolved = settings.model_dump(mode="json", exclude=exclude, exclude_none=True)
    chosen = settings.model_dump(mode="json", exclude=exclude, exclude_defaults=True)
    return _movable(resolved, stage, campaign) | own, _movable(chosen, stage, campaign) | own


def _movable(
    settings: dict[str, Any], stage: Stage[Any], campaign: Path, prefix: str = ""
) -> dict[str, Any]:
    def path(text: str) -> str:
        # A job validates these again, and must not expand what is expanded already.
        name = portable(text, campaign).replace("$", "$$")
        return f"./{name}" if name.startswith("~") else name

    def reference(value: Any) -> Any:
        if isinstance(value, list):
            return [reference(item) for item in value]
        file, _, name = str(value).rpartition(":")
        return f"{path(file)}:{name}" if file.endswith(".py") else value

    result = dict(settings)
    for key, value in settings.items():
        if prefix + key in stage.paths:
            result[key] = [path(item) for item in value]
        elif prefix + key in stage.references:
            result[key] = reference(value)
        elif isinstance(value, dict):
            result[key] = _movable(value, stage, campaign, f"{prefix}{key}.")
    return result
