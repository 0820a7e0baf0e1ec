"""How this site wants jobs asked for: profiles/lsf/site.yaml."""

from typing import Literal

from firnline.compute.batch.site import Site
from firnline.core.config.resources import LsfOverrides


class LsfSite(Site, LsfOverrides):
    mem_unit: Literal["auto", "KB", "MB", "GB", "TB", "suffix"] = "auto"
