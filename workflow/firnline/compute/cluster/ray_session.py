"""The one place where Ray starts: private, within the job's CPUs, contacting nothing outside."""

import json
import logging
import os
import secrets
import select
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from firnline.compute.cluster import hosts
from firnline.compute.cluster.allocation import Allocation
from firnline.compute.cluster.meter import measuring_further_host
from firnline.compute.cluster.slots import RESERVED_CPU
from firnline.core.errors import FirnlineError
from firnline.core.processes import signals
from firnline.core.processes.lifeline import MARK, process_group

# Ray puts about 70 characters after this folder's name, and socket paths end at 107 bytes.
_LONGEST_TEMP = 20

STORE_BYTES = 200 << 20

# One per process, because Ray keeps the first token that it reads.
TOKEN = secrets.token_hex(32)
TOKEN_VARIABLE = "FIRNLINE_RAY_TOKEN"
_RANK = "firnline-host"

# Ray gives its daemons a fixed 30 seconds, which a busy host or a cold file system can outlast.
_START_ATTEMPTS = 3
_TOO_SLOW = ("timed out during startup", "Timed out waiting for file")

_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "file:///dev/null",
    # Despite its name, this stops Ray from rewriting 127.0.0.1 to the outward address.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_ENABLE_AUTO_CONNECT": "0",
    "RAY_AUTH_MODE": "token",
    # A batch system limits memory per job; Ray's monitor would judge by the whole host.
    "RAY_memory_monitor_refresh_ms": "0",
    # Ray would start an idle worker for each CPU. Those lack the job's variables, so stay unused.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
}


def prepare_environment() -> None:
    """Set what Ray reads when it is imported. Call this before any `import ray`."""
    if "ray" in sys.modules and any(os.environ.get(k) != v for k, v in _SETTINGS.items()):
        raise FirnlineError(
            "Ray was imported before Firnline could keep it off the network. Enter ray_session() "
            "before you import ray."
        )
    os.environ.update(_SETTINGS)
    for inherited in ("RAY_ADDRESS", "RAY_AUTH_TOKEN"):
        os.environ.pop(inherited, None)


@contextmanager
def ray_session(
    allocation: Allocation, *, store_bytes: int = STORE_BYTES, **options: Any
) -> Iterator[None]:
    """Run a Ray of this job's own on all its hosts, and leave no process or file of it behind.

    `options` are more of `ray.init`'s, for the first host.
    """
    prepare_environment()
    addresses = hosts.addresses(list(allocation.hosts))
    if allocation.has_peers:
        addresses = {allocation.host: hosts.public_address(allocation.host)}
    with _private_folder(TOKEN) as private:
        before = set(psutil.Process().children(recursive=True))
        try:
            _start_head(allocation, next(iter(addresses.values())), private, store_bytes, options)
            with _other_hosts(allocation, addresses, private, store_bytes):
                yield
        finally:
            _end(set(psutil.Process().children(recursive=True)) - before)


@contextmanager
def _private_folder(token: str) -> Iterator[Path]:
    """Ray's HOME and temporary folder. Processes started in the block end with it."""
    temp = tempfile.gettempdir()
    private = Path(
        tempfile.mkdtemp(prefix="fl", dir=temp if len(temp) <= _LONGEST_TEMP else "/tmp")
    )
    with process_group(scratch=private):
        # Unless this file is in its HOME, Ray asks cloud metadata addresses where it runs, and
        # does so before it reads RAY_USAGE_STATS_ENABLED.
        (private / "ray_bootstrap_config.yaml").write_text("{}")
        (private / "token").touch(0o600)
        (private / "token").write_text(token)
        os.environ["RAY_AUTH_TOKEN_PATH"] = str(private / "token")
        os.environ[MARK] = str(private)
        # Without this, Ray's processes write their titles over the variables that identify them.
        os.environ["SPT_NOENV"] = "1"
        try:
            yield private
        finally:
            os.environ.pop(MARK, None)


def is_ours(options: Mapping[str, Any]) -> bool:
    """Whether these arguments of `ray.init` come from `ray_session`."""
    return _RANK in (options.get("labels") or {})


