# A river's flow from two months of weather up to that day. It needs a daily series in data/river/
# with these variables, such as that of the Salmon River in Ouranos's raven-testdata.
#   snakemake --cores all --configfile config/examples/river.yaml
datasets:
  basin:
    files: data/river/*.nc
    variables: [rain, snow, tmin, tmax, qobs]
    missing: {qobs: -1.2345}

windows:
  weather:
    dataset: basin
    inputs: [rain, snow, tmin, tmax]
    targets: qobs
    length: 60
    lead: 0
    forcings: season

sweeps:
  flow: {windows: weather, trainer: forecast, params: {epochs: 3, batch_size: 128, width: 32}}

predictions:
  held_out: {model: flow}
