"""Which words of a command a shell or an interpreter runs as code."""

import os
import re
from collections.abc import Iterator, Sequence

# For each program, the option that is followed by code.
_CODE_OPTIONS = {
    r"(ba|da|a|k|mk|z|c|tc|fi)?sh|\$\{?SHELL\}?": r"-[A-Za-z]*c[A-Za-z]*",
    r"(i?python|pypy)[\d.]*": r"-[A-Za-z]*c",
    r"perl[\d.]*|ruby|lua|R|Rscript|julia|node|octave": r"-[a-z]*[eE]|--eval|--print|-p",
    r"matlab|php": r"-r|-batch",
}
_OPTION_WITH_VALUE = re.compile(r"[-+][A-Za-z]*[oOWX]|--(rcfile|init-file)|-[tIM]|--threads")
# These take such an option anywhere among their arguments.
_LATE_OPTIONS = {
    r"su|runuser|sg|flock|script|nix-shell": r"-[a-z]*c|--command|--run",
    r"sbatch": r"--wrap",
    r"env": r"-S|--split-string",
}
# These join their arguments into a line for a shell.
_JOINING = r"ssh|rsh|pdsh|clush|bsub|blaunch|lsrun"
# So do these. But they are usual arguments too, as in `./model eval`, so they count only as the
# first word or behind a known wrapper.
_JOINING_WORDS = r"eval|parallel|watch"
_WRAPPERS = r"env|srun|time|timeout|nice|nohup|stdbuf|taskset|numactl|sudo|xargs|conda"
# A script may do the same with its own arguments.
_RUNS_ARGUMENTS = re.compile(r"\b(eval|ssh)\b[^;\n]*\$\{?[0-9@*]")
# What follows one of these is that program's own argument, unless it names an interpreter.
_PROGRAM_FILE = re.compile(r"[^=\s]+\.(py|R|jl)")


def code_places(words: Sequence[str]) -> set[int]:
    """An interpreter counts wherever it stands, since `env`, `srun` and the like may come first."""
    found: set[int] = set()
    is_argument = False
    for place, word in enumerate(words):
        program, later = os.path.basename(word), range(place + 1, len(words))
        is_module = word == "-m" and place > 0 and "python" in words[place - 1]
        is_argument = is_argument or is_module or bool(_PROGRAM_FILE.fullmatch(word))
        for name, option in _CODE_OPTIONS.items():
            if re.fullmatch(name, program):
                found.update(_first_operand_if_code(option, words, later))
        if not is_argument:
            found.update(_code_of_tool(words, place))
        if place in found and _RUNS_ARGUMENTS.search(word):
            found.update(later)
    return found


def _code_of_tool(words: Sequence[str], start: int) -> Iterator[int]:
    program, later = os.path.basename(words[start]), range(start + 1, len(words))
    may_be_program = start == 0 or re.fullmatch(_WRAPPERS, os.path.basename(words[0]))
    if re.fullmatch(_JOINING, program) or (
        may_be_program and re.fullmatch(_JOINING_WORDS, program)
    ):
        yield from later
    if re.fullmatch(r"[gmn]?awk", program):
        yield from (place for place in later if words[place - 1] not in ("-v", "-F", "-f"))
    for name, option in _LATE_OPTIONS.items():
        if re.fullmatch(name, program):
            yield from (place for place in later if _follows(option, words, place))


def _follows(option: str, words: Sequence[str], place: int) -> bool:
    return bool(re.fullmatch(option, words[place - 1]) or re.match(f"({option})=", words[place]))


def _first_operand_if_code(option: str, words: Sequence[str], later: range) -> Iterator[int]:
    """Options after a script's name are that script's, as in `python fit.py -c {config}`."""
    has_option = False
    for place in later:
        word = words[place]
        if re.fullmatch(option, word):
            has_option = True
        elif re.match(f"({option})[^-]*[ =(]", word):  # The code is joined to its option.
            yield place
        elif word == "-m":
            return
        elif not word.startswith(("-", "+")) and not _OPTION_WITH_VALUE.fullmatch(words[place - 1]):
            if not has_option:
                return
            yield place
            has_option = False  # R and Perl take several pieces of code.
