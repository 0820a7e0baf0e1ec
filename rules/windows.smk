# A dataset, or the user's own inputs, to window variants.


rule windows:
    input:
        campaign.needs("windows"),
    output:
        campaign.pattern("windows", "manifest.json"),
    wildcard_constraints:
        key=campaign.keys("windows"),
    threads: campaign.cpus("windows")
    params:
        job=campaign.job("windows"),
    shell:
        "{params.job.command:q} --threads {threads}"


rule prepare:
    input:
        campaign.needs("windows"),
    output:
        campaign.pattern("windows", "manifest.json"),
    wildcard_constraints:
        key=campaign.keys("prepare"),
    threads: campaign.cpus("windows")
    params:
        job=campaign.job("windows"),
    shell:
        "{params.job.command:q} --threads {threads}"
