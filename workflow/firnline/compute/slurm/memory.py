"""Whether the kernel has killed one of this job's processes for memory.

Slurm lets the rest of such a job go on, and calls it OUT_OF_MEMORY only once it has ended.
"""

import re
from contextlib import suppress
from pathlib import Path

OWN_CGROUPS = Path("/proc/self/cgroup")
CGROUPS = Path("/sys/fs/cgroup")


def has_lost_a_process() -> bool:
    with suppress(OSError):
        # Only a step's own cgroup counts. Any other has the kills of other jobs too.
        lines = re.findall(r"(?m)^\d+:(memory|):/(.*/step_.*)$", OWN_CGROUPS.read_text())
        for controller, path in lines:
            counts = "memory.oom_control" if controller else "memory.events"  # Version 1 or 2.
            text = (CGROUPS / controller / path / counts).read_text()
            return bool(re.search(r"(?m)^oom_kill [1-9]", text))
    return False
