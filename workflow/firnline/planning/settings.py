"""Settings as a plan stores them and as a key hashes them."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from firnline.config.datasets import DatasetConfig
from firnline.config.prepared import PreparedConfig
from firnline.config.sweeps import SweepConfig
from firnline.config.values import Settings
from firnline.records.sources import portable

_PATHS = {
    DatasetConfig: ("files", "static_files"),
    PreparedConfig: ("inputs", "code"),
    SweepConfig: ("inputs", "code", "pythonpath"),
}
_REFERENCES = ("trainer", "prepare", "transform", "function", "env", "encoder")
_NESTED = ("evaluate", "rllib")


def dump_settings(
    settings: Settings, left_out: Iterable[str], campaign: Path
) -> tuple[dict[str, Any], dict[str, Any]]:
    """All settings, and those that differ from their defaults.

    Only the latter are hashed, so that a release which adds a setting moves no key.
    """
    own = settings.model_extra or {}  # The user's settings for `prepare`, which pass untouched.
    exclude = {*left_out, *own}
    resolved = settings.model_dump(mode="json", exclude=exclude, exclude_none=True)
    chosen = settings.model_dump(mode="json", exclude=exclude, exclude_defaults=True)
    paths = _PATHS.get(type(settings), ())
    return _movable(resolved, paths, campaign) | own, _movable(chosen, paths, campaign) | own


def _movable(settings: dict[str, Any], paths: tuple[str, ...], campaign: Path) -> dict[str, Any]:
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
        if key in paths:
            result[key] = [path(item) for item in value]
        elif key in _REFERENCES:
            result[key] = reference(value)
        elif key in _NESTED and isinstance(value, dict):
            result[key] = _movable(value, (), campaign)
    return result
