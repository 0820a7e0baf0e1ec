"""How this site wants jobs asked for: profiles/slurm/site.yaml."""

from typing import Literal

from firnline.compute.batch.site import Site
from firnline.core.config.resources import SlurmOverrides


class SlurmSite(Site, SlurmOverrides):
    mem_per: Literal["node", "cpu", "none"] = "node"
