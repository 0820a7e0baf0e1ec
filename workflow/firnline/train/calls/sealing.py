"""Making a checkpoint whole, read-only and durable, and reading each of its bytes once."""

import os
import shutil
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from firnline.core.checksums import file_sha256
from firnline.core.config.values import size_text
from firnline.core.files import scratch_name, walk_files
from firnline.train.calls.call import Call, CallFailed
from firnline.train.calls.source import make_read_only

_MOST_COPIED = 1 << 30
# File times are coarse. Setting one back a little makes sure that any later write changes it.
_TICK_NS = 20_000_000

Identity = tuple[int, int]


def _identity(file: Path) -> Identity:
    status = file.stat()
    return status.st_dev, status.st_ino


def detach(file: Path) -> None:
    """Put a copy in its place, which no other name and no open handle reaches."""
    shutil.copy2(file, scratch := scratch_name(file))
    os.replace(scratch, file)


class Sealer:
    def __init__(self, call: Call) -> None:
        self.warnings: list[str] = []
        self.carried: list[str] = []
        """The files that are the source's own, under a second name."""
        self._call = call
        self._folder = call.trial.checkpoint_dir
        source, record = call.trial.source, call.source_record
        self._source = source.checkpoint_dir if source else Path()
        self._source_files = record.files if record else {}
        self._known = {_identity(self._source / n): sha for n, sha in self._source_files.items()}
        self._sealed = set(self._known)
        self._taken: set[Identity] = set()

    def make_whole(self) -> None:
        """Afterwards nothing in the checkpoint depends on a file outside it."""
        for link in sorted(path for path in self._folder.rglob("*") if path.is_symlink()):
            self._resolve(link)
        files = [self._folder / name for name in walk_files(self._folder)]
        names = Counter(map(_identity, files))
        for file in files:
            identity = _identity(file)
            is_shared = file.stat().st_nlink > names[identity]
            if is_shared and identity not in self._sealed and identity not in self._taken:
                detach(file)

    def _resolve(self, link: Path) -> None:
        target, name = Path(os.path.realpath(link)), link.relative_to(self._folder)
        if not target.exists() or self._folder.is_relative_to(target):
            self.warnings.append(f"A call's link {name} led to nothing that can be kept.")
            link.unlink()
            return
        if target.is_relative_to(self._folder):
            link.unlink()
            link.symlink_to(os.path.relpath(target, link.parent))
            return
        below = walk_files(target, follow_links=True) if target.is_dir() else [""]
        files = {each: (target / each).resolve() for each in below}
        foreign = [file for file in files.values() if not self._can_share(file)]
        if target.is_dir() and (size := sum(f.stat().st_size for f in foreign)) > _MOST_COPIED:
            raise CallFailed(
                f"{name} is a link to {target}, which is outside the run and too large to keep "
                f"({size_text(size)}). Leave the link out of the checkpoint"
            )
        link.unlink()
        for each, file in files.items():
            (link / each).parent.mkdir(parents=True, exist_ok=True)
            if self._can_share(file):
                os.link(file, link / each)
                self._taken.add(_identity(file))
            else:
                shutil.copy2(file, link / each)

    def _can_share(self, file: Path) -> bool:
        """Whether nothing will write to it again."""
        is_own = file.is_relative_to(self._call.trial.work_dir) and file.stat().st_nlink == 1
        return is_own or _identity(file) in self._sealed or _identity(file) in self._taken

    def checksums(self, folder: Path, names: Iterable[str]) -> dict[str, str]:
        """A record must not outlive its files when a node loses power, so each is synced."""
        found = {}
        for name in names:
            if (identity := _identity(file := folder / name)) not in self._known:
                status = file.stat()
                os.utime(file, ns=(status.st_atime_ns, max(status.st_mtime_ns - _TICK_NS, 0)))
                with file.open("rb") as opened:
                    os.fsync(opened.fileno())
                self._known[identity] = file_sha256(file)
            found[name] = self._known[identity]
        return found

    def seal(self, *, spares_work: bool) -> dict[str, str]:
        """With `spares_work`, a file that the working folder shares stays writable for a retry."""
        files = self.checksums(self._folder, walk_files(self._folder))
        for name in files:
            file = self._folder / name
            if _identity(file) in self._sealed:
                self.carried.append(name)
            elif not (spares_work and file.stat().st_nlink > 1):
                make_read_only(file)
        return files
