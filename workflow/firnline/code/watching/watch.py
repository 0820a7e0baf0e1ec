"""The watch over one process of a call. It reads its orders from a file, and reports to it.

The file's first line holds the orders. Each process of the call appends its events, as JSON lines.
"""

from __future__ import annotations

import atexit
import importlib.util
import json
import os
import sys
import threading
import time
from typing import Any

from . import compiling, events, keras_hooks, openers, sklearn_hooks, torch_hooks
from .allotted import confine
from .dependencies import DependencyWatch
from .events import READING, WRITING
from .files import FileWatch
from .packages import PackageWatch
from .places import frozen_name, is_cache, is_installed, is_within
from .reporting import Reporting, report_score
from .steps import Steps
from .unheard import Unheard, inside

VARIABLE = "FIRNLINE_WATCH"

_SPAWNING = {"subprocess.Popen", "os.system", "os.fork", "os.posix_spawn", "os.spawn"}
_EVENTS = {
    "exec",
    "import",
    "tempfile.mkdtemp",
    *_SPAWNING,
    *FileWatch.EVENTS,
    *DependencyWatch.EVENTS,
}
_HOOKED = {
    name: hooks for hooks in (torch_hooks, keras_hooks, sklearn_hooks) for name in hooks.MODULES
}
_WRAPPED = {name: each.install for each in (events, openers) for name in each.MODULES}

current: Watch | None = None
_settled: dict[str, tuple[str, ...]] = {}


class UnfrozenCode(BaseException):
    """Not an Exception, so that a program does not take it for an optional package."""


class Watch:
    def __init__(self, file: str, script: str = "") -> None:
        with open(file, encoding="utf-8") as lines:
            self.orders: dict[str, Any] = json.loads(lines.readline())
        self.script = script
        """The name of this process's program. Empty where Firnline calls a function."""
        self.has_spawned = False
        self.files = FileWatch(self.orders, self.report)
        self.dependencies = DependencyWatch(self.orders, self.report, file)
        self.observers: dict[Any, Any] = {}
        """What each library's hooks know of this call."""
        self.reporting: Reporting | None = None
        expected = self.orders.get("packages")
        self.packages = PackageWatch(expected, self.report) if expected else None
        self._file = file
        self._told: set[str] = set()
        self._own = list(self.orders["own"])

    def report(self, kind: str, **facts: Any) -> None:
        line = json.dumps({"kind": kind, **facts}) + "\n"
        if line in self._told:
            return
        self._told.add(line)
        try:
            descriptor = os.open(self._file, os.O_WRONLY | os.O_APPEND)
        except FileNotFoundError:  # The call is over.
            return
        try:
            os.write(descriptor, line.encode())
        finally:
            os.close(descriptor)

    def twin(self, path: str) -> str | None:
        """The frozen copy of a live file or folder."""
        campaign = self.orders["campaign"]
        for spelt in dict.fromkeys([path, os.path.realpath(path)]):
            for name in (os.path.relpath(spelt, campaign), spelt):
                if os.path.exists(twin := f"{self.orders['frozen']}/{frozen_name(name)}"):
                    return os.path.normpath(twin)
        return None

    def is_live(self, file: str) -> bool:
        """Whether this code could have been edited since the launch without changing the key."""
        if is_installed(os.path.dirname(file)) or is_cache(file):
            return False
        real = os.path.realpath(file)
        if any(is_within(each, own) for own in self._own for each in (file, real)):
            return False
        if is_installed(os.path.dirname(real)) or is_cache(real) or not os.path.isfile(real):
            return False
        is_temporary = is_within(real, os.path.realpath(os.environ.get("TMPDIR") or "/tmp"))
        is_generated = is_temporary and os.stat(real).st_mtime >= self.orders["start"]
        is_made = is_generated or file in self.files.created
        return not (is_made or self.dependencies.data.is_input(file))

    def refuse(self, file: str, module: str = "") -> None:
        self.report("unfrozen", path=file, module=module, is_edited=bool(self.twin(file)))
        raise UnfrozenCode(f"{file} is neither frozen nor installed")

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec":
            self._check_code(file := getattr(arguments[0], "co_filename", "<>"))
            if self.packages:
                self.packages.note(file)
        elif event == "import":  # It names a file only for a compiled module.
            if self.packages and arguments[1]:
                self.packages.note(arguments[1])
        elif event == "tempfile.mkdtemp":
            self._own.append(os.path.abspath(os.fsdecode(arguments[0])))
        elif event in _SPAWNING:
            self.has_spawned = True
        elif event in FileWatch.EVENTS:
            self.files.hear(event, arguments)
            if self.reporting and event == "open" and arguments[2] & WRITING:
                self.reporting.opening(arguments[0])
        if event in DependencyWatch.EVENTS:
            self.dependencies.hear(event, arguments)

    def _check_code(self, name: str) -> None:
        """Code that no import brought, such as a script or a file that is loaded by its path."""
        if name.startswith("<") or not self.is_live(file := os.path.abspath(name)):
            return
        if twin := self.twin(file):
            with open(twin, "rb") as frozen, open(file, "rb") as live:
                if frozen.read() == live.read():
                    return
        self.refuse(file)


