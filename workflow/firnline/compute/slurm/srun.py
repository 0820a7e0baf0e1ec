"""`srun` in a user's job script, which is one call and no longer the whole job.

The real one would give a trial all the job's GPUs, may start it on another node, and is missing
under another profile. So a single task that asks for nothing but a place is started where it is.
"""

import re
import shutil
from collections.abc import Iterable

_PLACING = (
    "cpus-per-task cpu-bind cpu_bind gres gpus gpus-per-node gpus-per-task gpu-bind mem mem-per-cpu"
    " hint distribution"
)
_WITH_VALUE = "|".join(f"--{name}" for name in _PLACING.split())

_FUNCTION = f"""
srun() {{
    local words=("$@")
    while [ "${{SLURM_NTASKS:-1}}:${{SLURM_JOB_NUM_NODES:-1}}" = 1:1 ]; do
        case "${{1-}}:${{2-}}" in
            -[nN]:1|--ntasks:1|--nodes:1|--ntasks-per-node:1) shift 2; continue ;;
        esac
        case "${{1-}}" in
            -[nN]1|--ntasks=1|--nodes=1|--ntasks-per-node=1|--export=ALL) shift ;;
            -[lu]|--label|--unbuffered|--exclusive|--exact|--overlap) shift ;;
            -K*|--kill-on-bad-exit*) shift ;;
            -c|{_WITH_VALUE}) shift 2 || break ;;
            -c*|{_WITH_VALUE.replace("|", "=*|")}=*) shift ;;
            -*|"") break ;;
            *) "$@"; return ;;
        esac
    done
    command srun "${{words[@]}}"
}}
"""


def srun_function(is_own_job: bool, scripts: Iterable[str]) -> str:
    """Bash code. On a login node there is none, since srun would ask for a node there."""
    if is_own_job:
        return _FUNCTION
    is_job_script = any(re.search(r"(?m)^#SBATCH", script) for script in scripts)
    return _FUNCTION if is_job_script and not shutil.which("srun") else ""
