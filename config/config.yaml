# The demo: forecast a weather station's air temperature six hours ahead. Every setting is in
# schema.json, and in docs/ of Firnline's repository. For NetCDF files see examples/forecast.yaml.
# Data: Schwingbach station, Chair of Landscape, Water and Biogeochemical Cycles, Justus Liebig
# University Giessen, from the spotpy package.
# yaml-language-server: $schema=schema.json
results: results

windows:
  hourly:
    prepare: config/examples/weather.py:build
    inputs: package:spotpy/examples/cmf_data/driver_data_site24.csv
    length: [3, 24]  # hours of history: one variant each, searched along with the params

sweeps:
  search: &search
    windows: hourly
    trainer: config/examples/weather.py:train
    evaluate: config/examples/weather.py:test
    scheduler: halving  # or pbt, pb2
    population: 36
    survivors: {1: 12, 3: 4}  # how many go on after generations 1 and 3
    generations: 12  # raise this later, and the same run continues
    decay_over: 12
    metric: val_rmse
    mode: min
    params:
      lr: {loguniform: [1e-5, 1], decay: cosine}
      weight_decay: {loguniform: [1e-3, 10]}
      width: {choice: [8, 32, 128], mutate: false}  # drawn once, then travels with the weights
    resources: {cpus: 2, mem: 8GB, walltime: 30m}

  control:  # as many calls, spent on 8 trials that all train to the end
    <<: *search
    scheduler: random
