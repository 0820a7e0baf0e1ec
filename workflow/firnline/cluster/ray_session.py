"""The one place where Ray starts: private, within the job's CPUs, and contacting nothing outside."""

import logging
import os
import secrets
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from firnline.cluster.allocation import Allocation
from firnline.cluster.lifeline import process_group
from firnline.errors import FirnlineError
from firnline.jobs import signals

# Ray puts about 70 characters after this folder's name, and socket paths end at 107 bytes.
_LONGEST_TEMP = 20

_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "file:///dev/null",
    # Despite its name, this stops Ray from rewriting 127.0.0.1 to the outward address.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_ENABLE_AUTO_CONNECT": "0",
    "RAY_AUTH_MODE": "token",
    # LSF enforces memory per job; Ray's monitor would judge by the whole shared host.
    "RAY_memory_monitor_refresh_ms": "0",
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
def ray_session(allocation: Allocation, *, store_bytes: int = 200 << 20) -> Iterator[None]:
    """Run a Ray of this job's own, and leave no process or file of it behind."""
    prepare_environment()
    temp = tempfile.gettempdir()
    private = Path(
        tempfile.mkdtemp(prefix="fl", dir=temp if len(temp) <= _LONGEST_TEMP else "/tmp")
    )
    with process_group(scratch=private):
        before = set(psutil.Process().children(recursive=True))
        try:
            _start(allocation, private, store_bytes)
            yield
        finally:
            _end(set(psutil.Process().children(recursive=True)) - before)


def _start(allocation: Allocation, private: Path, store_bytes: int) -> None:
    # Unless this file is in its HOME, Ray asks cloud metadata addresses where it runs, and does so
    # before it reads RAY_USAGE_STATS_ENABLED.
    (private / "ray_bootstrap_config.yaml").write_text("{}")
    token = private / "token"
    token.touch(0o600)
    token.write_text(secrets.token_hex(32))
    os.environ["RAY_AUTH_TOKEN_PATH"] = str(token)
    home = os.path.expanduser("~")
    os.environ["HOME"] = str(private)
    try:
        import ray

        with signals.preserved():
            ray.init(
                address="local",
                num_cpus=allocation.cpus,
                num_gpus=allocation.gpus,
                object_store_memory=store_bytes,
                include_dashboard=False,
                log_to_driver=False,
                logging_level=logging.ERROR,
                runtime_env={"env_vars": {"HOME": home}},
                _node_ip_address="127.0.0.1",
                _temp_dir=str(private),
            )
    finally:
        os.environ["HOME"] = home


def _end(started: set[psutil.Process]) -> None:
    import ray

    with signals.preserved():
        ray.shutdown()
    for process in started:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(started, timeout=0.5)
