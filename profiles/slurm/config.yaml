# `snakemake --profile slurm` works with this profile as it is on a default Slurm site.
# The partition, account, GPU type, set-up lines and extra sbatch arguments are in site.yaml.
executor: firnline
firnline-system: slurm
firnline-site: site.yaml

# The job limit: how many jobs one launch keeps pending or running.
jobs: 1000

# The longest pause between two calls of squeue. Just after a submission it is one second.
seconds-between-status-checks: 30

# How many seconds a file written on a compute node may take to show on this one.
latency-wait: 60

# One failed sweep does not stop the others.
keep-going: true

# The executor calls sbatch one at a time, so Snakemake need not pace it as well.
max-jobs-per-timespan: 100000/1s
