# This site's Slurm. Every setting is optional; `firnline doctor --profile slurm` shows each job's request.
# A dataset or sweep can replace any but the last three, as in `resources: {slurm: {partition: long}}`.
# Values are text: `$` and `~` mean something only in `setup`, whose lines are shell code.

# partition: normal
# gpu_partition: gpu          # for jobs with GPUs
# account: my-allocation
# qos: long
# constraint: avx2

# mem_per: node               # or cpu, where the site wants --mem-per-cpu; or none, where it takes no request for memory
# max_mem: 64GB               # a job killed for memory gets twice as much, up to this; by default 4 times its request
# max_attempts: 3             # attempts in a row that may hit the wall time or be pre-empted without progress

# gpu_type: a100
# gpu_args: ["--gres=gpu:{gpus}"]         # on some sites: ["--gpus-per-node={gpus}"]

# setup:                      # run by bash on the node, before the job
#   - module load cuda
# extra_args: [--exclude=node17]          # for sbatch, one argument to an item

# max_array: 1000             # the largest job array; by default what MaxArraySize allows. 0 turns arrays off
# command_timeout: 60         # seconds before a call of sbatch, squeue or sacct is cut off
# settle_time: 15             # seconds that a job's files may take to show after squeue has forgotten it
