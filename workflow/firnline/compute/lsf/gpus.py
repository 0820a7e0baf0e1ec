"""Which GPUs LSF granted on another host of a job.

LSF names the GPUs of task N in CUDA_VISIBLE_DEVICES<N>, and may set CUDA_VISIBLE_DEVICES itself on
each host. Under cgroups a host's GPUs are renumbered, and the first numbers are in ..._ORIG.
"""

import shlex
from collections.abc import Mapping

_VISIBLE = "CUDA_VISIBLE_DEVICES"

_FROM_TASKS = '[ -n "$CUDA_VISIBLE_DEVICES_ORIG" ] || export CUDA_VISIBLE_DEVICES={}\n'
# A host that shows no more GPUs than were granted needs no list.
_REQUIRED = """if [ -z "$CUDA_VISIBLE_DEVICES" ]; then
    if [ "$(ls /dev/nvidia[0-9]* 2> /dev/null | wc -l)" -ne {} ]; then
        echo "LSF does not say which GPUs of this host are the job's." \\
            "Ask for all the GPUs of each host, or use one node." >&2
        exit 1
    fi
fi
"""


def gpu_lines(host: str, environment: Mapping[str, str]) -> str:
    """`environment` is the job's, on its first host."""
    if not environment.get(_VISIBLE):
        return ""
    words = environment.get("LSB_MCPU_HOSTS", "").split()
    pairs = zip(words[::2], words[1::2], strict=True)
    tasks = [name for name, count in pairs for _ in range(int(count))]
    lists = [environment.get(f"{_VISIBLE}{n}") for n, name in enumerate(tasks, 1) if name == host]
    if devices := dict.fromkeys(each for text in lists if text for each in text.split(",")):
        return _FROM_TASKS.format(shlex.quote(",".join(devices)))
    return _REQUIRED.format(len(environment[_VISIBLE].split(",")))
