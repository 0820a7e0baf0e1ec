# From a coarse grid to the fine one that it was averaged from, in the same year.
# Data: Met Office, Open Government Licence, from the iris-sample-data package.
#   snakemake --cores all --configfile config/examples/downscale.yaml
datasets:
  fine:
    files: "package:iris_sample_data/sample_data/{member}_north_america.nc"
    variables: air_temperature
  coarse: {from: fine, derive: config/examples/tasks.py:coarse}

windows:
  same_year: {dataset: coarse, target_dataset: fine, length: 1, lead: 0}

sweeps:
  downscale: {windows: same_year, trainer: forecast, params: {epochs: 4, lr: 0.01}}

predictions:
  held_out: {model: downscale}
