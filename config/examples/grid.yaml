# No scheduler and no Ray: one frozen call per value. Add a value, and only that one runs.
# The script's data is synthetic.
#   snakemake --cores all --configfile config/examples/grid.yaml
sweeps:
  rates:
    command: python config/examples/spirals.py --lr {lr}
    metrics_from: {val_loss: 'val_loss: (\S+)'}
    grid: {params.lr: [0.003, 0.03]}
