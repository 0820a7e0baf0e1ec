# Data that is not a climate grid: your own preprocessing, with its window length searched.
# The table is synthetic: each user's daily minutes are a constant plus noise.
#   snakemake --cores all --configfile config/examples/prepare.yaml
windows:
  per_user:
    prepare: config/examples/sequences.py:build
    inputs: config/examples/synthetic_events.csv
    length: [2, 16]
    resources: {cpus: 2}

sweeps:
  synthetic_minutes:
    windows: per_user
    trainer: config/examples/sequences.py:train
    variant: mutate
    scheduler: pbt
    population: 4
    generations: 5
    metric: val_rmse
    mode: min
    params:
      lr: {loguniform: [0.05, 1.5]}
