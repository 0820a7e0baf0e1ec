"""The GPUs of this host, and which of them a local job gets."""

import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from firnline.core.locking import guard

_VARIABLE = "CUDA_VISIBLE_DEVICES"


class _Taken(Exception):
    pass


def visible_gpus() -> list[str]:
    """As CUDA names them."""
    if (listed := os.environ.get(_VARIABLE)) is not None:
        return [device for device in listed.split(",") if device not in ("", "-1", "NoDevFiles")]
    if not shutil.which("nvidia-smi"):
        return []
    found = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, timeout=120)
    return [
        str(n) for n in range(sum(line.startswith("GPU") for line in found.stdout.splitlines()))
    ]


@contextmanager
def own_gpus(count: int, say: Callable[[str], None]) -> Iterator[None]:
    """Let this process see only GPUs that no other local job of this user has, in any launch."""
    devices = visible_gpus() if count else []
    if not 0 < count <= len(devices):  # Too few is for the job to explain.
        yield
        return
    has_waited = False
    while True:
        with ExitStack() as held:
            if len(mine := _take(devices, count, held)) == count:
                os.environ[_VARIABLE] = ",".join(mine)
                yield
                return
        if not has_waited:
            say(f"waiting for {count} GPU(s), since other jobs on this machine have them")
        has_waited = True
        time.sleep(0.5 + os.getpid() % 50 / 100)  # So that two jobs do not retry together.


def _take(devices: list[str], count: int, held: ExitStack) -> list[str]:
    def give_way(holder: str) -> None:
        raise _Taken

    # Not under TMPDIR, which may differ from launch to launch, or be shared with other hosts.
    folder, taken = Path(f"/tmp/firnline-gpus-{os.getuid()}"), list[str]()
    for device in devices:
        with suppress(_Taken):
            if len(taken) < count:
                held.enter_context(guard.hold(folder / f"gpu-{quote(device, '')}", give_way))
                taken.append(device)
    return taken
