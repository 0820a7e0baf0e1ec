"""An entry of `datasets:`."""

from pydantic import Field

from firnline.config.resources import Resources
from firnline.config.values import Many, Settings, Text, UserPath


class DatasetConfig(Settings):
    files: Many[UserPath] = Field(min_length=1)
    variables: Many[Text] = Field(min_length=1)
    resources: Resources = Resources()
