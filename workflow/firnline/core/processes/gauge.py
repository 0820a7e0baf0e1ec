"""The CPUs and memory that this process and its descendants use, as Linux tells in /proc.

It does without psutil, whose import would slow every job and be recorded as the trainer's.
"""

import os
import re
import resource
import time
from contextlib import suppress
from dataclasses import dataclass

_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
_MEMORY = re.compile(r"(VmHWM|VmRSS|RssAnon):\s*(\d+) kB")


@dataclass(frozen=True)
class _Process:
    name: str
    is_running: bool
    parent: str
    cpu_seconds: float
    """With those of its children that have ended."""
    start: float
    """In seconds since the host started."""


def _text(pid: str, file: str) -> str:
    with open(f"/proc/{pid}/{file}", "rb") as opened:
        return opened.read().decode(errors="replace")


def _process(pid: str) -> _Process:
    """proc_pid_stat(5) lists the fields."""
    name, _, rest = _text(pid, "stat").partition("(")[2].rpartition(")")
    fields = rest.split()
    cpu_seconds = sum(map(int, fields[11:15])) / _TICKS_PER_SECOND
    start = int(fields[19]) / _TICKS_PER_SECOND
    return _Process(name, fields[0] == "R", fields[1], cpu_seconds, start)


def _pids() -> set[str]:
    return set(filter(str.isdecimal, os.listdir("/proc")))


def age() -> float:
    """The seconds since this process was forked, so with any set-up before it became Python."""
    start = _process("self").start  # A sandbox may give 0 for every process.
    return max(time.clock_gettime(time.CLOCK_BOOTTIME) - start, 0) if start else 0


class Gauge:
    """Keeps the highest of its readings. It is made before this process starts another."""

    def __init__(self) -> None:
        self.peak_cpus = 0.0
        self.peak_mem_mb = 0.0
        self.summed_mem_mb = 0.0
        self.names: set[str] = set()
        """Of all the programs that it has seen."""
        self._own = os.readlink("/proc/self")
        self._family, self._seen = {self._own}, _pids()
        self._last_time, self._last_cpu_seconds = time.monotonic(), _process("self").cpu_seconds

    def read(self) -> None:
        self._find_family()
        processes, memories = {}, []
        for pid in self._family:
            with suppress(OSError, IndexError):  # It has just ended.
                processes[pid] = _process(pid)
                found = _MEMORY.findall(_text(pid, "status"))
                memories.append({name: int(kilobytes) / 1024 for name, kilobytes in found})
        self.names |= {process.name for process in processes.values()}
        self._note_cpus(processes)
        self._note_memory([memory for memory in memories if "VmRSS" in memory])

    def _find_family(self) -> None:
        """Only new processes are looked at, since a shared host has thousands."""
        present, parents = _pids(), {}
        for pid in present - self._seen:
            with suppress(OSError, IndexError):
                parents[pid] = _process(pid).parent
        while born := {
            pid for pid in parents.keys() - self._family if parents[pid] in self._family
        }:
            self._family |= born
        self._family &= present
        self._seen = present

    def _note_cpus(self, processes: dict[str, _Process]) -> None:
        now, cpu_seconds = time.monotonic(), sum(each.cpu_seconds for each in processes.values())
        busy = (cpu_seconds - self._last_cpu_seconds) / max(now - self._last_time, 1)
        # On a crowded host, processes want more CPUs than they get.
        running = sum(each.is_running for pid, each in processes.items() if pid != self._own)
        self.peak_cpus = max(self.peak_cpus, busy, running)
        self._last_time, self._last_cpu_seconds = now, cpu_seconds

    def _note_memory(self, memories: list[dict[str, float]]) -> None:
        private = [each.get("RssAnon", each["VmRSS"]) for each in memories]
        # Libraries, the mapped store and Ray's objects are the same pages in every process.
        shared = [each["VmRSS"] - own for each, own in zip(memories, private, strict=True)]
        # The kernel keeps each process's own peak, which may lie between two readings.
        peaks = [each.get("VmHWM", each["VmRSS"]) for each in memories]
        ended = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
        together = sum(private) + max(shared, default=0)
        self.peak_mem_mb = max(self.peak_mem_mb, together, ended, *peaks)
        self.summed_mem_mb = max(self.summed_mem_mb, sum(peaks) + ended)
