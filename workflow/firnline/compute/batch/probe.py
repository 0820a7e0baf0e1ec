"""What `firnline doctor --submit` checks on a compute node. Run as `python -m`."""

import os
import platform
import shutil
import socket
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from firnline.compute.batch.asking import refusal_of
from firnline.compute.batch.systems import batch_system
from firnline.core.errors import FirnlineError
from firnline.core.files import create_once, json_bytes, read_json
from firnline.core.locking import locks
from firnline.core.records.environment import changed_packages, describe_environment

QUESTION = "question.json"
ANSWER = "answer.json"
HELD_GUARD = "held.guard"


def _python(folder: Path) -> str:
    changed = changed_packages(read_json(folder / QUESTION)["environment"], describe_environment())
    if changed:
        listed = (f"{name} {a or 'absent'} -> {b or 'absent'}" for name, (a, b) in changed.items())
        raise FirnlineError(
            f"the node sees other packages than the login node: {', '.join(listed)}. Install on a "
            "shared file system, and look at what `setup` loads."
        )
    return f"{platform.python_version()} at {sys.executable}, with the login node's packages"


def _shared_folder(folder: Path) -> str:
    if [create_once(folder / "once", b"") for _ in range(2)] != [True, False]:
        raise FirnlineError("a file could be created twice. Put `results:` elsewhere.")
    (folder / "link").symlink_to("once")
    return "read and written, with hard and symbolic links"


def _locks(folder: Path) -> str:
    held = folder / HELD_GUARD
    if not locks.is_locked(held):
        raise FirnlineError(
            "a lock held on the login node does not hold here. Jobs then take turns by the clock, "
            f"and one that is suspended for a minute can lose its turn. {locks.CURES}"
        )
    return "a lock held on the login node holds here too"


def _gpus(folder: Path) -> str:
    if not (asked := read_json(folder / QUESTION)["gpus"]):
        return "not checked, since no job asks for one (try --gpus 1)"
    count = "import torch; print(torch.cuda.device_count(), torch.__version__)"
    said = subprocess.run([sys.executable, "-P", "-c", count], capture_output=True, text=True)
    if said.returncode:
        raise FirnlineError(f"torch does not start: {said.stderr.strip().splitlines()[-1:]}")
    seen, version = said.stdout.split()[-2:]
    lists = (f"{k}={v}" for k, v in os.environ.items() if k.endswith("_VISIBLE_DEVICES"))
    visible = ", ".join(lists) or "no variable lists any"
    if int(seen) != asked:
        raise FirnlineError(
            f"asked for {asked}, and torch {version} sees {seen} ({visible}). Check that it is a "
            "build for these GPUs, and how the site's settings ask for them."
        )
    return f"torch {version} sees {seen} ({visible})"


def _launcher(folder: Path) -> str:
    if path := shutil.which(batch_system().commands.launch):
        return path
    if read_json(folder / QUESTION)["nodes"] > 1:
        raise FirnlineError("not on the PATH, and a sweep asks for several nodes.")
    return "absent; only `nodes:` above 1 needs it"


def _submitting(folder: Path) -> str:
    said: str | None = "not on the PATH"
    if shutil.which(batch_system().commands.submit):
        said = refusal_of(batch_system().client(60), read_json(folder / QUESTION)["request"])
    if said:
        return f"not from here, so `firnline submit` cannot work; nothing else needs it ({said})"
    return "this node may submit jobs, as `firnline submit` needs"


def main(folder: Path) -> None:
    commands, findings = batch_system().commands, []
    checks: dict[str, Callable[[Path], str]] = {
        "Python": _python,
        "shared folder": _shared_folder,
        "file locks": _locks,
        "GPUs": _gpus,
        commands.launch: _launcher,
        commands.submit: _submitting,
    }
    for name, check in checks.items():
        try:
            findings.append([name, True, check(folder)])
        except (FirnlineError, OSError) as error:
            findings.append([name, False, str(error)])
    (folder / ANSWER).write_bytes(json_bytes({"host": socket.gethostname(), "findings": findings}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