def _start_head(
    allocation: Allocation, address: str, private: Path, store_bytes: int, options: dict[str, Any]
) -> None:
    home = os.path.expanduser("~")
    environment = dict(options.get("runtime_env") or {})
    environment["env_vars"] = {"HOME": home, **environment.get("env_vars", {})}
    usual = {"num_gpus": allocation.gpus, "object_store_memory": store_bytes}
    usual |= {"log_to_driver": False, "logging_level": logging.ERROR}
    fixed = {
        "address": "local",
        "num_cpus": allocation.cpus,
        "resources": {**(options.get("resources") or {}), RESERVED_CPU: allocation.cpus},
        "include_dashboard": False,
        "runtime_env": environment,
        "labels": {_RANK: "0"},
        "_node_ip_address": address,
        "_temp_dir": str(private),
    }
    os.environ["HOME"] = str(private)
    try:
        _init({**usual, **options, **fixed})
    finally:
        os.environ["HOME"] = home


def _init(options: dict[str, Any]) -> None:
    import ray

    before = set(psutil.Process().children(recursive=True))
    for _ in range(_START_ATTEMPTS):
        try:
            with signals.preserved():
                ray.init(**options)
            return
        except Exception as error:  # Ray raises no narrower kind.
            if not any(words in str(error) for words in _TOO_SLOW):
                raise
        _end(set(psutil.Process().children(recursive=True)) - before)
        signals.raise_if_terminated()
    raise FirnlineError(
        f"Ray did not start within its time limit, in {_START_ATTEMPTS} attempts. The host may be "
        "overloaded or short of memory. Launch again to continue the run."
    )


@contextmanager
def _other_hosts(
    allocation: Allocation, addresses: dict[str, str], private: Path, store_bytes: int
) -> Iterator[None]:
    if len(allocation.hosts) == 1:
        yield
        return
    import ray

    names = list(allocation.hosts)
    # -P keeps the working folder off the import path: this library comes from PYTHONPATH.
    serve = [sys.executable, "-BP", "-c", f"from {__name__} import serve_host; serve_host()"]
    shared = {
        "gcs_address": ray.get_runtime_context().gcs_address,
        "num_gpus": allocation.gpus,
        "object_store_memory": store_bytes,
    }

    def command(rank: int) -> list[str]:
        cpus = allocation.hosts[names[rank]]
        own = {"node_ip_address": addresses[names[rank]], "num_cpus": cpus}
        own["resources"] = {RESERVED_CPU: cpus}
        return [*serve, json.dumps(shared | own | {"labels": {_RANK: str(rank)}})]

    def joined() -> set[str]:
        return {names[int(node["Labels"][_RANK])] for node in ray.nodes() if node["Alive"]}

    commands = {names[rank]: command(rank) for rank in range(1, len(names))}
    with hosts.running_on(commands, {TOKEN_VARIABLE: TOKEN}, joined, addresses[names[0]], private):
        yield


def serve_host() -> None:
    """On another host: be part of the job's Ray for as long as its first host wants."""
    signals.catch_termination()
    tether = hosts.tether()
    settings = json.loads(sys.argv[1])
    with suppress(signals.Terminated), measuring_further_host(), joined_node(settings) as node:
        while not select.select([tether], [], [], 0.5)[0]:
            require_daemons(node)


@contextmanager
def joined_node(settings: dict[str, Any]) -> Iterator[Any]:
    """This host in another's Ray, for a process that does nothing else. Settings are Ray's."""
    prepare_environment()
    with _private_folder(os.environ.pop(TOKEN_VARIABLE)) as private:
        os.environ["HOME"] = str(private)
        before = set(psutil.Process().children(recursive=True))
        try:
            # Not `ray start`: it has fixed ports, so that two jobs could not share a host, and it
            # insists on a setting under which Ray looks for a route to the outside.
            from ray._private.node import Node
            from ray._private.parameter import RayParams

            ports = {"min_worker_port": 0, "max_worker_port": 0, "dashboard_agent_listen_port": 0}
            params = RayParams(
                **settings, **ports, temp_dir=str(private), include_log_monitor=False
            )
            with signals.preserved():
                node = Node(params, head=False, shutdown_at_exit=False, spawn_reaper=False)
            yield node
        finally:
            _end(set(psutil.Process().children(recursive=True)) - before)


def require_daemons(node: Any) -> None:
    if dead := node.dead_processes():
        sys.exit(f"Ray's {dead[0][0]} ended with status {dead[0][1].returncode}.")


def _end(started: set[psutil.Process]) -> None:
    if "ray" in sys.modules:
        with signals.preserved():
            sys.modules["ray"].shutdown()
    for process in started:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(started, timeout=0.5)
