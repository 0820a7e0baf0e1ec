import os


def local_locks(*kinds):
    """Variables under which `flock` (as on GPFS), or also `fcntl` (as on BeeGFS), does nothing.

    With `refused`, locks fail outright, as on Lustre without `-o flock`.
    """
    return {
        "PYTHONPATH": os.path.join(os.path.dirname(__file__), "node"),
        "LSF_STAND_IN_LOCAL_LOCKS": " ".join(kinds),
    }
