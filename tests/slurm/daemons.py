"""The first process in a cluster's namespaces. When it ends, the kernel ends all the others.

It starts the daemons, and then waits until its owner's end of standard input closes.
Arguments: the cluster's folder, the folder of Slurm's daemons, and the nodes' names.
"""

import shutil
import signal
import subprocess
import sys
from pathlib import Path

# The capabilities that set up the namespaces would let jobs ignore the modes of files.
_AS_PLAIN_USER = ("setpriv", "--inh-caps=-all", "--ambient-caps=-all")


def run(*command: str | Path) -> None:
    subprocess.run(command, stdin=subprocess.DEVNULL, stdout=sys.stderr, check=True)


def main(folder: Path, programs: Path, nodes: list[str]) -> None:
    run("ip", "link", "set", "lo", "up")
    # getaddrinfo gives no IPv4 address on a host whose only one is 127.0.0.1.
    run("ip", "address", "add", "127.0.0.2/8", "dev", "lo")
    run("mount", "--no-mtab", "--bind", folder / "hosts", "/etc/hosts")
    run("hostname", "login")
    run(*_AS_PLAIN_USER, programs / "slurmctld")
    for node in nodes:
        (folder / node).mkdir()
        named = ("unshare", "--uts", "sh", "-c", 'hostname "$0" && exec "$@"', node)
        slurmd = (programs / "slurmd", "-N", node, "-d", programs / "slurmstepd")
        run(*named, *_AS_PLAIN_USER, *slurmd)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # Orphans come to us, and need no waiting for.
    print("started", flush=True)
    sys.stdin.read()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
