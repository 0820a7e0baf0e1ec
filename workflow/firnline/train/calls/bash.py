"""What every Bash of a program's call reads first, and the crashes that a script kept quiet."""

import os
import re
import shlex
import shutil
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path

from firnline.code.freezing.oversight import Event
from firnline.code.freezing.shell import BOOT_VARIABLE
from firnline.code.watching.watch import VARIABLE
from firnline.compute.batch.systems import every_system
from firnline.core.checks.training import CRASHED_STEP
from firnline.core.files import walk_files
from firnline.train.calls.call import Call, Context, log_tail
from firnline.train.lineage.models import Findings

# These fail in scripts that work, as `grep` does when it finds nothing, and they run no code.
_UTILITIES = (
    "*grep|head|tail|cat|diff|cmp|git|ls|which|nvidia-smi|module|pip|conda|du|df|find|bjobs|lscpu|"
    "squeue|scontrol|sinfo|sacct|sed|zip|md5sum|sha*sum|mail|mailx|sendmail|"
    "cp|mv|rm|ln|mkdir|rmdir|rsync|scp|tar|chmod|wc|stat|test|echo|printf|cd|kill|pkill|read|type"
)
_CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGILL, signal.SIGFPE)
_AS_SH = "FIRNLINE_AS_SH"

# Bash runs the ERR trap where `set -e` would stop it, so that is a status which nothing tests. The
# DEBUG trap runs before each command, and reports such a failure if the script goes on regardless.
# Bash also runs it before the other traps, with the last command's text once more.
#
# `pipefail` is on only for pipelines that end in `tee`. Elsewhere it would break working scripts,
# as with `ls *.pt | tail -1` under `set -e`. Passing "$_" last keeps that variable as it was.
#
# A `wait` without arguments drops every status, so each job is waited for by itself first. As
# usual, a signal that has a trap ends the waiting.
#
# Where Bash stands in for dash, it takes on dash's `echo`, and frees names that only Bash reserves.
_START = rf"""
if [ "${{{_AS_SH}-}}" = dash ]; then
    unset GROUPS RANDOM SECONDS
    echo() {{
        local IFS=' '
        case "${{1-}}" in -n) printf %b "${{*:2}}" ;; *) printf '%b\n' "$*" ;; esac
    }}
fi
[ -z "${{{_AS_SH}-}}" ] || {{ unset {_AS_SH}; set -o posix; }}
_firnline_tell() {{
    local step="${{3-}}" words="${{4-}}" rest="${{3-}}" name
    while [[ $rest == *'$'* ]]; do
        rest=${{rest#*\$}}
        name=${{rest#\{{}}
        name=${{name%%[!A-Za-z0-9_]*}}
        [[ $name != [A-Za-z_]* ]] || {{ name="$name[*]"; words="$words ${{!name-}}"; }}
    done
    step=${{step//[\\\"[:cntrl:]]/ }}
    words=${{words//[\\\"[:cntrl:]]/ }}
    [ ! -e "${{{VARIABLE}-}}" ] ||
        printf '{{"kind": "%s", "status": %d, "step": "%s", "words": "%s"}}\n' \
            "$1" "${{2-0}}" "$step" "$words" >> "${VARIABLE}"
}}
_firnline_review_pipeline() {{
    local index=0 each
    [ "$#" -gt 1 ] && [ "$#" = "${{#_firnline_steps[@]}}" ] || return 0
    for each in "${{@:1:$#-1}}"; do
        [ "$each" = 0 ] || _firnline_tell untested "$each" "${{_firnline_steps[index]}}"
        index=$((index + 1))
    done
}}
_firnline_review() {{
    local status=$1 next=$2 statuses=$3 line=$4 arguments=$5 is_tested=
    case "$next" in
        true|:|exit|return|*PIPESTATUS*) is_tested=yes ;;
        echo*|printf*) ;;
        *'$?'*) is_tested=yes ;;
    esac
    if [ "$status:${{statuses##* }}" != 0:0 ] || [[ $next == *PIPESTATUS* ]]; then
        _firnline_tell status "$status"
    fi
    if [ -n "$_firnline_failure" ] && [ -z "$is_tested" ]; then
        [[ $_firnline_step == *'$'[@*0-9]* || $_firnline_step == *'${{'[@*0-9]* ]] || arguments=
        [ "${{statuses##* }}" != 0 ] || _firnline_review_pipeline $statuses
        _firnline_tell untested "$_firnline_failure" "$_firnline_step" "$arguments"
    fi
    if [ "$line" != "$_firnline_line" ]; then
        [ -n "$is_tested" ] || [[ -o pipefail ]] || _firnline_review_pipeline $statuses
        _firnline_steps=()
    fi
    [ "${{#_firnline_steps[@]}}" -gt 9 ] || _firnline_steps+=("$next")
    _firnline_failure= _firnline_line=$line _firnline_step=$next
}}
_firnline_end() {{
    [ "$1:${{2##* }}" = 0:0 ] || _firnline_tell status "$1"
    [[ -o pipefail ]] || _firnline_review_pipeline $2
}}
_firnline_is_interrupted() {{
    [ "$1" -gt 128 ] && [[ $(trap -p $(($1 - 128))) == *\'* ]] || return 1
    [ "$1" != 143 ] || kill -0 "$2"  # A job that the script has killed gives this status too.
}} 2>/dev/null
_firnline_wait() {{
    local _firnline_pid _firnline_status  # The script's own traps run in here, and see these.
    for _firnline_pid in "${{!_firnline_jobs[@]}}"; do
        builtin wait "$_firnline_pid" 2>/dev/null && continue || _firnline_status=$?
        ! _firnline_is_interrupted $_firnline_status $_firnline_pid || return $_firnline_status
        _firnline_tell untested "$_firnline_status" wait
    done
    _firnline_jobs=()
    builtin wait
}}
_firnline_note_jobs() {{
    if [ "${{!:-}}" != "${{_firnline_job-}}" ]; then
        _firnline_job=$!
        local listed=$(jobs -l)
        local command=${{listed##*  }}
        case "${{command%% *}}" in
            {_UTILITIES}|'['*) ;;
            *) [[ $listed != *" $! "* ]] || _firnline_jobs[$!]= ;;  # Not a process substitution.
        esac
    fi
    case "$1" in
        wait) wait() {{ unset -f wait; _firnline_wait; }} ;;
        'wait '*) _firnline_jobs=() ;;
    esac
}}
_firnline_before() {{
    local IFS=' '
    [[ " ${{FUNCNAME[*]}} " != *' wait '* ]] || return 0
    _firnline_note_jobs "$2"
    [ "$2" = "$_firnline_step" ] || _firnline_review "$@"
    _firnline_now="${{2%% *}}"
    _firnline_now="${{_firnline_now##*/}}"
    if [ "$_firnline_now" != tee ] && [ -n "${{_firnline_tee-}}" ]; then
        [ "$_firnline_tee" = was-on ] || set +o pipefail
        _firnline_tee=
        case "$1:$2" in
            0:*|141:*|*:true|*::) ;;
            *) [ "$3" = "$_firnline_old" ] || _firnline_tell tee "$1" ;;
        esac
    elif [ "$_firnline_now" = tee ] && [ -z "${{_firnline_tee-}}" ]; then
        _firnline_old=$1
        case "${{_firnline_last-}}" in
            {_UTILITIES}) ;;
            *) [[ -o pipefail ]] && _firnline_tee=was-on || _firnline_tee=on; set -o pipefail ;;
        esac
    fi
    _firnline_last=$_firnline_now
    case ":${{PYTHONPATH-}}:" in
        *":${{{BOOT_VARIABLE}-}}:"*) ;;
        *) export PYTHONPATH="${{{BOOT_VARIABLE}-}}${{PYTHONPATH:+:$PYTHONPATH}}" ;;
    esac
}}
if ! type module >/dev/null 2>&1 && [ -r "${{MODULESHOME-}}/init/bash" ]; then
    . "$MODULESHOME/init/bash"
fi
_firnline_failure= _firnline_line= _firnline_step= _firnline_steps=() _firnline_jobs=()
_firnline_failed() {{
    _firnline_failure=$1
    [[ $2 != '( '* ]] || _firnline_step=$2  # No DEBUG trap runs before a subshell.
}}
_firnline_tell bash
trap '{{ _firnline_failed "$?" "$BASH_COMMAND" "$_"; }} 2>/dev/null' ERR
trap '{{ _firnline_end "$?" "${{PIPESTATUS[*]}}"; }} 2>/dev/null' EXIT
set -ET
trap '{{ _firnline_before "$?" "$BASH_COMMAND" "${{PIPESTATUS[*]}}" "$LINENO" "${{*-}}" "$_"; }} 2>/dev/null' DEBUG
"""  # noqa: E501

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
    file.write_text("".join([*lines, _START]))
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
    return ["env", f"{_AS_SH}={'dash' if is_dash else 'bash'}", bash, *like_dash, *arguments]


