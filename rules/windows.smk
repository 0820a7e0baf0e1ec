# Takes a dataset or the user's own files, and makes the variants that sweeps train on.


rule windows:
    """Split a dataset, index its windows and measure statistics, by scripts/windows.py."""
    input:
        dataset=campaign.input("dataset"),
        target_dataset=campaign.input("target_dataset"),
        forcings=campaign.input("forcings"),
        statistics_from=campaign.input("statistics_from"),
    output:
        manifest=campaign.file("windows", "manifest.json"),
    log:
        campaign.file("windows", "manifest.log"),
    wildcard_constraints:
        key=campaign.keys("windows"),
    threads: campaign.cpus
    resources:
        mem_mb=campaign.mem_mb,
        runtime=campaign.runtime,
        gpus=campaign.gpus,
    params:
        code=campaign.frozen_code,
        folder=campaign.folder,
        job=campaign.job("windows"),
    shell:
        "{campaign.python:q} -B {params.code:q} {params.folder:q} --part main"
        " --request {params.job.request.as_argument:q} --threads {threads}"


rule prepare:
    """Build each variant with the user's `prepare:` function, by scripts/prepare.py."""
    output:
        manifest=campaign.file("windows", "manifest.json"),
    log:
        campaign.file("windows", "manifest.log"),
    wildcard_constraints:
        key=campaign.keys("prepare"),
    threads: campaign.cpus
    resources:
        mem_mb=campaign.mem_mb,
        runtime=campaign.runtime,
        gpus=campaign.gpus,
    params:
        code=campaign.frozen_code,
        folder=campaign.folder,
        job=campaign.job("prepare"),
    shell:
        "{campaign.python:q} -B {params.code:q} {params.folder:q} --part main"
        " --request {params.job.request.as_argument:q} --threads {threads}"
