"""On PYTHONPATH, this makes each process a node whose locks of some kinds reach no other."""

import errno
import fcntl
import os

LOCAL = os.environ.get("LSF_STAND_IN_LOCAL_LOCKS", "").split()
RECORD_LOCKS = (fcntl.F_SETLK, fcntl.F_SETLKW, 37, 38)
real = fcntl.fcntl

if "flock" in LOCAL:
    fcntl.flock = lambda descriptor, operation: None
if "fcntl" in LOCAL:
    fcntl.fcntl = lambda file, what, given=0: (
        given if what in RECORD_LOCKS else real(file, what, given)
    )


def refuse(file, what, given=0):
    if what in RECORD_LOCKS:
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))
    return real(file, what, given)


if "refused" in LOCAL:
    fcntl.fcntl = refuse
