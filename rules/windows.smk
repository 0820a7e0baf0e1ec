# A dataset, or the user's own inputs, to window variants.


rule windows:
    input:
        campaign.needs("windows"),
    output:
        campaign.pattern("windows", "manifest.json"),
    threads: campaign.cpus("windows")
    params:
        job=campaign.job("windows"),
    shell:
        "{params.job.command:q} --threads {threads}"
