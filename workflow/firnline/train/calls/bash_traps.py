"""The traps by which Bash tells of the steps that fail."""

from firnline.code.freezing.shell import BOOT_VARIABLE
from firnline.code.watching.watch import VARIABLE

# These fail in scripts that work, as `grep` does when it finds nothing, and they run no code.
UTILITIES = (
    "*grep|head|tail|cat|diff|cmp|git|ls|which|nvidia-smi|module|pip|conda|du|df|find|bjobs|lscpu|"
    "squeue|scontrol|sinfo|sacct|sed|zip|md5sum|sha*sum|mail|mailx|sendmail|"
    "cp|mv|rm|ln|mkdir|rmdir|rsync|scp|tar|chmod|wc|stat|test|echo|printf|cd|kill|pkill|read|type|"
    "readlink|realpath|file|ldd|ps|pidof|pgrep|expr|date|cut|sort|uniq|tr|jq|yq"
)
AS_SH = "FIRNLINE_AS_SH"

# Bash runs the ERR trap where `set -e` would stop it, so that is a status which nothing tests. The
# DEBUG trap runs before each command, and reports such a failure if the script goes on regardless.
# Bash also runs it before the other traps, with the last command's text once more.
#
# A subshell, such as that of `$(step)`, gets an EXIT trap of its own, which tells of the failure
# that it `left` to its parent. Each event holds its shell's process and count of commands, so that
# the parent's next status can be found. The DEBUG trap that runs before this EXIT trap would see
# the parent's command, so the redirection, which comes first, marks the shell as ending.
#
# `pipefail` is on only for pipelines that end in `tee`. Elsewhere it would break working scripts,
# as with `ls *.pt | tail -1` under `set -e`. Passing "$_" last keeps that variable as it was.
#
# A `wait` without arguments drops every status, so each job is waited for by itself first. As
# usual, a signal that has a trap ends the waiting. In Bash 4 it would not end `builtin wait`.
# `kill` tells which processes the script itself has ended, since they may exit with any status.
#
# `set -ET` hands these traps down to functions and subshells. A script's own ERR or RETURN trap
# would then run there too, so setting one turns off the options that the script did not ask for.
#
# Where Bash stands in for dash, it takes on dash's `echo`, and frees names that only Bash reserves.
TRAPS = rf"""
if [ "${{{AS_SH}-}}" = dash ]; then
    unset GROUPS RANDOM SECONDS
    echo() {{
        local IFS=' '
        case "${{1-}}" in -n) printf %b "${{*:2}}" ;; *) printf '%b\n' "$*" ;; esac
    }}
fi
[ -z "${{{AS_SH}-}}" ] || {{ unset {AS_SH}; set -o posix; }}
_firnline_tell() {{
    local step="${{3-}}" words="${{4-}}" rest="${{3-}}" name
    while [[ $rest == *'$'* ]]; do
        rest=${{rest#*\$}}
        name=${{rest#\{{}}
        name=${{name%%[!A-Za-z0-9_]*}}
        [[ $name != [A-Za-z_]* ]] || {{ name="$name[*]"; words="$words ${{!name-}}"; }}
    done
    [[ $step != *'$!'* ]] || words="$words $_firnline_job"
    step=${{step//[\\\"[:cntrl:]]/ }}
    words=${{words//[\\\"[:cntrl:]]/ }}
    [ ! -e "${{{VARIABLE}-}}" ] ||
        printf '{{"kind": "%s", "status": %d, "step": "%s", "words": "%s", "at": [%s], %s}}\n' \
            "$1" "${{2-0}}" "$step" "$words" "$_firnline_shell, $_firnline_count" \
            "\"parent_at\": [$_firnline_parent], \"statuses\": [$_firnline_statuses]" \
            >> "${VARIABLE}"
}}
_firnline_review_pipeline() {{
    local kind=$1 index=0 each
    shift
    [ "$#" -gt 1 ] && [ "$#" = "${{#_firnline_steps[@]}}" ] || return 0
    for each in "${{@:1:$#-1}}"; do
        [ "$each" = 0 ] || _firnline_tell "$kind" "$each" "${{_firnline_steps[index]}}"
        index=$((index + 1))
    done
}}
_firnline_tell_failure() {{
    local arguments=
    [[ $_firnline_step != *'$'[@*0-9]* && $_firnline_step != *'${{'[@*0-9]* ]] || arguments=$4
    _firnline_review_pipeline "$1" $3
    _firnline_tell "$1" "$2" "$_firnline_step" "$arguments"
}}
_firnline_review() {{
    local next=$2 statuses=$3 line=$4 arguments=$5 is_tested=
    case "$next" in
        true|:|exit|return|*PIPESTATUS*) is_tested=yes ;;
        echo*|printf*) ;;
        *'$?'*) is_tested=yes ;;
    esac
    if [ -n "$_firnline_failure" ] && [ -z "$is_tested" ]; then
        _firnline_tell_failure untested "$_firnline_failure" "$statuses" "$arguments"
    fi
    if [ "$line" != "$_firnline_line" ]; then
        [ -n "$is_tested" ] || [[ -o pipefail ]] || _firnline_review_pipeline untested $statuses
        _firnline_steps=()
    fi
    [ "${{#_firnline_steps[@]}}" -gt 9 ] || _firnline_steps+=("$next")
    _firnline_failure= _firnline_line=$line _firnline_step=$next
    [[ $next == '( '* ]] || _firnline_count=$((_firnline_count + 1))
}}
_firnline_note_statuses() {{
    # A substitution sets $? alone, even if its status does not become that of a command.
    [[ $2 == *' '* || $1 == "$2" ]] && _firnline_statuses=${{2// /, }} || _firnline_statuses=
}}
_firnline_enter_subshell() {{
    _firnline_parent="$_firnline_shell, $_firnline_count" _firnline_shell=$BASHPID
    _firnline_outer=$_firnline_step
    [[ $1 != *'trap '* && $1 != trap ]] || return 0  # It may print the traps of its parent.
    local inherited=
    # Setting a trap would drop these.
    [[ $BASH_VERSION != 4.[0-3].* ]] || inherited=$(trap -p ERR DEBUG)
    [[ $BASH_VERSION != 4.[0-3].* && -o errtrace ]] || _firnline_prevent_exec "$1"
    trap "$_firnline_at_exit" EXIT
    eval "$inherited"
}}
# Before 4.4, or without an ERR trap, the only program of a substitution replaces its shell. A
# function does not.
_firnline_prevent_exec() {{
    _firnline_outer_has "($1" ')' || _firnline_outer_has "\`$1" '`' || return 0
    local word=${{1%% *}}
    word=${{word//[\"\{{\}}]}}
    [[ ! $word =~ ^\$([A-Za-z_][A-Za-z0-9_]*)$ ]] || {{ word=${{word#\$}}; word=${{!word-}}; }}
    [[ ! -o posix || $word =~ ^[A-Za-z_][A-Za-z0-9_]*$ ]] || return 0
    [[ $word != *[!A-Za-z0-9_./-]* && $(type -t -- "$word") == file ]] || return 0
    _firnline_program=$word
    eval "$word"'() {{ unset -f "$_firnline_program"; "$_firnline_program" "$@"; }}'
}}
_firnline_outer_has() {{
    [[ ${{_firnline_outer//[[:space:]]}} == *"${{1//[[:space:]]}}"["$2"]* ]]
}}
_firnline_end_subshell() {{
    local statuses=($2)
    local first=$((${{#_firnline_steps[@]}} - ${{#statuses[@]}}))
    if [ "$first" -gt 0 ] && _firnline_outer_has "${{_firnline_steps[first]}}" '|'; then
        _firnline_steps=("${{_firnline_steps[@]:first}}")
    fi
    [ "$1" != 0 ] || return 0
    # Only an assignment hands on a substitution's status. Under `if` or `||`, ERR is not run.
    if [[ $2 == *[1-9]* && ! $_firnline_outer =~ ^[A-Za-z0-9_]+\+?=|\<\( ]] &&
        _firnline_outer_has "$_firnline_step" ')`'; then
        _firnline_tell_failure untested "$1" "$2" "$3"
    elif [ -n "$_firnline_failure" ]; then
        _firnline_tell_failure left "$1" "$2" "$3"
    elif _firnline_outer_has "$_firnline_step&" '&'; then
        _firnline_tell status "$1"
    fi
    _firnline_tell ended "$1" "$_firnline_step"
}}
_firnline_end() {{
    local IFS=' '
    set -- "$1" "${{2//[!0-9]/ }}" "$3"
    _firnline_note_statuses "$1" "$2"
    if [ -n "$_firnline_parent" ]; then
        _firnline_end_subshell "$@"
    elif [ "$1:${{2##* }}" != 0:0 ]; then
        _firnline_tell status "$1" "${{_firnline_step%% *}}"
    fi
    [[ -o pipefail ]] || _firnline_review_pipeline untested $2
}}
_firnline_is_interrupted() {{
    [ "$1" -gt 128 ] && [[ $(trap -p $(($1 - 128))) == *\'* ]] || return 1
    [ "$1" != 143 ] || builtin kill -0 "$2"  # A job that the script has killed gives this status too.
}} 2>/dev/null
_firnline_wait() {{
    local _firnline_pid _firnline_status  # The script's own traps run in here, and see these.
    for _firnline_pid in "${{!_firnline_jobs[@]}}"; do
        wait "$_firnline_pid" 2>/dev/null && continue || _firnline_status=$?
        ! _firnline_is_interrupted $_firnline_status $_firnline_pid || return $_firnline_status
        _firnline_tell untested "$_firnline_status" wait "$_firnline_pid"
    done
    _firnline_jobs=()
    wait
}}
kill() {{
    local _firnline_pid
    case "${{1-}} ${{2-}}" in
        [0-9%]*|-[1239]' '*|-15*|--*|*TERM*|*INT*|*HUP*|*QUIT*|*KILL*)
            for _firnline_pid; do
                [[ $_firnline_pid != %* ]] || _firnline_pid=$(jobs -p "$_firnline_pid" || :)
                if [[ $_firnline_pid == [1-9]* ]] && builtin kill -0 "$_firnline_pid"; then
                    _firnline_tell killed 0 kill "$_firnline_pid"
                fi
            done 2>/dev/null ;;
    esac
    builtin kill "$@" || return
}}
_firnline_note_jobs() {{
    local earlier=$_firnline_job
    # Bash 4.4 takes even ${{!:-}} for an unbound variable.
    if [[ -o nounset ]]; then set +u; _firnline_job=$!; set -u; else _firnline_job=$!; fi
    if [ "$_firnline_job" != "$earlier" ]; then
        local listed=$(jobs -l)
        local command=${{listed##*  }}
        case "${{command%% *}}" in
            {UTILITIES}|'['*) ;;
            *) [[ $listed != *" $! "* ]] || _firnline_jobs[$!]= ;;  # Not a process substitution.
        esac
    fi
    case "$1" in
        wait) wait() {{ unset -f wait; _firnline_wait; }} ;;
        'wait '*) _firnline_jobs=() ;;
    esac
}}
_firnline_spare_traps() {{
    case "$1 " in
        'set -- '*) ;;
        'set '*errtrace*) _firnline_options+=E ;;
        'set '*functrace*) _firnline_options+=T ;;
        'set -'*[ET]*) _firnline_options+=$1 ;;
        'trap '*' ERR '*) [[ $_firnline_options == *E* ]] || set +E ;;
        'trap '*' RETURN '*)
            [[ $_firnline_options == *E* ]] || set +E
            [[ $_firnline_options == *T* ]] || set +T ;;
    esac
}}
_firnline_before() {{
    local IFS=' '
    case "${{FUNCNAME[*]}} " in *' wait '*|*' kill '*) return 0 ;; esac
    [[ $2 != *_firnline_* ]] || return 0
    [ -z "$_firnline_ending" ] || return 0
    set -- "$1" "$2" "${{3//[!0-9]/ }}" "$4" "$5"  # The script's IFS has joined the statuses.
    local is_new=
    [ "$BASHPID" = "$_firnline_shell" ] || {{ is_new=yes; _firnline_enter_subshell "$2"; }}
    _firnline_note_jobs "$2"
    _firnline_spare_traps "$2"
    _firnline_note_statuses "$1" "$3"
    if [ "$1:${{3##* }}" != 0:0 ] || [[ $2 == *PIPESTATUS* ]]; then
        _firnline_tell status "$1" "${{_firnline_step%% *}}"
    fi
    [ "$2" = "$_firnline_step" ] || _firnline_review "$@"
    [ -z "$is_new" ] || _firnline_steps=("$2")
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
            {UTILITIES}) ;;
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
_firnline_failure= _firnline_line= _firnline_step= _firnline_steps=() _firnline_job= _firnline_jobs=()
_firnline_shell=$BASHPID _firnline_count=0 _firnline_parent= _firnline_statuses= _firnline_ending=
_firnline_tell bash
# One command alone, since Bash 4 runs the DEBUG trap inside this one, and 4.2 would lose $? by it.
trap '{{ : $((_firnline_failure = $?)) "$_"; }} 2>/dev/null' ERR
_firnline_at_exit='{{ _firnline_end "$?" "${{PIPESTATUS[*]}}" "${{*-}}"; }} 2>"${{_firnline_ending:=/dev/null}}"'
trap "$_firnline_at_exit" EXIT
_firnline_options=$-
set -ET
trap '{{ _firnline_before "$?" "$BASH_COMMAND" "${{PIPESTATUS[*]}}" "$LINENO" "${{*-}}" "$_"; }} 2>/dev/null' DEBUG
"""  # noqa: E501
