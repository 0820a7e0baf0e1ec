"""YAML as people mean it, with the line of every value.

PyYAML's own types follow YAML 1.1, where `1e-3` is text, `12:30` is 750, `010` is 8 and `no` is
false. Only its parser is used here.
"""

import codecs
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from firnline.core.errors import FirnlineError

MAX_BYTES = 1 << 20
MAX_VALUES = 200_000

Location = tuple[str | int, ...]
Problem = tuple[Location, str]
"""A setting, and what is wrong with it."""

_INTEGER = re.compile(r"[-+]?(0|[1-9]\d*(_\d+)*)")
_FLOAT = re.compile(r"[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}


class WrittenInt(int):
    """An integer that remembers its spelling, for settings that are text."""

    text: str


class WrittenFloat(float):
    """A number that remembers its spelling: member `1.10` is not member `1.1`."""

    text: str


@dataclass
class Document:
    """A parsed config file, and the problems found in it so far."""

    path: Path
    data: Any = None
    lines: dict[Location, int] = field(default_factory=dict)
    problems: list[tuple[int, str]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    campaign: Path = Path()
    """Where its relative paths start."""

    def complain(self, location: Sequence[str | int], message: str) -> None:
        if (problem := self._placed(location, message)) not in self.problems:
            self.problems.append(problem)

    def warn(self, location: Sequence[str | int], message: str) -> None:
        """For what is allowed, and more often a mistake than not."""
        line, text = self._placed(location, message)
        if (warning := f"{self.path}:{line}: {text}") not in self.warnings:
            self.warnings.append(warning)

    def _placed(self, location: Sequence[str | int], message: str) -> tuple[int, str]:
        known = tuple(location)
        while known and known not in self.lines:
            known = known[:-1]
        key = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in location).lstrip(".")
        return self.lines.get(known, 1), f"{key}: {message}" if key else message

    def raise_problems(self) -> None:
        if self.problems:
            count = len(self.problems)
            lines = [f"  {self.path}:{line}: {text}" for line, text in sorted(self.problems)]
            title = (
                f"The config has {count} problem{'s' if count > 1 else ''}; nothing was started."
            )
            raise FirnlineError("\n".join([title, *lines]))


def read_document(path: Path) -> Document:
    document = Document(path)
    text = _read_text(path)
    try:
        root = yaml.compose(text, Loader=yaml.BaseLoader)
        if root is not None:
            document.data = _build(root, (), document)
    except yaml.YAMLError as error:
        raise FirnlineError(_syntax_message(path, text, error)) from None
    except RecursionError:
        raise FirnlineError(f"{path} nests without end. Does an anchor contain itself?") from None
    return document


def _read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise FirnlineError(
                f"{path} is larger than the limit of 1 MB for a config. Use globs and `grid:` "
                "in place of long lists."
            )
        raw = path.read_bytes()
    except OSError as error:
        raise FirnlineError(
            f"Cannot read the config {path}: {error.strerror}. Run this in a campaign folder "
            "(`firnline init DIR` makes one), or name a file with --configfile."
        ) from None
    wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return raw.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise FirnlineError(f"{path}:{line}: this is not UTF-8 text. Save it as UTF-8.") from None


def _syntax_message(path: Path, text: str, error: yaml.YAMLError) -> str:
    if pasted := re.search(r"(?m)^[^#\n]*\xa0", text):
        line = text.count("\n", 0, pasted.end()) + 1
        return f"{path}:{line}: not valid YAML: this line has a no-break space. Type a plain one."
    mark = getattr(error, "problem_mark", None)
    problem = getattr(error, "problem", None) or str(error)
    return (
        f"{path}:{mark.line + 1 if mark else 1}: not valid YAML: {problem}. Indent with spaces, "
        "and quote values that hold any of { } [ ] * : #."
    )


def _build(node: yaml.Node, location: Location, document: Document) -> Any:
    document.lines.setdefault(location, node.start_mark.line + 1)
    if len(document.lines) > MAX_VALUES:
        raise FirnlineError(
            f"{document.path} expands to more than {MAX_VALUES:,} values. Use fewer nested anchors."
        )
    if node.tag.startswith("!") or "python/" in node.tag:
        document.complain(location, f"the tag {node.tag} is not supported. Write a plain value.")
    if isinstance(node, yaml.ScalarNode):
        in_params = any(str(step).partition(".")[0] == "params" for step in location[2:])
        worded = not node.style and node.value.lower() in ("no", "off")
        if worded and in_params and location[-1] != "mutate":
            advice = "which Python takes for true. Write false, or quote it."
            document.warn(location, f"the trainer gets the text '{node.value}', {advice}")
        return node.value if node.style else _scalar(node.value)
    if isinstance(node, yaml.SequenceNode):
        return [_build(item, (*location, i), document) for i, item in enumerate(node.value)]
    mapping = {}
    for name, (key, value) in _entries(node, location, document).items():
        document.lines[(*location, name)] = key.start_mark.line + 1
        mapping[name] = _build(value, (*location, name), document)
    return mapping


def _entries(
    node: yaml.Node, location: Location, document: Document
) -> dict[str, tuple[yaml.Node, yaml.Node]]:
    """A mapping's key and value nodes, with `<<` merged in."""
    merged: dict[str, tuple[yaml.Node, yaml.Node]] = {}
    own: dict[str, tuple[yaml.Node, yaml.Node]] = {}
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode):
            document.complain(location, "a key must be plain text. Quote values that hold { }.")
        elif key.value == "<<":
            for part in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                if isinstance(part, yaml.MappingNode):
                    merged = _entries(part, location, document) | merged
                else:
                    document.complain(location, "`<<` merges mappings only, as in `<<: *base`.")
        elif key.value in own:
            document.lines[(*location, key.value)] = key.start_mark.line + 1
            first = own[key.value][0].start_mark.line + 1
            message = f"duplicate key; it is already set on line {first}. Keep one of the two."
            document.complain((*location, key.value), message)
        else:
            own[key.value] = (key, value)
    return merged | own


def _scalar(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    number: WrittenInt | WrittenFloat
    if _INTEGER.fullmatch(text):
        number = WrittenInt(text)
    elif _FLOAT.fullmatch(text):
        number = WrittenFloat(text)
    else:
        return text
    number.text = text
    return number
