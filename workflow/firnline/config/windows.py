"""An entry of `windows:` over a dataset."""

from typing import Any

from firnline.config.resources import Resources
from firnline.config.values import Count, Many, Settings, Text


class WindowsConfig(Settings):
    dataset: Text
    length: Many[Count]
    resources: Resources = Resources()

    def variants(self) -> list[dict[str, Any]]:
        """The settings of each variant: the product of the settings that list several values."""
        return [{"length": length} for length in self.length]

    def references(self) -> list[str]:
        """The user's functions that this entry calls, each as `file.py:name`."""
        return []
