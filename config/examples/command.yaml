# An unchanged argparse script under PBT. Its data is synthetic.
#   snakemake --cores all --configfile config/examples/command.yaml
sweeps:
  spirals:
    command: [python, config/examples/spirals.py, --lr, "{lr}", --epochs, "{end_step}", --out, "{checkpoint_dir}"]
    resume_args: [--resume, "{source_dir}/checkpoint.pth.tar"]
    steps_per_generation: 60
    metrics_from: {val_loss: 'val_loss: (\S+)'}
    evaluate:
      command: [python, config/examples/spirals.py, --test, --resume, "{source_dir}/checkpoint.pth.tar"]
      metrics_from: {test_loss: 'test_loss: (\S+)'}
    scheduler: pbt
    population: 2
    generations: 2
    metric: val_loss
    mode: min
    params:
      lr: {loguniform: [1e-3, 1e-1]}
    resources: {cpus: 2}
