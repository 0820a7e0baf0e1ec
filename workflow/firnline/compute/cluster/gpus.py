"""The GPUs of this host, and which of them a local job gets.

NVIDIA's are listed in CUDA_VISIBLE_DEVICES. AMD's are listed in ROCR_VISIBLE_DEVICES, and then
HIP_VISIBLE_DEVICES or, without it, CUDA's variable chooses among those by position.
"""

import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from firnline.core.locking import guard

_CUDA, _HIP, _ROCR = (f"{name}_VISIBLE_DEVICES" for name in ("CUDA", "HIP", "ROCR"))
_AMD_DRIVER, _NVIDIA_DRIVER = "/dev/kfd", "/dev/nvidiactl"


class _Taken(Exception):
    pass


def _listed(variable: str) -> list[str] | None:
    if (listed := os.environ.get(variable)) is None:
        return None
    return [device for device in listed.split(",") if device not in ("", "-1", "NoDevFiles")]


def _are_amd() -> bool:
    if os.path.exists(_NVIDIA_DRIVER) and (_CUDA in os.environ or not os.path.exists(_AMD_DRIVER)):
        return False
    # A batch system may set the variables of both makers, whichever the host has.
    is_sure = _CUDA not in os.environ or os.path.exists(_AMD_DRIVER)
    return _HIP in os.environ or (_ROCR in os.environ and is_sure)


def _amd_gpus() -> list[str]:
    outer, inner = _listed(_ROCR), _listed(_HIP if _HIP in os.environ else _CUDA)
    if outer is None or inner is None or inner == outer:
        return outer or inner or []
    return [outer[int(n)] for n in inner if n.isdecimal() and int(n) < len(outer)]


def _positions(devices: list[str]) -> str:
    return ",".join(map(str, range(len(devices))))


def _show_only(devices: list[str]) -> None:
    if _are_amd():
        # Ray does not start with ROCR's variable alone, and sets one of the others for a worker.
        os.environ[_ROCR] = ",".join(devices)
        os.environ[_HIP] = os.environ[_CUDA] = _positions(devices)
    else:
        os.environ[_CUDA] = ",".join(devices)


def match_gpu_variables() -> None:
    """In a worker, for which Ray has narrowed either HIP's variable or CUDA's."""
    hip, cuda = _listed(_HIP), _listed(_CUDA)
    if hip is not None and cuda is not None and _are_amd():
        os.environ[_HIP] = os.environ[_CUDA] = ",".join(hip if len(hip) <= len(cuda) else cuda)


def amd_lines() -> str:
    """Shell code for another host of this job, which sets the variables that Ray needs there."""
    if not _are_amd():
        return ""
    positions = _positions(_amd_gpus())
    return f'[ -z "${_ROCR}" ] || export {_HIP}={positions} {_CUDA}={positions}\n'


def visible_gpus() -> list[str]:
    """As the host names them."""
    if _are_amd():
        return _amd_gpus()
    if (listed := _listed(_CUDA)) is not None:
        return listed
    if not shutil.which("nvidia-smi"):
        return []
    found = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, timeout=120)
    return [
        str(n) for n in range(sum(line.startswith("GPU") for line in found.stdout.splitlines()))
    ]


@contextmanager
def own_gpus(count: int, say: Callable[[str], None]) -> Iterator[None]:
    """Let this process see only GPUs that no other local job of this user has, in any launch."""
    if _are_amd():
        _show_only(_amd_gpus())
    devices = visible_gpus() if count else []
    if not 0 < count <= len(devices):  # Too few is for the job to explain.
        yield
        return
    has_waited = False
    while True:
        with ExitStack() as held:
            if len(mine := _take(devices, count, held)) == count:
                _show_only(mine)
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
