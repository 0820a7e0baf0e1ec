"""A network of a test's own, with nothing in it but loopback."""

import functools
import shutil
import subprocess

_UNSHARE = ["unshare", "--map-root-user", "--net", "/bin/sh", "-c"]


@functools.cache
def isolating_prefix():
    """Words to put before a command. None where this user may not make a namespace."""
    ip = shutil.which("ip") or shutil.which("ip", path="/usr/sbin:/sbin")
    if not ip or not shutil.which("unshare"):
        return None
    prefix = [*_UNSHARE, f'{ip} link set lo up && exec "$@"', "sh"]
    return None if subprocess.run([*prefix, "true"], capture_output=True).returncode else prefix
