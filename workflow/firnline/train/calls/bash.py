"""What every Bash of a program's call reads first, and the crashes that a script kept quiet."""

import os
import shlex
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

from firnline.code.freezing.oversight import Event, read_events
from firnline.code.freezing.shell import BOOT_VARIABLE
from firnline.code.watching.watch import VARIABLE
from firnline.train.calls.call import Call, CallFailed, log_tail
from firnline.train.calls.watched import warn

# These fail in scripts that work, as `grep` does when it finds nothing.
_UTILITIES = "*grep|head|diff|cmp|git|ls|which|nvidia-smi|module|pip|conda|du|df|find|bjobs|lscpu"
_CRASHES = (signal.SIGKILL, signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGILL)
_EXCUSES = ("checked", "forgiven")

# `pipefail` is on only for pipelines that end in `tee`. Elsewhere it would break working scripts,
# as with `ls *.pt | tail -1` under `set -e`. Passing "$_" last keeps that variable as it was.
_START = f"""
_firnline_tell() {{
    [ ! -e "${VARIABLE}" ] ||
        echo "{{\\"kind\\": \\"$1\\", \\"status\\": ${{2-0}}}}" >> "${VARIABLE}"
}}
_firnline_failed() {{
    case "$2" in
        timeout*|*grep*|*kill*|which*) ;;
        *python*|*torchrun*|*accelerate*|./*.py*) _firnline_tell unchecked "$1" ;;
    esac
}}
_firnline_before() {{
    _firnline_now="${{2%% *}}"
    _firnline_now="${{_firnline_now##*/}}"
    case "$1:$2" in
        0:*) ;;
        *:true|*::) _firnline_tell forgiven ;;
        *:echo*|*:printf*) ;;
        *'$?'*) _firnline_tell checked ;;
    esac
    if [ "$_firnline_now" != tee ] && [ -n "${{_firnline_tee-}}" ]; then
        [ "$_firnline_tee" = was-on ] || set +o pipefail
        _firnline_tee=
        case "$1:$2" in
            0:*|141:*|*:true|*::) ;;
            *) [ "$3:$1" = "1:$_firnline_old" ] || _firnline_tell tee "$1" ;;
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
trap '{{ _firnline_failed "$?" "$BASH_COMMAND" "$_"; }} 2>/dev/null' ERR
set -T
trap '{{ _firnline_before "$?" "$BASH_COMMAND" "${{#PIPESTATUS[@]}}" "$_"; }} 2>/dev/null' DEBUG
"""

# A copy of a read-only source file would be read-only too.
_COPY = """
cp() {{
    command cp "$@" || return
    find {folders} -type f -links 1 ! -perm -u+w -exec chmod u+w {{}} + || true
}}
"""


@contextmanager
def bash_start(call: Call) -> Iterator[dict[str, str]]:
    """The variable that has Bash read it."""
    file, earlier = call.log.with_suffix(".bash"), os.environ.get("BASH_ENV", "")
    lines = [f". {shlex.quote(earlier)}\n"] if os.path.isfile(earlier) else []
    if call.trial.source:
        folders = shlex.join(map(str, (call.trial.checkpoint_dir, call.trial.work_dir)))
        lines.append(_COPY.format(folders=folders))
    file.write_text("".join([*lines, _START]))
    try:
        # Bash expands this name as if it stood in double quotes.
        yield {"BASH_ENV": "".join(f"\\{c}" if c in "$`\\" else c for c in str(file))}
    finally:
        file.unlink(missing_ok=True)


def _with_dropped_statuses(events: list[Event]) -> Iterator[Event]:
    """Adds the ending of each Python script that failed where `set -e` would have stopped Bash."""
    latest = None
    for event, after in pairwise([*events, {"kind": None}]):
        if event["kind"] != "unchecked":
            yield event
        if event["kind"] in ("start", "ending"):
            latest = event
        elif event["kind"] == "unchecked" and latest and after["kind"] not in _EXCUSES:
            fault, number = latest.get("fault"), event["status"] - 128
            if latest["kind"] == "start" and number in _CRASHES:
                fault = f"was killed by signal {number}"
            if fault:
                plain = {"kind": "ending", "has_raised": False, "is_before_tee": False}
                yield latest | plain | {"fault": fault, "is_dropped": True}


def require_no_quiet_crash(call: Call) -> None:
    """For a command that exited with status 0."""
    events = list(_with_dropped_statuses(read_events(call.watch_file)))
    last = {event["script"]: event for event in events if event["kind"] == "ending"}
    # As in `python plot.py || true`.
    forgiven = [event for event, after in pairwise(events) if after["kind"] == "forgiven"]
    for script, ending in last.items():
        if not ending["fault"]:
            continue
        fault = f"{script} {ending['fault']}"
        has_crashed = ending["has_raised"] or ending.get("is_dropped")
        if has_crashed and len(last) == 1 and ending not in forgiven:
            raise CallFailed(f"{fault}, though the command exited with status 0")
        if ending["is_before_tee"] and ending not in forgiven:
            raise CallFailed(f"{fault}, behind `tee`")
        if has_crashed:
            warn(call, f"{script} crashed in a call, and the command went on.")
    for event in events:
        if event["kind"] == "tee":
            line = log_tail(call.log, 1).strip()[:200]
            raise CallFailed(f"a program behind `tee` exited with status {event['status']}: {line}")
