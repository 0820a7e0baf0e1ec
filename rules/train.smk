# Takes window variants and starting weights, and makes checkpoints, their ledger and lineage.


rule train:
    """Train one run of a sweep and evaluate its winner, by scripts/train.py."""
    input:
        windows=campaign.input("windows"),
        init_from=campaign.input("init_from"),
        params_from=campaign.input("params_from"),
        start=campaign.input("start"),
    output:
        lineage=campaign.file("sweeps", "lineage-g{generations}.json"),
    log:
        campaign.file("sweeps", "lineage-g{generations}.log"),
    wildcard_constraints:
        generations="[0-9]+",
    threads: campaign.cpus
    resources:
        mem_mb=campaign.mem_mb,
        runtime=campaign.runtime,
        gpus=campaign.gpus,
    params:
        code=campaign.frozen_code,
        folder=campaign.folder,
        job=campaign.job("train"),
    shell:
        "{campaign.python:q} -B {params.code:q} {params.folder:q} --part main"
        " --request {params.job.request.as_argument:q} --threads {threads}"
