"""Reading a shell script without running it: where it has Python look for code."""

import os
import re
from collections.abc import Iterator

BOOT_VARIABLE = "FIRNLINE_BOOT"
"""Names the folder that must stay on PYTHONPATH for a call to be watched."""

SHELLS = ("sh", "bash", "dash", "ksh", "zsh")

_VALUE = r"""((?:"[^"\n]*"|'[^'\n]*'|\$\([^\n()]*\)|`[^`\n]*`|[^\s;&|"'`()])*)"""
_ASSIGNMENT = re.compile(rf"(?<![\w$-])([A-Za-z_]\w*)\+?={_VALUE}")
_HERE = re.compile(r"\$\(pwd\)|`pwd`|\$\{?(?:PWD|LS_SUBCWD|SLURM_SUBMIT_DIR)\b\}?")


def is_shell(name: str, content: bytes) -> bool:
    first_line = content[:200].partition(b"\n")[0]
    return name.endswith((".sh", ".bash")) or bool(re.match(rb"#!.*sh(\s|$)", first_line))


def import_folders(text: str) -> Iterator[str]:
    """The entries that it puts on PYTHONPATH, as far as plain variables tell."""
    known = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    for name, written in _ASSIGNMENT.findall(text):
        value = re.sub(r"""["']|\$\{PYTHONPATH:\+[^}]*\}+""", "", _HERE.sub(".", written))
        value = re.sub(r"(?:^|(?<=:))~(?=/)", "$HOME", value)
        value = re.sub(
            r"\$(?:\{(\w+)(?::?-([^}]*))?\}|(\w+))",
            lambda found: known.get(found[1] or found[3], found[2] or "\0"),
            value,
        )
        if name == "PYTHONPATH":
            yield from (e for e in value.split(":") if e and not re.search(r"[\0$`]", e))
        else:
            known[name] = value


def without_import_folders(text: str) -> str:
    return _ASSIGNMENT.sub(lambda found: "" if found[1] == "PYTHONPATH" else found[0], text)


def keeping_watch(text: str) -> str:
    """The script, changed so that setting PYTHONPATH does not end the watch over its imports."""
    return re.sub(
        r"(?m)((?:^|[;&|(]|\b(?:export|env|then|do)\b|\w=\S*[ \t])[ \t]*PYTHONPATH=)",
        rf'\1"${BOOT_VARIABLE}":',
        text,
    )


def watched_command(words: list[str], boot: str) -> list[str]:
    """Likewise for a command, as in `env PYTHONPATH=lib python fit.py` or `sh -c "..."`."""
    program, boot = os.path.basename(words[0]), re.sub(r"\{(\w+)\}", r"{{\1}}", boot)
    if program == "env":
        return [re.sub(r"^PYTHONPATH=", lambda found: f"{found[0]}{boot}:", w) for w in words]
    return [
        keeping_watch(word) if program in SHELLS and re.fullmatch(r"-\w*c", previous) else word
        for previous, word in zip(["", *words], words, strict=False)
    ]
