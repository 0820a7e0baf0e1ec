# Ray Train with two workers in each trial, and the window length searched. See docs/ray.md.
# The table is synthetic: each user's daily minutes are a constant plus noise.
#   snakemake --cores all --configfile config/examples/ray_train.yaml
windows:
  per_user:
    prepare: config/examples/ray_train.py:build
    inputs: config/examples/synthetic_events.csv
    length: [2, 16]
    resources: {cpus: 2}

sweeps:
  synthetic_minutes:
    windows: per_user
    trainer: config/examples/ray_train.py:train
    variant: mutate
    scheduler: pbt
    population: 2
    generations: 2
    metric: val_rmse
    mode: min
    params:
      lr: {loguniform: [0.05, 0.5]}
    resources: {per_trial: {workers: 2}}
