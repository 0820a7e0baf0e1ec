"""What a launch prints while it runs. Snakemake's log file still gets all of Snakemake's detail.

Only what is known to be routine is left out, so an unforeseen message always shows.
"""

import logging
import re
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from snakemake.logging import logger
from snakemake.settings.enums import Quietness
from snakemake_interface_logger_plugins.common import LogEvent

from firnline.cli.snakemake.failures import FailureTexts
from firnline.cli.snakemake.progress import Progress, amounts
from firnline.compute.jobs.messages import Inbox, listening
from firnline.core.records.layout import RUNS
from firnline.core.text import printable
from firnline.planning.planned import PlannedResult
from firnline.planning.stages.registry import all_stages

FEW = 4
"""Up to this many jobs of a section tell of every step."""
_EXAMPLES = 3
_CRASHES = ("SIGSEGV", "SIGABRT", "SIGBUS")
_DAMAGED = (
    " It was reading {}. A damaged file can crash the library that reads it. Check with `ncdump` "
    "or `grib_ls`, and fetch it again or leave it out."
)
_TICK_SECONDS = 0.2
_PARTS = ("scan", "ingest_block")
_ROUTINE_EVENTS = (
    LogEvent.WORKFLOW_STARTED,
    LogEvent.RESOURCES_INFO,
    LogEvent.RUN_INFO,
    LogEvent.JOB_STARTED,
    LogEvent.PROGRESS,
)
_ROUTINE_STARTS = ("Building DAG of jobs", "Using shell:", "Select jobs to execute")
_FOLDER = re.compile(r"\b\w+/[^/\s]+/[0-9a-f]{12}\b")
_PART = re.compile(r" --part (\S+)")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_EXIT = re.compile(
    r"RuleException:\nCalledProcessError .*?\nCommand '(?P<command>.*)' "
    r"(?:returned non-zero exit status (?P<status>\d+)|died with <Signals\.(?P<signal>\w+))",
    re.DOTALL,
)


def say(message: str) -> None:
    with suppress(OSError):  # A launch goes on after its terminal has closed.
        sys.stderr.write(f"{message}\n")
        sys.stderr.flush()


def _relay(text: str) -> None:
    """What a job wrote must not steer the terminal."""
    say("\n".join(map(printable, _COLOUR.sub("", text).expandtabs().split("\n"))))


