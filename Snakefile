# Edit config/config.yaml, then run `snakemake --cores all` or `snakemake --profile lsf` (or slurm).

from firnline.cli.snakemake.rules import CampaignRules

campaign = CampaignRules(workflow)


include: "rules/ingest.smk"
include: "rules/derive.smk"
include: "rules/windows.smk"
include: "rules/train.smk"
include: "rules/predict.smk"


rule all:
    """Every entry of the config."""
    default_target: True
    input:
        campaign.targets,
