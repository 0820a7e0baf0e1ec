"""Reaching the other hosts of a job."""

import ipaddress
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from firnline.compute.batch.systems import batch_system
from firnline.compute.cluster.gpus import amd_lines
from firnline.core.errors import FirnlineError
from firnline.core.processes.lifeline import process_group

JOIN_VARIABLE = "FIRNLINE_JOIN_SECONDS"
_TETHER_VARIABLE = "FIRNLINE_TETHER"
_JOIN_SECONDS = 120
_LEAVE_SECONDS = 10
_DEBIAN_OWN_ADDRESS = "127.0.1.1"  # What its /etc/hosts gives for the host's own name.

# What a host sets for itself. All else is passed on, since the batch system may not.
_PER_HOST = re.compile(
    r".*_VISIBLE_DEVICES.*|HOST(NAME|TYPE)?|TMPDIR|(OLD)?PWD|SHLVL|_"
    r"|SHELLOPTS|BASHOPTS|E?UID|PPID|KRB5CCNAME|FIRNLINE_SCRATCH"
)
_OWN_GPUS = re.compile(r"(CUDA|HIP|ROCR)_VISIBLE_DEVICES(_ORIG)?")


def addresses(hosts: Sequence[str]) -> dict[str, str]:
    """Where the hosts reach each other. This host is the first."""
    if len(hosts) == 1:
        return {hosts[0]: "127.0.0.1"}
    found = {host: _address_of(host) for host in hosts}
    here, other = (ipaddress.ip_address(found[host]) for host in hosts[:2])
    if here.is_loopback and not other.is_loopback:  # As Debian's /etc/hosts has it.
        with socket.socket(type=socket.SOCK_DGRAM) as route:
            route.connect((str(other), 9))  # Picks a route, and sends nothing.
            found[hosts[0]] = route.getsockname()[0]
    return found


def public_address(host: str) -> str:
    """Where hosts that are not known yet can reach this one."""
    address = _address_of(host)
    if address != _DEBIAN_OWN_ADDRESS:
        return address
    is_up = {name: stats.isup for name, stats in psutil.net_if_stats().items()}
    own = (each for name, its in psutil.net_if_addrs().items() if is_up.get(name) for each in its)
    found = (each.address for each in own if each.family == socket.AF_INET)
    return next((each for each in found if not ipaddress.ip_address(each).is_loopback), address)


def _address_of(host: str) -> str:
    try:
        return socket.gethostbyname(host)
    except OSError as error:
        raise FirnlineError(
            f"The job has the host {host}, whose address is unknown on {socket.gethostname()} "
            f"({error}). Tell your administrators, or use `nodes: 1` and `jobs: 1`."
        ) from None


def join_seconds() -> float:
    return float(os.environ.get(JOIN_VARIABLE, _JOIN_SECONDS))


@dataclass(frozen=True)
class _Remote:
    host: str
    launcher: str
    process: subprocess.Popen[bytes]
    script: Path
    log: Path

    def last_words(self) -> str:
        lines = self.log.read_text(errors="replace").strip().splitlines()[-15:]
        return "".join(f"\n  {self.host}| {line}" for line in lines)


@contextmanager
def running_on(
    commands: Mapping[str, Sequence[str]],
    secrets: Mapping[str, str],
    joined: Callable[[], set[str]],
    address: str,
    scratch: Path,
) -> Iterator[None]:
    """Keep one command running on each host; enter when `joined()` names them all.

    Each gets `secrets` in its environment, starts in this working folder, which must be shared,
    and must end when its `tether()` says so. `address` is this host's.
    """
    remotes: list[_Remote] = []
    leaving, patience = threading.Event(), 2
    # Nothing is ever accepted. The connections break when this closes or its process is killed.
    anchor = socket.create_server((address, 0), backlog=len(commands) + 128)
    variables = {**secrets, _TETHER_VARIABLE: f"{address}:{anchor.getsockname()[1]}"}
    with process_group() as group:
        try:
            for host, command in commands.items():
                log = scratch / f"host-{len(remotes)}.log"
                remotes.append(_launch(host, command, variables, log, group))
            _await(remotes, joined)
            threading.Thread(target=_watch, args=(remotes, leaving), daemon=True).start()
            patience = _LEAVE_SECONDS
            try:
                yield
            except Exception:
                # Ray may miss a host before its launcher ends. That too is no fault of the run.
                if lost := _lost(remotes, joined()):
                    leaving.set()
                    _end_for_new_attempt(lost)
                raise
        finally:
            leaving.set()
            anchor.close()
            _dismiss(remotes, patience)


