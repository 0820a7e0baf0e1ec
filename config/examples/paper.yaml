# From files to a paper's tables: a search, a refit on five folds, an ablation and an ensemble.
# docs/paper.md walks through it. The gauges are synthetic; basins.py writes them.
#   snakemake --cores all --configfile config/examples/paper.yaml
datasets:
  basins:
    files: "config/examples/basins/gauges/{station}.csv"
    variables: [rain, flow]
    units: {rain: mm/day, flow: mm/day}
    synthetic: true

windows:
  tuning: &windows
    dataset: basins
    per_station: true
    inputs: [rain, flow]
    targets: flow
    length: [3, 14]
    horizon: 3
    split: {train: [2001, 2003], val: 2004, test: 2005}
  folded: &folded
    <<: *windows
    split: {folds: 5, by: station, test: 2005}
  flow_only:
    <<: *folded
    inputs: flow

sweeps:
  search:
    windows: tuning
    trainer: forecast
    scheduler: pbt
    population: 4
    generations: 2
    metric: val_rmse
    mode: min
    params: {lr: {loguniform: [1e-3, 3e-2]}, epochs: 1, batch_size: 128}
  final:
    params_from: search
    windows: folded
  ablation:
    params_from: search
    windows: folded
    cases: {full: {}, no_rain: {windows: flow_only}}

predictions:
  held_out: {model: final, ensemble: 5, scores: [rmse, nse, crps]}
