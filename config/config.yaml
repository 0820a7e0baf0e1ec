# The demo: forecast a weather station's air temperature six hours ahead. Every setting is in
# schema.json, and in docs/ of Firnline's repository. For NetCDF files see examples/forecast.yaml.
# Data: Schwingbach station, Chair of Landscape, Water and Biogeochemical Cycles, Justus Liebig
# University Giessen, from the spotpy package.
# yaml-language-server: $schema=schema.json
results: results

datasets:
  raw:
    files: package:spotpy/examples/cmf_data/driver_data_site24.csv
    variables: [airtemp_degC, rain_mmday, airpressure_hPa, solarrad_Wm2, relhum_perc, windspeed_ms]
    units: {airtemp_degC: degC, rain_mmday: mm/day, airpressure_hPa: hPa, solarrad_Wm2: W/m2,
            relhum_perc: "%", windspeed_ms: m/s}
  station: {from: raw, derive: "config/examples/weather.py:mend_dates"}

windows:
  hourly:
    dataset: station
    length: [3, 24]  # hours of history: one variant each, searched along with the params
    lead: 6
    targets: airtemp_degC
    transform: {rain_mmday: log1p+standardize}
    forcings: [time_of_day, season]
    split: {train: 0.6, val: 0.2, test: 0.2}

predictions:
  ensemble:  # the mean of the four best trials of the search below, at no cost in training
    model: search
    ensemble: 4
    predictor: config/examples/weather.py:load
    scores: [rmse, mae, crps]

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
    resources: {cpus: 2, mem: 4GB, walltime: 30m}

  control:  # as many calls, spent on 8 trials that all train to the end
    <<: *search
    scheduler: random
