# Three months of Pacific sea surface temperature at once, given the season and the Southern
# Oscillation Index of those months. `next` lies past the end of the data.
# Data: Met Office (OSTIA) and the index for Darwin, from the iris-sample-data package.
#   snakemake --cores all --configfile config/examples/rollout.yaml
datasets:
  sea:
    files: "package:iris_sample_data/sample_data/ostia_monthly.nc"
    variables: surface_temperature
    region: {lon: [180, 270]}
  oscillation:
    files: "package:iris_sample_data/sample_data/SOI_Darwin.nc"
    variables: SOI_Darwin

windows:
  season_ahead: {dataset: sea, length: 3, horizon: 3, forcings: [season, oscillation]}

sweeps:
  rollout: {windows: season_ahead, trainer: forecast, params: {epochs: 20, batch_size: 8}}

predictions:
  held_out: {model: rollout}
  next: {model: rollout, split: latest}
