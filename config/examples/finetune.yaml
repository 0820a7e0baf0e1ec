# Pre-train on an ensemble, then fine-tune on another dataset. It needs monthly `t2m` in
# data/ensemble/ and data/reanalysis/, such as ECMWF's CERA-20C and ERA5.
#   snakemake --cores all --configfile config/examples/finetune.yaml
datasets:
  ensemble: {files: data/ensemble/*.nc, variables: t2m, period: [1901, 1978]}
  reanalysis: {files: data/reanalysis/*.nc, variables: t2m}

windows:
  pretraining: {dataset: ensemble, length: 6}
  finetuning: {dataset: reanalysis, length: 6, statistics_from: pretraining}

sweeps:
  pretrain: {windows: pretraining, trainer: forecast, params: {batch_size: 128}}
  finetune: {windows: finetuning, init_from: pretrain, trainer: forecast, params: {lr: 3.0e-4}}

predictions:
  held_out: {model: finetune}
