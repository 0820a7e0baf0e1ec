"""What every Bash of a program's call reads first, and the crashes that a script kept quiet."""

import os
import re
import shlex
import shutil
import signal
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path

from firnline.code.freezing.oversight import Event
from firnline.compute.batch.systems import every_system
from firnline.core.checks.training import CRASHED_STEP
from firnline.core.files import walk_files
from firnline.train.calls.bash_traps import AS_SH, TRAPS, UTILITIES
from firnline.train.calls.call import Call, Context, log_tail
from firnline.train.lineage.models import Findings

_CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGILL, signal.SIGFPE)

# A copy of a read-only source file would be read-only too.
_COPY = """
cp() {{
    command cp "$@" || return
    find {folders} -type f -links 1 ! -perm -u+w -exec chmod u+w {{}} + || true
}}
"""


@contextmanager
def bash_start(call: Call, command: list[str]) -> Iterator[dict[str, str]]:
    """The variable that has Bash read it."""
    file, earlier = call.log.with_suffix(".bash"), os.environ.get("BASH_ENV", "")
    lines = [f". {shlex.quote(earlier)}\n"] if os.path.isfile(earlier) else []
    if call.trial.source:
        folders = shlex.join(map(str, (call.trial.checkpoint_dir, call.trial.work_dir)))
        lines.append(_COPY.format(folders=folders))
    heads = [_head(call.trial.work_dir / word) for word in command]
    lines += [system.call_code(heads) for system in every_system()]
    file.write_text("".join([*lines, TRAPS]))
    try:
        # Bash expands this name as if it stood in double quotes.
        yield {"BASH_ENV": "".join(f"\\{c}" if c in "$`\\" else c for c in str(file))}
    finally:
        file.unlink(missing_ok=True)


def _head(path: Path) -> str:
    """Enough of a script to hold its directives. Most words of a command name no file."""
    with suppress(OSError, ValueError):
        if path.is_file():
            with path.open(errors="replace") as file:
                return file.read(1 << 13)
    return ""


def with_bash_for_sh(command: list[str], work: Path) -> list[str]:
    """`sh` tells nothing of failed steps, so Bash runs its script, in its POSIX mode."""
    program, arguments = command[0], command[1:]
    if program not in ("sh", "/bin/sh", "/usr/bin/sh"):
        first_line = b""
        with suppress(OSError), open(work / program, "rb") as script:
            first_line = script.readline(100)
        if "/" not in program or not re.fullmatch(rb"#! ?(/usr)?/bin/(env )?sh\s*", first_line):
            return command
        arguments = command
    if not (bash := shutil.which("bash")):
        return command
    is_dash = Path("/bin/sh").resolve().name == "dash"
    like_dash = ["+B"] if is_dash else []
    return ["env", f"{AS_SH}={'dash' if is_dash else 'bash'}", bash, *like_dash, *arguments]


def crash_findings(context: Context, call: Call, events: list[Event]) -> Findings:
    """For a command that exited with status 0."""
    for crash in _crashes(context, call, events):
        said = log_tail(call.log, 3).strip()[-300:]
        text = (
            f"{crash}, and the command went on. Mend that step, or test its status, as with "
            f"`|| true` right after it. The output ends with: {said!r}."
        )
        return {CRASHED_STEP.name: text}
    return {}


def _crashes(context: Context, call: Call, events: list[Event]) -> Iterator[str]:
    is_in_bash = any(event["kind"] == "bash" for event in events)
    told = list(_with_subshells_resolved(_without_stopped(events)))
    ending = None
    for event, after in pairwise([*told, {"kind": None}]):
        if event["kind"] == "ending":
            ending = event if event["fault"] else None
            # No status reaches a shell from the background, or from the middle of a pipeline.
            if ending and after["kind"] != "status" and (ending["has_raised"] or is_in_bash):
                yield f"{ending['script']} {ending['fault']}"
        elif event["kind"] == "tee":
            yield f"A program behind `tee` exited with status {event['status']}"
        elif event["kind"] == "untested" and _is_crash(context, call, event, ending):
            is_its = ending and Path(ending["script"]).stem in f"{event['step']} {event['words']}"
            cause = f": {ending['script']} {ending['fault']}" if ending and is_its else ""
            yield f"`{event['step'].strip()[:100]}` {_in_words(event['status'])}{cause}"
        if event["kind"] == "untested" or after["kind"] not in ("status", "untested"):
            ending = None


def _without_stopped(events: list[Event]) -> list[Event]:
    """A program may fail because the script killed it, or because `head` had read enough."""
    kept, killed, cut_off = [], set(), None
    for event in events:
        kind = event["kind"]
        if kind == "killed":
            killed.add(event["words"])
            continue
        if kind == "ending":
            is_cut_off = event["has_raised"] and not event["fault"]
            cut_off = Path(event["script"]).stem if is_cut_off else None
            if str(event["process"]) in killed:
                continue
        elif kind in ("untested", "left"):
            is_piped = (kind == "left" or len(event["statuses"]) > 1) and event["status"] < 128
            if is_piped and cut_off and cut_off in f"{event['step']} {event['words']}":
                cut_off = None
                continue
            if not killed.isdisjoint(_sources_of(event)):
                continue
        elif kind not in ("status", "ended", "tee"):
            continue
        kept.append(event)
    return kept


