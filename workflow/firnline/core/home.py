"""A place for libraries' caches where the home folder cannot be written, as on many nodes."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

_PREFIX = "firnline-cache-"


def provide_writable_cache() -> None:
    """For this process and its children. What the usual cache holds can still be read."""
    home = Path(os.path.expanduser("~"))
    given = os.environ.get("XDG_CACHE_HOME", "")
    if Path(given).name.startswith(_PREFIX):  # A launch chose it, perhaps on another host.
        given = ""
        del os.environ["XDG_CACHE_HOME"]
    usual = Path(given or home / ".cache")
    if _can_write(usual):
        return
    substitute = _private_folder()
    with suppress(OSError):
        for entry in usual.iterdir():
            if entry.name != "snakemake":  # It cannot start without writing there.
                with suppress(FileExistsError):
                    (substitute / entry.name).symlink_to(entry)
    os.environ["XDG_CACHE_HOME"] = str(substitute)
    os.environ.setdefault("TRITON_CACHE_DIR", str(substitute / "triton"))  # It ignores the above.


def _can_write(folder: Path) -> bool:
    """By trying, since permissions show neither a quota nor a read-only mount."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


def _private_folder() -> Path:
    """The same for all of a user's jobs on a host, unless another user has taken its name."""
    folder = Path(tempfile.gettempdir(), f"{_PREFIX}{os.getuid()}")
    with suppress(OSError):
        folder.mkdir(0o700, exist_ok=True)
        if folder.lstat().st_uid == os.getuid():
            return folder
    return Path(tempfile.mkdtemp(prefix=_PREFIX))
