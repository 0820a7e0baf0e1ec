# Climate files to one Zarr store. Only a large dataset has scan and block jobs.


rule scan:
    output:
        campaign.pattern("datasets", "scan.json"),
    threads: campaign.cpus("datasets")
    params:
        job=campaign.job("datasets", "scan"),
    shell:
        "{params.job.command:q} --threads {threads}"


rule ingest_block:
    input:
        campaign.needs("datasets", "block-{block}"),
    output:
        campaign.pattern("datasets", "block-{block,[0-9]+}.json"),
    threads: campaign.cpus("datasets")
    params:
        job=campaign.job("datasets", "block-{block}"),
    shell:
        "{params.job.command:q} --threads {threads}"


rule ingest:
    input:
        campaign.needs("datasets"),
    output:
        campaign.pattern("datasets", "manifest.json"),
    threads: campaign.cpus("datasets")
    params:
        job=campaign.job("datasets"),
    shell:
        "{params.job.command:q} --threads {threads}"
