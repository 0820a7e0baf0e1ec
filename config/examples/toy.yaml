# A trainer that is a function, under both schedulers and the control.
#   snakemake --cores all --configfile config/examples/toy.yaml
sweeps:
  toy:
    trainer: config/examples/toy.py:train
    grid: {scheduler: [pbt, pb2, random]}
    population: 2
    generations: 25
    metric: q
    mode: max
    params:
      h0: {uniform: [0, 1]}
      h1: {uniform: [0, 1]}
    start: [{h0: 1, h1: 0}, {h0: 0, h1: 1}]  # alone, each gets stuck at 0.39
    resample_probability: 0.5
