"""An entry of `datasets:` that the user's own function makes of other datasets."""

from pydantic import ConfigDict, Field

from firnline.core.config.resources import Resources
from firnline.core.config.values import Many, Reference, Settings, UserPath
from firnline.core.config.variables import Variables
from firnline.data.selection import Names


class DerivedConfig(Settings):
    """A dataset that a function makes of others."""

    model_config = ConfigDict(serialize_by_alias=True)

    made_from: Names = Field(alias="from", min_length=1)
    """Entries of `datasets:`. The function gets each as an xarray Dataset."""
    derive: Reference
    """The function, as in prep.py:monthly. It returns an xarray Dataset."""
    code: Many[UserPath] = []
    """More files to freeze, beyond what it imports."""
    inputs: Many[UserPath] = []
    """Other files that it reads, such as regridding weights: fingerprinted, not copied."""
    environment: Variables = None
    """Variables whose values at launch reach the job, are stored, and are part of the key."""
    resources: Resources = Resources()
