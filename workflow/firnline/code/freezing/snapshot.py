"""The code of one rule, held in memory until a real launch writes it."""

import hashlib
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from firnline.code.freezing.bytecode import bytecode_of
from firnline.code.freezing.frozen import INDEX
from firnline.core.checksums import digest
from firnline.core.files import json_bytes, scratch_name
from firnline.core.records.models import FORMAT


@dataclass(frozen=True)
class Snapshot:
    rule: str
    files: dict[str, bytes]
    executables: frozenset[str] = frozenset()
    library: str = ""
    """The start of the names of Firnline's own files."""

    @cached_property
    def checksums(self) -> dict[str, str]:
        return {name: hashlib.sha256(self.files[name]).hexdigest() for name in sorted(self.files)}

    @cached_property
    def name(self) -> str:
        return f"{self.rule}-{digest([self.checksums, sorted(self.executables)])[:12]}"

    def write(self, results: Path) -> None:
        final = results / "frozen" / self.name
        if final.exists():
            return
        scratch = scratch_name(final)
        index = json_bytes({"format": FORMAT, "files": self.checksums})
        compiled = bytecode_of(self.files, self.library)
        try:
            for name, content in (self.files | compiled | {INDEX: index}).items():
                file = scratch / name
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(content)
                # Folders stay writable, or their owner could not delete them.
                file.chmod(0o555 if name in self.executables else 0o444)
            scratch.rename(final)
        except OSError:
            if not final.exists():  # Otherwise another launch has just frozen the same code.
                raise
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
