"""The campaign as Snakemake sees it. Only this and the executor reach past Snakemake's API."""
