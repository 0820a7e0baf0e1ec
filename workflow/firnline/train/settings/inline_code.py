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
_JOINING = r"eval|ssh|rsh|pdsh|clush|parallel|watch|bsub|blaunch|lsrun"
_WRAPPERS = r"env|srun|time|timeout|nice|nohup|stdbuf|taskset|numactl|sudo|sshpass|xargs|conda"
# A script may do the same with its own arguments.
_RUNS_ARGUMENTS = re.compile(r"\b(eval|ssh)\b[^;\n]*\$\{?[0-9@*]")
# What follows one of these is a program's own argument, even if it is spelt like another program.
_PROGRAM_FILE = re.compile(r"[^=\s]+\.(py|R|jl)")


def code_places(words: Sequence[str]) -> set[int]:
    """An interpreter counts wherever it stands, since `env`, `srun` and the like may come first."""
    found: set[int] = set()
    for place, word in enumerate(words):
        if _PROGRAM_FILE.fullmatch(word) or _is_module(words, place):
            break
        found.update(_code_after(words, place))
        if place in found and _RUNS_ARGUMENTS.search(word):
            found.update(range(place, len(words)))
    return found


def _is_module(words: Sequence[str], place: int) -> bool:
    return words[place] == "-m" and place > 0 and "python" in words[place - 1]


def _may_be_program(words: Sequence[str], place: int) -> bool:
    """`eval` is a usual argument too, as in `./model eval`, so it counts only behind a wrapper."""
    return place == 0 or bool(re.fullmatch(_WRAPPERS, os.path.basename(words[0])))


def _code_after(words: Sequence[str], start: int) -> Iterator[int]:
    program, later = os.path.basename(words[start]), range(start + 1, len(words))
    if re.fullmatch(_JOINING, program) and _may_be_program(words, start):
        yield from later
    if re.fullmatch(r"[gmn]?awk", program):
        yield from (place for place in later if words[place - 1] not in ("-v", "-F", "-f"))
    for name, option in _LATE_OPTIONS.items():
        if re.fullmatch(name, program):
            yield from (place for place in later if _follows(option, words, place))
    for name, option in _CODE_OPTIONS.items():
        if re.fullmatch(name, program):
            yield from _first_operand_if_code(option, words, later)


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
