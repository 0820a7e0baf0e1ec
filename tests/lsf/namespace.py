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


NEAR, FAR = "10.77.0.1", "10.77.0.2"
_TWO_HOSTS = f"""set -e
PATH=$PATH:/usr/sbin:/sbin
unshare --net sleep 3600 &
far=$!
trap 'kill $far' EXIT
while [ "$(readlink /proc/$far/ns/net)" = "$(readlink /proc/$$/ns/net)" ]; do sleep 0.01; done
export LSF_STAND_IN_ENTER="nsenter --target $far --net"
ip link add near type veth peer name far netns $far
ip address add {NEAR}/24 dev near
ip link set near up
$LSF_STAND_IN_ENTER sh -c 'ip address add {FAR}/24 dev far; ip link set far up; ip link set lo up'
"$@"
"""


@functools.cache
def two_host_prefix():
    """Likewise for NEAR, with one wire to a second namespace, FAR, where blaunch starts tasks."""
    if not isolating_prefix():
        return None
    prefix = [*isolating_prefix(), "/bin/sh", "-c", _TWO_HOSTS, "sh"]
    return None if subprocess.run([*prefix, "true"], capture_output=True).returncode else prefix