def tether() -> socket.socket:
    """On another host: a socket that turns readable when the job's first host is done or dead."""
    address, _, port = os.environ.pop(_TETHER_VARIABLE).partition(":")
    try:
        return socket.create_connection((address, int(port)), timeout=60)
    except OSError as error:
        sys.exit(f"The job's first host cannot be reached at {address}:{port}: {error}")


def _write_script(host: str, command: Sequence[str], variables: Mapping[str, str]) -> Path:
    """A private file, since arguments may go through a shell, and anyone can read them."""
    exports = [
        f"{name}={value}"
        for name, value in {**os.environ, **variables}.items()
        if name.isascii() and name.isidentifier()
        if not (_PER_HOST.fullmatch(name) or batch_system().sets_per_host(name))
    ]
    descriptor, path = tempfile.mkstemp(prefix=".host-", dir=os.getcwd())
    steps = (["export", *exports], ["cd", os.getcwd()], ["exec", *command])
    start = f"rm -f {shlex.quote(path)}\n{amd_lines()}{batch_system().gpu_lines(host)}"
    with open(descriptor, "wb") as script:
        script.write(os.fsencode(start + " && ".join(map(shlex.join, steps)) + "\n"))
    return Path(path)


def _launch(
    host: str, command: Sequence[str], variables: Mapping[str, str], log: Path, group: int
) -> _Remote:
    script = _write_script(host, command, variables)
    # It starts in this working folder, so a path that a shell would split is not needed.
    name = str(script) if shlex.quote(str(script)) == str(script) else script.name
    try:
        remote = batch_system().on_host(host, ["/bin/sh", name])
    except FirnlineError:
        script.unlink()
        raise
    # A launcher may carry this host's GPU numbers to the other, where they are someone else's.
    environment = {k: v for k, v in os.environ.items() if not _OWN_GPUS.fullmatch(k)}
    with log.open("wb") as output:
        process = subprocess.Popen(
            remote,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=environment,
            process_group=group,
        )
    return _Remote(host, remote[0], process, script, log)


def _await(remotes: list[_Remote], joined: Callable[[], set[str]]) -> None:
    seconds = join_seconds()
    deadline = time.monotonic() + seconds
    while True:
        present = joined()
        if ended := next((each for each in remotes if each.process.poll() is not None), None):
            raise FirnlineError(
                f"The host {ended.host} did not join the job's Ray: its {ended.launcher} "
                f"ended with status {ended.process.returncode}.{ended.last_words()}"
            )
        if not (absent := [remote for remote in remotes if remote.host not in present]):
            return
        if time.monotonic() > deadline:
            raise FirnlineError(
                f"The host {', '.join(each.host for each in absent)} did not join the job's Ray "
                f"within {seconds:g} seconds. Launch again; if hosts here are slow to start "
                f"Python, export a larger {JOIN_VARIABLE}.{absent[0].last_words()}"
            )
        time.sleep(0.2)


def _watch(remotes: list[_Remote], leaving: threading.Event) -> None:
    """Trials that wait for a lost host would wait for ever, so end the job for a new attempt."""
    while not leaving.wait(1):
        if lost := _lost(remotes, {remote.host for remote in remotes}):
            _end_for_new_attempt(lost)
            return


def _lost(remotes: list[_Remote], present: set[str]) -> _Remote | None:
    gone = (each for each in remotes if each.host not in present or each.process.poll() is not None)
    return next(gone, None)


def _end_for_new_attempt(lost: _Remote) -> None:
    print(f"The host {lost.host} is lost.{lost.last_words()}", file=sys.stderr)
    os.kill(os.getpid(), signal.SIGTERM)


def _dismiss(remotes: list[_Remote], seconds: float) -> None:
    for remote in remotes:
        remote.script.unlink(missing_ok=True)
    deadline = time.monotonic() + seconds
    for remote in remotes:
        try:
            remote.process.wait(max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            remote.process.kill()
            remote.process.wait()
