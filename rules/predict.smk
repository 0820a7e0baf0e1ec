# Takes a run's winner and windows, and makes a Zarr store of forecasts in physical units.


rule predict:
    """Forecast the windows of a split with one run's winner, by scripts/predict.py."""
    input:
        windows=campaign.input("windows"),
        model=campaign.input("model"),
    output:
        manifest=campaign.file("predictions", "manifest.json"),
    log:
        campaign.file("predictions", "manifest.log"),
    threads: campaign.cpus
    resources:
        mem_mb=campaign.mem_mb,
        runtime=campaign.runtime,
        gpus=campaign.gpus,
    params:
        code=campaign.frozen_code,
        folder=campaign.folder,
        job=campaign.job("predict"),
    shell:
        "{campaign.python:q} -B {params.code:q} {params.folder:q} --part main"
        " --request {params.job.request.as_argument:q} --threads {threads}"