class _Finder:
    """Leads imports of live code to its frozen copy, and tells when to hook a library."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if (watch := current) is None or getattr(inside, "finding", False):
            return None
        inside.finding = True
        try:
            others = (each for each in sys.meta_path if hasattr(each, "find_spec"))
            spec = next(filter(None, (each.find_spec(name, path, target) for each in others)), None)
        finally:
            inside.finding = False
        if spec is None or not spec.has_location or not spec.origin:
            return spec
        if name in _HOOKED:
            _after_loading(spec.loader, _hook)
        if name in _WRAPPED:
            _after_loading(spec.loader, _WRAPPED[name])
        file = os.path.abspath(spec.origin)
        with Unheard():
            if not watch.is_live(file):
                return spec
            if twin := watch.twin(file):
                return importlib.util.spec_from_file_location(name, twin)
        # A mere search, as by `find_spec`, runs nothing.
        spec.loader.create_module = lambda _: watch.refuse(file, name)  # type: ignore[union-attr, method-assign]
        return spec


def _after_loading(loader: Any, then: Any) -> None:
    load = loader.exec_module

    def exec_module(module: Any) -> None:
        load(module)
        then(module)

    loader.exec_module = exec_module


def _hook(module: Any) -> None:
    _HOOKED[module.__name__].install(module, lambda: current)


def _copy_as_writable() -> None:
    """A copy of a read-only source file would be read-only too, and a save over it would fail."""
    import shutil

    def writable(copy: Any) -> Any:
        def copy_mode(src: Any, dst: Any, **keywords: Any) -> None:  # Callers may use these names.
            copy(src, dst, **keywords)
            if current and os.lstat(src).st_ino in current.orders["sealed"]:
                os.chmod(dst, os.stat(dst).st_mode | 0o200)

        return copy_mode

    if shutil.copymode.__module__ == "shutil":
        shutil.copymode, shutil.copystat = writable(shutil.copymode), writable(shutil.copystat)


def _keep_ages() -> None:
    """Copying or sealing a file renews its ctime, by which many programs find their last save."""
    original = os.path.getctime

    def getctime(filename: Any) -> float:
        if current and current.orders["source"] and not isinstance(filename, int):
            path, orders = os.path.realpath(os.fsdecode(filename)), current.orders
            if is_within(path, orders["source"]) or is_within(path, orders["work"]):
                return os.path.getmtime(path)
        return original(filename)

    if original.__module__ == "genericpath":
        os.path.getctime = getctime


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    """It runs for each of millions of files, so that every operation in it shows in a benchmark."""
    if event == "open":
        try:
            path, _, flags = arguments
            if flags == READING and path.endswith(_settled[path.rpartition("/")[0]]):
                return
        except (AttributeError, KeyError, TypeError):  # A new folder, a descriptor, or bytes.
            pass
    elif event not in _EVENTS:
        return
    if current is None or getattr(inside, "busy", False):
        return
    if current.dependencies.is_news(event, arguments):
        with Unheard():
            current.hear(event, arguments)


_FINDER = _Finder()
_hooked: list[bool] = []


def begin(file: str, script: str = "") -> Watch:
    global current, _settled
    watch = Watch(file, script)
    _settled = watch.dependencies.data.settled.quick
    if not _hooked:  # An audit hook cannot be removed, so it stays, and is idle between calls.
        _hooked.append(True)
        sys.addaudithook(_audit)
    sys.meta_path[:] = [_FINDER, *(each for each in sys.meta_path if each is not _FINDER)]
    for module in filter(None, map(sys.modules.get, _HOOKED)):
        _hook(module)
    for name, install in _WRAPPED.items():
        if loaded := sys.modules.get(name):
            install(loaded)
    if watch.orders["source"]:
        _copy_as_writable()
        _keep_ages()
    events.last_askers.clear()
    current = watch
    if watch.orders.get("allotted"):
        confine(lambda: current)
    return watch


def _steps() -> list[Steps]:
    observers = current.observers.values() if current else ()
    return [observer for observer in observers if isinstance(observer, Steps)]


def note_score(score: Any) -> None:
    """The very object that a function has returned."""
    with Unheard():
        for steps in _steps():
            steps.returned(score)
    if current:
        report_score(_steps(), current.report, time=time.time())


def end() -> None:
    global current
    for steps in _steps():
        steps.end()
    allotted = current.orders.get("allotted", {}) if current else {}
    current = None
    os.environ.update(allotted)  # The next call in this process starts with all its GPUs.


def join() -> None:
    """Watch this whole process, if a call started it."""
    file = os.environ.get(VARIABLE, "")
    if current or not os.path.isfile(file):
        return
    compiling.write_bytecode_for_packages()
    script = (getattr(sys, "argv", None) or [""])[0]
    watch = begin(file, os.path.basename(script))
    # A shell script may have set PYTHONPATH anew.
    path = []
    for entry in sys.path:
        folder = os.path.abspath(entry)
        with Unheard():
            twin = None if is_installed(folder) else watch.twin(folder)
        path += [twin, entry] if twin else [entry]
    sys.path[:] = dict.fromkeys([*path, *watch.orders["import_path"]])
    if (training := watch.orders["optimizers"]) and not training["is_function"]:
        watch.reporting = Reporting(training, _steps, watch.report)
    if script.endswith(".py") or script == "-m":
        _report_ending(watch, script)


def _report_ending(watch: Watch, script: str) -> None:
    """A shell may drop this process's exit status, and then nothing else tells of a crash."""
    process, leave, codes = os.getpid(), sys.exit, []
    is_top = os.environ.setdefault(f"{VARIABLE}_TOP", str(process)) == str(process)

    def exit(code: Any = None) -> Any:
        if threading.current_thread() is threading.main_thread():
            codes.append(code)
        leave(code)

    def ended() -> None:
        error = getattr(sys, "last_value", None)
        fault = f"exited with {codes[-1]!r}" if codes and codes[-1] else None
        if error and not isinstance(error, (KeyboardInterrupt, BrokenPipeError)):
            fault = f"raised {type(error).__name__}: {error}".splitlines()[0][:200]
        if os.getpid() == process:
            name = sys.argv[0] if script == "-m" and sys.argv else script
            facts = {"fault": fault, "has_raised": bool(error), "process": process}
            watch.report("ending", script=os.path.basename(name), **facts)

    if is_top:
        sys.exit = exit
        atexit.register(ended)
