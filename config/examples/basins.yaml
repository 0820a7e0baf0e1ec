# One model for many basins: each one's flow from three weeks of its rain, and from its attributes.
# The gauges are synthetic; basins.py writes them.
#   snakemake --cores all --configfile config/examples/basins.yaml
datasets:
  basins:
    files: "config/examples/basins/gauges/{station}.csv"
    variables: [rain, flow]
    units: {rain: mm/day, flow: mm/day, area: km2, slope: "%"}
    static: [area, slope]
    static_files: config/examples/basins/attributes.csv
    synthetic: true

windows:
  regional:
    dataset: basins
    per_station: true
    inputs: [rain, area, slope]
    targets: flow
    length: 21
    lead: 0
    split: {train: [[2001, 2002], [2004, 2004]], val: 2003, test: 2005}

sweeps:
  flow: {windows: regional, trainer: forecast, params: {epochs: 8, batch_size: 128, lr: 0.01}}

predictions:
  held_out: {model: flow}