def _with_subshells_resolved(events: list[Event]) -> Iterator[Event]:
    """What a subshell left to its parent becomes `untested`, unless the parent tested it."""
    by_shell: dict[int, list[Event]] = defaultdict(list)
    for event in events:
        if "at" in event:
            by_shell[event["at"][0]].append(event)
    # The ends of subshells such as `( [ -f x ] && ./run.sh )` where x is absent. A loop in a
    # pipeline runs no EXIT trap, so each subshell's last event stands for its end.
    harmless: set[str | tuple[int, ...]] = {
        (*last["parent_at"], last["status"])
        for *_, last in by_shell.values()
        if _is_utility(last["step"])
    }
    for event in events:
        is_harmless = "at" in event and (
            _is_utility(event["step"]) or not harmless.isdisjoint(_sources_of(event))
        )
        if event["kind"] == "ended":
            if is_harmless:
                harmless |= {str(event["at"][0]), (*event["parent_at"], event["status"])}
        elif event["kind"] == "left":
            (parent, start), status = event["parent_at"], by_shell[event["at"][0]][-1]["status"]
            if not (is_harmless or _is_tested(status, start, by_shell[parent])):
                yield event | {"kind": "untested"}
        elif event["kind"] != "untested" or harmless.isdisjoint(_sources_of(event)):
            yield event


def _sources_of(step: Event) -> list[str | tuple[int, ...]]:
    """Whose status a step only hands on: a job's process, or a subshell's start and status."""
    if step["step"].split()[:1] == ["wait"]:
        return list(step["words"].split())
    is_subshell = re.match(r"\( |\w+=\s?(\$\(|`).*[)`]\s*$", step["step"])
    *earlier, last = step["statuses"] or [0]
    is_piped_into_one = last and earlier and not any(earlier)  # As in `step | while read ...`.
    return [(*step["at"], step["status"])] if is_subshell or is_piped_into_one else []


def _is_tested(status: int, start: int, of_parent: list[Event]) -> bool:
    """For the status of a subshell that began after its parent's command number `start`."""
    untested = [(each["at"], each["status"]) for each in of_parent if each["kind"] == "untested"]
    for event in of_parent:
        is_next = 0 <= event["at"][1] - start < len(event["statuses"])
        is_awaited = event["at"][1] > start and event["step"].split()[:1] == ["wait"]
        is_told = event["kind"] in ("status", "ended") and status in event["statuses"]
        if is_told and (is_next or is_awaited):
            return (event["at"], status) not in untested
    return False


def _is_utility(step: str) -> bool:
    words = [word for word in step.split() if not re.match(r"\w+=", word)]
    program = os.path.basename(words[0]) if words else ""
    is_test = step.startswith("((") or program.startswith("[") or words[:2] == ["command", "-v"]
    is_filter = program == "awk" and "-f" not in words
    return is_test or is_filter or bool(re.fullmatch(UTILITIES.replace("*", ".*"), program))


def _is_crash(context: Context, call: Call, step: Event, ending: Event | None) -> bool:
    """Whether a step that failed had run the user's code."""
    text = re.sub(r"^\s*(\w+=\s*)?(\$?\(|`)", "", step["step"])  # As in `loss=$(grep ...)`.
    if step["step"].startswith("( "):  # A subshell ends as its last command does.
        text = re.split("&&|;", text)[-1]
    words = [word for word in text.split() if not re.match(r"\w+=", word)]
    program, status = os.path.basename(words[0]) if words else "", step["status"]
    is_timed_out = program in ("timeout", "wait") and status == 124
    is_stopped = is_timed_out or status - 128 in (signal.SIGPIPE, signal.SIGTERM)
    # A sourced file tells of its own steps, and often ends with a test.
    is_sourced = program in ("source", ".") and status == 1
    if not words or _is_utility(text) or is_stopped or is_sourced:
        return False
    is_relative_path = re.match(r"[\w.-]+/", words[0])
    runs_inline_code = "<<" in text and "<<<" not in text and status != 127
    is_own = is_relative_path or program == "make" or runs_inline_code
    if ending or status - 128 in _CRASHES or is_own:
        return True
    if program == "wait":  # A script may itself have killed what it waits for.
        return not 127 <= status < 160
    names = re.split(r"[\s'`()<>=;|&]+", f"{step['step']} {step['words']}")
    frozen = [path for path in context.code.user_folder.rglob("*") if path.is_file()]
    work = call.trial.work_dir
    compiled = [work / name for name in walk_files(work) if os.access(work / name, os.X_OK)]
    if "-m" in names:  # As in `python -m package.train`.
        names += [f"{name.rpartition('.')[2]}.py" for name in names]
    return not {file.name for file in frozen + compiled}.isdisjoint(map(os.path.basename, names))


def _in_words(status: int) -> str:
    return f"was killed by signal {status - 128}" if 128 < status < 160 else f"exited with {status}"
