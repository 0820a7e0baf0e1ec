"""A job for the tests of ray_session. It tells what it saw, then waits to be told to end."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from firnline.compute.cluster.allocation import granted
from firnline.compute.cluster.ray_session import ray_session
from firnline.core.errors import FirnlineError
from firnline.core.processes import signals
from firnline.core.records.models import Request


def look_around():
    import planted
    import ray

    # The worst that a trainer leaves behind: no parent, no group, no session.
    stray = subprocess.run(
        "setsid sleep 1000 > /dev/null 2>&1 & echo $!", shell=True, capture_output=True
    )
    return {
        "node": ray.util.get_node_ip_address(),
        "host": os.environ.get("LSF_STAND_IN_HOST"),
        "home": os.environ["HOME"],
        "gpus": os.environ.get("CUDA_VISIBLE_DEVICES"),
        "planted": planted.__file__,
        "stray": int(stray.stdout),
        "scratch": os.environ["FIRNLINE_SCRATCH"],
    }


def main(folder, gpus):
    signals.catch_termination()
    # As a job does for its frozen copy: after its start, so that LSF knows nothing of it.
    os.environ["PYTHONPATH"] = str(folder / "it's a $place")
    (folder / "it's a $place").mkdir()
    (folder / "it's a $place" / "planted.py").touch()
    (folder / "a (shared) folder").mkdir()
    os.chdir(folder / "a (shared) folder")
    with ray_session(granted(Request(gpus=gpus), 1)):
        import psutil
        import ray

        addresses = sorted(node["NodeManagerAddress"] for node in ray.nodes())
        task = ray.remote(num_gpus=gpus)(look_around)
        token = Path(os.environ["RAY_AUTH_TOKEN_PATH"])
        seen = {
            "workers": ray.get(
                [task.options(resources={f"node:{a}": 0.01}).remote() for a in addresses]
            ),
            "resources": ray.cluster_resources(),
            "address": ray.get_runtime_context().gcs_address,
            "token": token.read_text(),
            "token_mode": token.stat().st_mode & 0o777,
            "driver": os.getpid(),
            "started": [child.pid for child in psutil.Process().children(recursive=True)],
        }
        (folder / "part").write_text(json.dumps(seen))
        (folder / "part").rename(folder / "seen.json")
        while not (folder / "end").exists():
            time.sleep(0.05)


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]), int(sys.argv[2]))
    except FirnlineError as error:
        sys.exit(str(error))
    except signals.Terminated as ended:
        sys.exit(128 + ended.number)
