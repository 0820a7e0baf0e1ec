"""`python -m tests.slurm COMMAND` runs a command, such as `bash`, with a Slurm of its own."""

import signal
import subprocess
import sys

from tests.debian import Unavailable
from tests.slurm.cluster import Cluster, without_slurm_variables

if len(sys.argv) < 2:
    sys.exit(__doc__)
try:
    with Cluster() as cluster:
        signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for the command.
        sys.exit(subprocess.call(sys.argv[1:], env=without_slurm_variables() | cluster.environment))
except Unavailable as reason:
    sys.exit(str(reason))
