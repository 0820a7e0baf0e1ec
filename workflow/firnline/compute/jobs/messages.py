"""How a job on the launch's own machine hands it what it has to say: a line of JSON each.

A file rather than a pipe, so that a job never waits for its launch, nor ends with it.
"""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import BinaryIO

_VARIABLE = "FIRNLINE_MESSAGES"


@dataclass(frozen=True)
class Message:
    folder: str
    """Of the job's result, relative to results/."""
    text: str
    is_routine: bool = False


def post(message: Message) -> bool:
    """False if no launch listens."""
    line = f"\n{json.dumps(asdict(message))}\n".encode()
    try:
        descriptor = os.open(os.environ[_VARIABLE], os.O_WRONLY | os.O_APPEND)
        with open(descriptor, "wb", buffering=0) as file:
            return file.write(line) == len(line)
    except (KeyError, OSError):
        return False


class Inbox:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self._rest = file, b""

    def take(self) -> Iterator[Message]:
        *lines, self._rest = (self._rest + self._file.read()).split(b"\n")
        for line in filter(None, lines):
            try:
                fields = json.loads(line)
            except ValueError:  # The disk was full, and the job has printed it instead.
                continue
            yield Message(fields["folder"], fields["text"], fields["is_routine"])


@contextmanager
def listening() -> Iterator[Inbox]:
    """To the jobs that this process starts from now on."""
    with tempfile.NamedTemporaryFile(prefix="firnline-") as file, open(file.name, "rb") as reader:
        os.environ[_VARIABLE] = file.name
        try:
            yield Inbox(reader)
        finally:
            del os.environ[_VARIABLE]
