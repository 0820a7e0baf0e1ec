# Takes climate files, and makes one Zarr store. Each job runs a frozen scripts/ingest.py.


rule scan:
    """Read the headers of a large archive, check them and lay out its store."""
    output:
        survey=campaign.file("datasets", "scan.json"),
    log:
        campaign.file("datasets", "scan.log"),
    threads: campaign.cpus
    resources:
        mem_mb=campaign.mem_mb,
        runtime=campaign.runtime,
        gpus=campaign.gpus,
    params:
        code=campaign.frozen_code,
        folder=campaign.folder,
        job=campaign.job("scan", "scan"),
    shell:
        "{campaign.python:q} -B {params.code:q} {params.folder:q} --part scan"
        " --request {params.job.request.as_argument:q} --threads {threads}"


rule ingest_block:
    """Write one share of a large archive's shards."""
    input:
        scan=campaign.scan,
    output:
        block=campaign.file("datasets", "block-{block}.json"),
    log:
        campaign.file("datasets", "block-{block}.log"),
    wildcard_constraints:
        block="[0-9]+",
    threads: campaign.cpus
    resources:
        mem_mb=campaign.mem_mb,
        runtime=campaign.runtime,
        gpus=campaign.gpus,
    params:
        code=campaign.frozen_code,
        folder=campaign.folder,
        job=campaign.job("ingest_block", "block-{block}"),
    shell:
        "{campaign.python:q} -B {params.code:q} {params.folder:q} --part block-{wildcards.block}"
        " --request {params.job.request.as_argument:q} --threads {threads}"


rule ingest:
    """Finish a dataset's store. For a small archive this job also scans and writes it."""
    input:
        blocks=campaign.blocks,
    output:
        manifest=campaign.file("datasets", "manifest.json"),
    log:
        campaign.file("datasets", "manifest.log"),
    wildcard_constraints:
        key=campaign.keys("ingest"),
    threads: campaign.cpus
    resources:
        mem_mb=campaign.mem_mb,
        runtime=campaign.runtime,
        gpus=campaign.gpus,
    params:
        code=campaign.frozen_code,
        folder=campaign.folder,
        job=campaign.job("ingest"),
    shell:
        "{campaign.python:q} -B {params.code:q} {params.folder:q} --part main"
        " --request {params.job.request.as_argument:q} --threads {threads}"
