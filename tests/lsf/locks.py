import os


def local_locks(*kinds):
    """Variables under which `flock` (as on GPFS), or also `fcntl` (as on BeeGFS), does nothing."""
    return {
        "PYTHONPATH": os.path.join(os.path.dirname(__file__), "node"),
        "LSF_STAND_IN_LOCAL_LOCKS": " ".join(kinds),
    }
