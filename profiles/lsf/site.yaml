# This site's LSF. Every setting is optional; `firnline doctor` shows the request that each job gets.
# A dataset or sweep can replace any but the last three, as in `resources: {lsf: {queue: long}}`.
# Values are text: `$` and `~` mean something only in `setup`, whose lines are shell code.

# queue: normal
# gpu_queue: gpu              # for jobs with GPUs
# project: my-allocation

# mem_per: host               # or task; by default what `bparams -a` says of RESOURCE_RESERVE_PER_TASK
# mem_unit: auto              # from LSF_UNIT_FOR_LIMITS in lsf.conf. Or KB, MB, GB, TB; or suffix, to write 8192MB
# max_mem: 64GB               # a job killed for memory gets twice as much, up to this; by default 4 times its request
# max_attempts: 3             # attempts in a row that may hit the wall time or be pre-empted without progress

# gpu_args: [-gpu, "num={gpus}/host:mode=shared:j_exclusive=yes"]    # on older sites: [-R, "rusage[ngpus_physical={gpus}]"]

# setup:                      # run by bash on the node, before the job
#   - module load cuda
# extra_args: [-G, my-group, -R, "select[avx2]"]                # for bsub, one argument to an item

# max_array: 1000             # the largest job array; by default LSF's MAX_JOB_ARRAY_SIZE. 0 turns arrays off
# command_timeout: 60         # seconds before a call of bsub, bjobs or bhist is cut off
# settle_time: 15             # seconds that a new job may take to show in bjobs; raise it with MBD_REFRESH_TIME
