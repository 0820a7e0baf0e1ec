"""What a command line or a script names, since only Python can be watched from inside."""

from __future__ import annotations

import os
import re
from typing import Callable, Iterator

from .shell_folder import UNKNOWN, ShellFolder

_SCRIPTS = (".sh", ".bash", ".R", ".r", ".jl", ".pl", ".m", ".lua")
_LARGEST_SCRIPT = 1 << 20
_LOOKUP = re.compile(r"(?:\$\{?(?!ENV\b)|\b(?:getenv|ENV|environ(?:\.get)?)\W+)([A-Za-z_]\w*)")
_UNWATCHED_PYTHON = re.compile(r"python[\d.]*\s+(-\w+\s+)*-[A-Zbqsu]*[EIS]|\benv\s+-i\b")
_REDIRECTION = re.compile(r"""(?<![>=-])>\s*["']?([\w./+@-]+)(?=["'\s]|$)""")
_LOGGING = re.compile(r"""(?:>>|\btee\s+(?:-\S+\s+)*)\s*["']?([\w./+@-]+)""")
_EXPANSION = re.compile(r"\$(?:\{(\w+)(?::?[-=]([^}]*))?\}|(\w+))")
_ASSIGNMENT = re.compile(r"""(?<![\w$-])([A-Za-z_]\w*)=["']?([^\s"']*)""")
_TRIMMING = re.compile(r"\$\{\w+[#%/][^}]*\}")
_OWN_FOLDER = re.compile(r"""\$\(dirname (-- )?"?\$\{?(0|BASH_SOURCE(\[0\])?)\}?"?\)""")
_WORD = rf"[\w./+@~*{UNKNOWN}-]+"
_WORD_WITH_WILDCARDS = rf"(?:{_WORD}|\?|\[[\w-]+\])+"
_COPYING = re.compile(r"\b(?:cp|rsync)(\s.*?)(?=\d?>|[|&)]|$)")
# What is copied comes before a further path. The target comes last, or after -t.
_COPIED = re.compile(rf"(?<!\s-t)\s+({_WORD})(?=\s+[^\s-])")
_READS_NOTHING = re.compile(r"\s*((chmod|du|echo|ls|mv|printf|rm)\s|(if )?\[[^|(`]*\]\s*$)")
_TAKES_FILES = re.compile(r"\s*(cat|cp|for|rsync|tar)\s[^(<]*$")
_COMMENT = r"(?<!\S)#[^\n]*"
# Quoted text, comparisons and here-documents. No quote starts in a comment or after a backslash.
_ENCLOSED = re.compile(
    rf"""(?s){_COMMENT}|\\.|'[^']*'|"(?:\\.|[^"\\])*"|\[\[ .*? \]\]|\(\(.*?\)\)"""
    r"""|(?P<head>(?<!<)<<-? ?["']?(?P<end>\w+)[^\n]*)\n.*?\n\s*(?P=end)\b"""
)
# Between commands, and before the redirection of a subshell, which starts at the outer folder.
_SEPARATOR = re.compile(r"\n|;|&&|(?<=\))(?=\s*\d?>)")


def named_by(
    text: str, start: str, is_new: Callable[[str], bool], script: str = ""
) -> Iterator[tuple[str, str, str]]:
    """Each "variable" that it takes from outside, "output", "log", "pattern" and "word".

    Each comes as its kind, the folder at which it starts if it is relative, and its name. Those of
    its scripts count too. Words whose paths are not new are passed over.
    """
    scripts = (*_SCRIPTS, ".py") if _UNWATCHED_PYTHON.search(text) else _SCRIPTS
    shell = ShellFolder(start)
    own: dict[str, str] = {}

    def value(found: re.Match[str]) -> str:
        name = found[1] or found[3]
        return own.get(name) or os.environ.get(name) or found[2] or UNKNOWN

    text = _OWN_FOLDER.sub(lambda _: os.path.dirname(script) or UNKNOWN, text)
    text = _ENCLOSED.sub(_confined, text.replace("\\\n", ""))
    for line in _SEPARATOR.split(text):
        folder = shell.now
        own.update(PWD=folder, OLDPWD=shell.previous)
        for name in _LOOKUP.findall(line):
            if name not in own and (name.isupper() or name in os.environ):
                yield "variable", folder, name
        expanded = _TRIMMING.sub(UNKNOWN, _EXPANSION.sub(value, line))
        own.update(_ASSIGNMENT.findall(expanded))
        shell.follow(expanded)
        yield from (("output", folder, path) for path in _REDIRECTION.findall(expanded))
        yield from (("log", folder, path) for path in _LOGGING.findall(expanded))
        if not _READS_NOTHING.match(line):
            yield from (("pattern", folder, each) for each in _patterns(expanded))
        is_only_mentioned = _READS_NOTHING.match(line) and not re.search("[|(<`]", line)
        for word in _expanded(re.findall(_WORD, expanded)):
            # A `cd` may be one that is not carried out, or one of another shell.
            is_there = not is_only_mentioned and os.path.exists(os.path.join(folder, word))
            place = folder if is_there else shell.start
            if "*" not in word and is_new(path := os.path.join(place, word)):
                yield "word", place, word
                yield from named_by(_script(path, scripts), folder, is_new, path)


def _confined(enclosed: re.Match[str]) -> str:
    """In there, `>` before a bare name mostly compares, and a `cd` is one of another shell."""
    head = enclosed["head"] or ""
    text = re.sub(_COMMENT, "", enclosed[0][len(head) :])
    text = re.sub(r"""(?<!>)>(?!>|\s*["'\\]*[/$])""", " ", text)
    if re.search(r"\b(cd|pushd)\s", text):
        text = f"({UNKNOWN}{text}\n)"
    return f"{re.sub(_COMMENT, '', head)} {text}" if head else text


def _patterns(line: str) -> Iterator[str]:
    line = re.sub(r"--exclude[= ]\S+", "", line)
    words = re.findall(_WORD_WITH_WILDCARDS, line)
    for arguments in _COPYING.findall(re.sub("[\"']", "", line)):
        words += [f"{source.rstrip('/')}/**/*" for source in _COPIED.findall(arguments)]
    for word in _expanded(words):
        # Wildcards with a letter at most are mostly something else, as in `2 *x`, `$?` or `[a-z]*`.
        plain = re.sub(r"\[.*?\]", "?", word)
        is_path = re.search(r"[\w./]\w|\w/", plain) or _TAKES_FILES.match(line)
        if is_path and re.search(r"[*?[]", word) and not word.endswith("/"):
            yield word


def _expanded(words: list[str]) -> Iterator[str]:
    return (os.path.expanduser(word) for word in words if UNKNOWN not in word)


def _script(path: str, suffixes: tuple[str, ...]) -> str:
    """Its text, if it has one of these suffixes or is a shell script."""
    try:
        if not os.path.isfile(path) or os.path.getsize(path) > _LARGEST_SCRIPT:
            return ""
        if os.path.splitext(path)[1] and not path.endswith(suffixes):
            return ""
        with open(path, encoding="utf-8") as file:
            text = file.read()
    except (OSError, ValueError):
        return ""
    first_line = text.partition("\n")[0]
    is_shell = first_line.startswith("#") and "python" not in first_line
    return text if is_shell or path.endswith(suffixes) else ""