class Terminal(logging.Filter):
    def __init__(self, settings: Any, is_local: bool) -> None:
        self.warnings: dict[str, list[str]] = {}
        """Those that jobs have given, each with the titles of their results."""
        self.failed: list[PlannedResult] = []
        self._settings, self._is_local = settings, is_local
        self._is_silent = bool({Quietness.ALL, Quietness.PROGRESS} & set(settings.quiet or ()))
        self._rules = {*_PARTS, *(stage.name for stage in all_stages())}
        self._lock = threading.RLock()
        self._inbox: Inbox | None = None
        self._progress = Progress([], is_local, time.time())
        self._by_folder: dict[str, PlannedResult] = {}
        self._by_wildcards: dict[tuple[str, str, int | None], PlannedResult] = {}
        self._by_job: dict[int, tuple[str, PlannedResult | None]] = {}
        self._due: Counter[str] = Counter()
        self._examples: Counter[tuple[str, str]] = Counter()
        self._explained: set[str] = set()
        self._failures = FailureTexts()

    @contextmanager
    def attached(self) -> Iterator[None]:
        """With `--verbose` or a logger plugin, all stays as Snakemake has it."""
        streams = [each for each in logger.handlers if each.name == "DefaultStreamHandler"]
        if self._settings.verbose or not streams:
            self._is_silent = True
            yield
            return
        with ExitStack() as stack:
            if self._is_local:
                with suppress(OSError):  # The jobs then print for themselves.
                    self._inbox = stack.enter_context(listening())
            streams[0].filters.insert(0, self)  # Ahead of `--quiet`, so that it hears of each job.
            stack.callback(streams[0].removeFilter, self)
            stop = threading.Event()
            thread = threading.Thread(target=self._watch, args=(stop,), daemon=True)
            thread.start()
            stack.callback(self._read_messages)
            stack.callback(thread.join)
            stack.callback(stop.set)
            yield

    def begin(self, planned: list[PlannedResult], due: list[PlannedResult]) -> None:
        with self._lock:
            for each in planned:
                self._by_folder[each.folder.relative] = each
                wildcards = each.folder.path.parent.name, each.plan.key, each.request.generations
                self._by_wildcards[wildcards] = each
            self._due = Counter(each.plan.section for each in due)
            self._progress = Progress(due, self._is_local, time.time())
        if due and not self._is_silent:
            say(f"Launching {amounts(due)}.")

    def filter(self, record: logging.LogRecord) -> bool:
        """Whether Snakemake is to print it."""
        event, text = getattr(record, "event", None), str(record.msg)
        with self._lock, suppress(OSError):  # An error here would end the launch.
            if event in (LogEvent.JOB_INFO, LogEvent.JOB_FINISHED, LogEvent.JOB_ERROR):
                return self._hear_of_job(event, vars(record))
            if record.levelno >= logging.WARNING:
                return not self._tell_failure(text)
            if event in _ROUTINE_EVENTS or text.startswith(_ROUTINE_STARTS):
                return False
            if hasattr(record, "routine") and (result := self._subject(text)):
                self._tell_of_submission(result, text, record.routine)
                return False
        return True

    def _hear_of_job(self, event: Any, facts: dict[str, Any]) -> bool:
        """The user's own rules are shown as in any workflow."""
        self._read_messages()
        number = facts["job_id" if event == LogEvent.JOB_FINISHED else "jobid"]
        if event == LogEvent.JOB_INFO:
            given, rule = facts["wildcards"] or {}, facts["rule_name"]
            found = None
            if rule in self._rules:
                generations = int(given.get("generations", 0)) or None
                found = self._by_wildcards.get(
                    (given.get("entry", ""), given.get("key", ""), generations)
                )
            self._by_job[number] = rule, found
        rule, result = self._by_job.get(number, ("", None))
        if result is None:
            return rule != "all" or event == LogEvent.JOB_ERROR
        if event == LogEvent.JOB_INFO:
            self._explained.discard(result.folder.relative)
            self._progress.start(result, time.time())
        elif event == LogEvent.JOB_ERROR or rule not in _PARTS:
            self._progress.end(result, time.time())
            if not self._is_local:
                self._read_warnings(result)
        if event == LogEvent.JOB_ERROR:
            self.failed.append(result)
            return bool(self._settings.show_failed_logs)
        return False

    def _tell_of_submission(self, result: PlannedResult, text: str, kind: str | None) -> None:
        section = result.plan.section
        if kind and self._due[section] > FEW:
            self._examples[section, kind] += 1
            if kind == "state" or self._examples[section, kind] > _EXAMPLES:
                return
        if not (kind and self._is_silent):
            say(result.title + text.removeprefix(result.folder.relative))

    def _tell_failure(self, text: str) -> bool:
        """True if it is that of one of our jobs, and has now been told in fewer words."""
        self._read_messages()
        if result := self._subject(text):
            self._tell_briefly(result, result.title, text.removeprefix(result.folder.relative))
            return True
        if not (ended := _EXIT.match(text)) or " --request " not in ended["command"]:
            return False
        named = filter(None, map(self._by_folder.get, _FOLDER.findall(ended["command"])))
        if not (result := next(named, None)):
            return False
        if result.folder.job().cancel_mark.exists():
            return True
        if result.folder.relative not in self._explained:
            how = f"exit status {ended['status']}" if ended["status"] else ended["signal"]
            part = _PART.search(ended["command"]) if how in _CRASHES else None
            read = result.folder.job(part[1]).sources_being_read() if part else []
            advice = _DAMAGED.format(printable(" and ".join(read))) if read else ""
            say(f"{result.title} ended with {how}.{advice}")
        return True

    def _subject(self, text: str) -> PlannedResult | None:
        return self._by_folder.get(text.partition(" ")[0].removesuffix(":"))

    def _tell_briefly(self, result: PlannedResult, start: str, failure: str) -> None:
        is_one_of_many = result.plan.section == RUNS and self._due[RUNS] > FEW
        if text := self._failures.shortened(result.title, failure, is_one_of_many):
            _relay(start + text)

    def _read_messages(self) -> None:
        with self._lock:
            for message in self._inbox.take() if self._inbox else ():
                result, text = self._by_folder.get(message.folder), message.text
                if result is None:
                    _relay(f"[{message.folder}] {text}")
                    continue
                if message.is_routine:
                    if self._is_silent or self._due[result.plan.section] > FEW:
                        continue
                elif text.startswith("warning: "):
                    self._warn(result, text.removeprefix("warning: "))
                    continue
                elif "\nLog: " in text:
                    self._explained.add(message.folder)
                    self._tell_briefly(result, f"[{result.title}] ", text)
                    continue
                _relay(f"[{result.title}] {text}")

    def _read_warnings(self, result: PlannedResult) -> None:
        """Of a job on another machine, from its last attempt's log."""
        with suppress(OSError):
            log = result.manifest.with_suffix(".log").read_text(errors="replace")
            for text in re.findall(r"(?m)^\d\S+ warning: (.*)", log):
                self._warn(result, text)

    def _warn(self, result: PlannedResult, text: str) -> None:
        """Once for all results. The launch ends by saying which gave it."""
        if text not in self.warnings:
            _relay(f"[{result.title}] warning: {text}")
        self.warnings.setdefault(text, []).append(result.title)

    def _watch(self, stop: threading.Event) -> None:
        while not stop.wait(_TICK_SECONDS):
            with self._lock, suppress(OSError):
                self._read_messages()
                news = not self._is_silent and self._progress.news(time.time(), sys.stderr.isatty())
                if news:
                    say(news)
