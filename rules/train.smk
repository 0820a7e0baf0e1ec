# Window variants to checkpoints, their ledger and their lineage.


rule train:
    input:
        campaign.needs("sweeps"),
    output:
        campaign.pattern("sweeps", "lineage-g{generations,[0-9]+}.json"),
    threads: campaign.cpus("sweeps")
    params:
        job=campaign.job("sweeps"),
    shell:
        "{params.job.command:q} --threads {threads}"
