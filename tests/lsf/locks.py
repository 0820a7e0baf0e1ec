from pathlib import Path


def local_locks(*kinds):
    """Variables under which `flock` (as on GPFS), or also `fcntl` (as on BeeGFS), does nothing."""
    return {
        "PYTHONPATH": str(Path(__file__).with_name("node")),
        "LSF_STAND_IN_LOCAL_LOCKS": " ".join(kinds),
    }