def crash_findings(context: Context, call: Call, events: list[Event]) -> Findings:
    """For a command that exited with status 0."""
    for crash in _crashes(context, call, events):
        said = log_tail(call.log, 3).strip()[-300:]
        text = (
            f"{crash}, and the command went on. Mend that step, or test its status, as with "
            f"`|| true`. The output ends with: {said!r}."
        )
        return {CRASHED_STEP.name: text}
    return {}


def _crashes(context: Context, call: Call, events: list[Event]) -> Iterator[str]:
    is_in_bash = any(event["kind"] == "bash" for event in events)
    told = [event for event in events if event["kind"] in ("ending", "status", "untested", "tee")]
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


def _is_crash(context: Context, call: Call, step: Event, ending: Event | None) -> bool:
    """Whether a step that failed had run the user's code."""
    text = re.sub(r"^\s*(\w+=\s*)?(\$?\(|`)", "", step["step"])  # As in `loss=$(grep ...)`.
    if step["step"].startswith("( "):  # A subshell ends as its last command does.
        text = re.split("&&|;", text)[-1]
    words = [word for word in text.split() if not re.match(r"\w+=", word)]
    program, status = os.path.basename(words[0]) if words else "", step["status"]
    is_utility = re.fullmatch(_UTILITIES.replace("*", ".*"), program) or program.startswith("[")
    is_timed_out = program in ("timeout", "wait") and status == 124
    if not words or is_utility or is_timed_out or status - 128 in (signal.SIGPIPE, signal.SIGTERM):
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
