# An agent learns to run a reservoir from maps of rain, in a few minutes on two cores:
#
#     snakemake --cores all --configfile config/examples/reservoir.yaml
#
# The storms are synthetic; storms.py wrote them. See docs/rl.md.

datasets:
  synthetic_storms:
    files: config/examples/storms/synthetic_{member}.nc
    variables: [pr]
    synthetic: true

windows:
  synthetic_storms:
    dataset: synthetic_storms
    length: 2
    split:
      by: member
      train: [m1, m2, m3, m4, m5, m6, m7, m8]
      val: [m9, m10]
      test: [m11, m12]

sweeps:
  synthetic_reservoir:
    windows: synthetic_storms
    trainer: reservoir
    scheduler: pbt
    population: 4
    generations: 6
    metric: val_cost
    mode: min
    seed: 0
    params:
      lr: {loguniform: [1.0e-3, 5.0e-3]}
      entropy_coeff: {loguniform: [0.01, 0.05]}
      lambda_: {uniform: [0.1, 0.6]}
    rllib:
      env_config:                     # volumes are in days of mean inflow
        catchment: {lat: [42, 44], lon: [10, 12]}
        capacity: 15
        demand: 0.7
        safe_release: 2.5
        flood_cost: 0.6
    resources: {cpus: 2, mem: 4GB, walltime: 30m}
