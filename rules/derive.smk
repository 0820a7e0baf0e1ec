# Takes datasets, and makes another with the user's own function.


rule derive:
    """Store what the user's `derive:` function makes of datasets, by scripts/derive.py."""
    input:
        datasets=campaign.input("from"),
    output:
        manifest=campaign.file("datasets", "manifest.json"),
    log:
        campaign.file("datasets", "manifest.log"),
    wildcard_constraints:
        key=campaign.keys("derive"),
    threads: campaign.cpus
    resources:
        mem_mb=campaign.mem_mb,
        runtime=campaign.runtime,
        gpus=campaign.gpus,
    params:
        code=campaign.frozen_code,
        folder=campaign.folder,
        job=campaign.job("derive"),
    shell:
        "{campaign.python:q} -B {params.code:q} {params.folder:q} --part main"
        " --request {params.job.request.as_argument:q} --threads {threads}"
