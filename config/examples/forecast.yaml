# From NetCDF files to forecasts of next year's air temperature over North America, by PBT and PB2.
#   snakemake --cores all --configfile config/examples/forecast.yaml
# Data: Met Office, Open Government Licence, from the iris-sample-data package.
# yaml-language-server: $schema=../schema.json
results: results

datasets:
  north_america:
    # Two scenarios, A1B and E1, of 240 annual steps. {member} names each.
    files: "package:iris_sample_data/sample_data/{member}_north_america.nc"
    variables: air_temperature

windows:
  annual:
    dataset: north_america
    length: [2, 4, 8, 16]  # one variant each, with no copy of the data
    split: {train: 0.7, val: 0.15, test: 0.15}  # in time order: the scenarios share 140 years

sweeps:
  pbt: &search
    windows: annual
    trainer: forecast  # or your own, as train.py:train
    scheduler: pbt
    population: 4
    generations: 6  # raise this later, and the same run continues
    metric: val_rmse
    mode: min
    variant: mutate  # the window length is searched along with the params
    params:
      lr: {loguniform: [1e-4, 1e-2]}
      width: {choice: [16, 32], mutate: false}  # drawn once, then travels with the weights
    resources: {cpus: 2, mem: 8GB, walltime: 30m}

  pb2:
    <<: *search
    scheduler: pb2
