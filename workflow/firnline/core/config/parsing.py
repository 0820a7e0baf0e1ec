"""YAML as people mean it, with the line of every value.

PyYAML's own types follow YAML 1.1, where `1e-3` is text, `12:30` is 750, `010` is 8 and `no` is
false. Only its parser is used here.
"""

import re
import sys
from pathlib import Path
from typing import Any

import yaml

from firnline.core.config.document import Document, Location, WrittenFloat, WrittenInt
from firnline.core.errors import FirnlineError

MAX_BYTES = 1 << 20
MAX_VALUES = 200_000
MAX_SIZE = 10_000_000
"""Of a config with its aliases and merges written out, roughly in characters."""

_INTEGER = re.compile(r"[-+]?(0|[1-9]\d*(_\d+)*)")
_FLOAT = re.compile(r"[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_MISTAKEN_WORDS = {"no": "false", "off": "false", "None": "null"}
# What lies under these keys reaches the user's code as it is, so no setting's type converts it.
_PASSED_ON = ("params", "env_config")
_ENTRY_SIZE = 20
"""What a key or a merge counts for, however short it is."""


def read_document(path: Path) -> Document:
    document = Document(path)
    content = _read(path)
    try:
        root = yaml.compose(content, Loader=yaml.BaseLoader)
        if root is not None:
            document.data = _Builder(document).build(root, (), is_passed_on=False)
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise FirnlineError(f"{path}:{line}: this is not UTF-8 text. Save it as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        raise FirnlineError(_syntax_message(path, error)) from None
    except RecursionError:
        raise FirnlineError(f"{path} nests without end. Does an anchor contain itself?") from None
    return document


def _read(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise FirnlineError(
                f"{path} is larger than the limit of 1 MB for a config. Use globs and `grid:` "
                "in place of long lists."
            )
        return path.read_bytes()
    except OSError as error:
        raise FirnlineError(
            f"Cannot read the config {path}: {error.strerror}. Run this in a campaign folder "
            "(`firnline init DIR` makes one), or name a file with --configfile."
        ) from None


def _syntax_message(path: Path, error: yaml.MarkedYAMLError) -> str:
    mark = error.problem_mark
    text = (mark and mark.buffer) or ""
    if pasted := re.search(r"(?m)^[^#\n]*\xa0", text):
        line = text.count("\n", 0, pasted.end()) + 1
        return f"{path}:{line}: not valid YAML: this line has a no-break space. Type a plain one."
    return (
        f"{path}:{mark.line + 1 if mark else 1}: not valid YAML: {error.problem}. Indent with "
        "spaces, and quote values that hold any of { } [ ] * : #."
    )


class _Builder:
    """Turns nodes into values. It counts its work, since a few aliases can stand for gigabytes."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._size = 0

    def build(self, node: yaml.Node, location: Location, is_passed_on: bool) -> Any:
        document = self._document
        document.lines.setdefault(location, node.start_mark.line + 1)
        self._count(len(location))
        if node.tag.startswith("!") or "python/" in node.tag:
            fault = f"the tag {node.tag:.60} is not supported. Write a plain value."
            document.complain(location, fault)
        if isinstance(node, yaml.ScalarNode):
            self._count(len(node.value))
            if node.style:
                return node.value
            meant = _MISTAKEN_WORDS.get(node.value) or _MISTAKEN_WORDS.get(node.value.lower())
            if meant and is_passed_on and location[-1] != "mutate":
                document.complain(
                    location,
                    f"your code would get the text '{node.value}', which Python takes for true. "
                    f'Write {meant}, or "{node.value}" in quotes if you mean the text.',
                )
            return _scalar(node.value)
        if isinstance(node, yaml.SequenceNode):
            items = enumerate(node.value)
            return [self.build(item, (*location, i), is_passed_on) for i, item in items]
        mapping, entries = {}, self._entries(node, location)
        is_prepared = len(location) == 2 and "prepare" in entries
        for name, (key, value) in entries.items():
            self._count(len(name))
            document.lines[(*location, name)] = key.start_mark.line + 1
            holds_params = len(location) >= 2 and name.partition(".")[0] in _PASSED_ON
            passes_on = is_passed_on or is_prepared or holds_params
            mapping[name] = self.build(value, (*location, name), passes_on)
        return mapping

    def _entries(
        self, node: yaml.Node, location: Location
    ) -> dict[str, tuple[yaml.Node, yaml.Node]]:
        """A mapping's key and value nodes, with `<<` merged in."""
        document = self._document
        merged: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        own: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        for key, value in node.value:
            self._count(_ENTRY_SIZE)
            if not isinstance(key, yaml.ScalarNode):
                document.complain(location, "a key must be plain text. Quote values that hold { }.")
            elif key.value == "<<":
                for part in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    self._count(_ENTRY_SIZE + len(merged))
                    if isinstance(part, yaml.MappingNode):
                        merged = self._entries(part, location) | merged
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

    def _count(self, size: int) -> None:
        self._size += size
        if len(self._document.lines) > MAX_VALUES:
            limit = f"{MAX_VALUES:,} values"
        elif self._size > MAX_SIZE:
            limit = f"{MAX_SIZE // 10**6} MB"
        else:
            return
        raise FirnlineError(
            f"{self._document.path} expands to more than {limit}. Use fewer nested anchors and "
            "`<<` merges."
        )


def _scalar(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    number: WrittenInt | WrittenFloat
    if _INTEGER.fullmatch(text) and len(text) <= sys.int_info.default_max_str_digits:
        number = WrittenInt(text)
    elif _FLOAT.fullmatch(text):
        number = WrittenFloat(text)
    else:
        return text
    number.text = text
    return number
