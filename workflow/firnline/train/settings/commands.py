"""Commands in the config, and their placeholders."""

import itertools
import json
import os
import re
import shlex
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Discriminator, Tag, WithJsonSchema

from firnline.core.config.values import Settings, Text

FACTS = (
    "trial_id",
    "generation",
    "seed",
    "checkpoint_dir",
    "work_dir",
    "source_dir",
    "source_trial_id",
)
"""The placeholders that every command has, and that no param may be named after."""
SOURCES = ("source_dir", "source_file")

# `{{name}}` is the text {name}. `${name}` belongs to a shell, and other braces to the program.
_PLACEHOLDER = re.compile(r"\{\{([A-Za-z_][\w.-]*)\}\}|(?<!\$)\{([A-Za-z_][\w.-]*)\}")
_SWITCH = re.compile(r"\{([A-Za-z_][\w.-]*)\?([^:{}\s]*)(?::([^:{}\s]*))?\}")
_EACH = "..."


def switches(words: Iterable[str]) -> list[str]:
    """The params that choose an argument, as in `{amp?--amp}` or `{amp?--amp:--no-amp}`."""
    return [match[1] for match in map(_SWITCH.fullmatch, words) if match]


def repeated(word: str) -> list[str]:
    """The params for each of whose items the word is given once, as in `--tag={tags...}`."""
    names = (match[2] or "" for match in _PLACEHOLDER.finditer(word))
    return list(dict.fromkeys(name.removesuffix(_EACH) for name in names if name.endswith(_EACH)))


def placeholder_places(word: str) -> list[tuple[str, int]]:
    """The name of each placeholder that becomes text in the word, and where it starts."""
    matches = _PLACEHOLDER.finditer(word)
    return [(match[2].removesuffix(_EACH), match.start()) for match in matches if match[2]]


def placeholders(words: list[str]) -> list[str]:
    return [*(name for word in words for name, _ in placeholder_places(word)), *switches(words)]


def filled(words: Iterable[str], values: Mapping[str, Any]) -> list[str]:
    """To a switch or a repeated word, a name that the chosen option lacks is null."""
    arguments = []
    for word in words:
        if not (switch := _SWITCH.fullmatch(word)):
            items = {name + _EACH: _items(values.get(name)) for name in repeated(word)}
            for each in itertools.product(*items.values()):
                arguments.append(fill(word, {**values, **dict(zip(items, each, strict=True))}))
        elif chosen := switch[2] if values.get(switch[1]) else switch[3]:
            arguments.append(chosen)
    return arguments


def _items(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def with_wildcards(word: str) -> str:
    """A glob for whatever the word's placeholders may be filled with."""
    return _PLACEHOLDER.sub(lambda match: f"{{{match[1]}}}" if match[1] else "*", word)


def fill(word: str, values: Mapping[str, Any]) -> str:
    """One argument with its placeholders filled. What is filled in is never looked at again."""

    def text(match: re.Match[str]) -> str:
        if match[1]:
            return f"{{{match[1]}}}"
        value = values[match[2]]
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    return _PLACEHOLDER.sub(text, word)


def _split(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    try:
        words = shlex.split(value)
    except ValueError as error:
        raise ValueError(f"{error}. Write the command as a list, one argument each.") from None
    if operators := [word for word in words if word in ("&&", "||", "|", ";", ">", ">>", "<")]:
        raise ValueError(
            f"a command does not go through a shell, so '{operators[0]}' would be an argument. "
            "Put the line in a script and write [bash, run.sh]."
        )
    return words


def _pattern(text: str) -> str:
    try:
        groups = re.compile(text).groups
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}.") from None
    if groups != 1:
        raise ValueError(r"put one group around the number, as in 'val_loss: (\S+)'.")
    return text


def _home(word: str) -> str:
    return re.sub(r"^(--?[\w.-]+=)?~(?=/)", lambda m: (m[1] or "") + os.path.expanduser("~"), word)


Word = Annotated[Text, AfterValidator(_home)]
Words = Annotated[
    list[Word],
    BeforeValidator(_split),
    WithJsonSchema({"type": ["array", "string"], "items": {"type": ["string", "number"]}}),
]
Pattern = Annotated[str, AfterValidator(_pattern)]


def _inside(pattern: str) -> str:
    if os.path.isabs(pattern) or ".." in pattern.split("/") or os.path.normpath(pattern) == ".":
        raise ValueError('name what is saved inside the working folder, as in "**/*.ckpt".')
    if placeholders([pattern]):
        raise ValueError("this takes no placeholders. Write * for the part that varies.")
    return os.path.normpath(pattern)


SavedPattern = Annotated[Text, AfterValidator(_inside)]


class MetricFile(Settings):
    """A metric that the program logs as CSV, JSON, JSON lines or TensorBoard events."""

    file: SavedPattern
    """A glob in the working folder."""
    name: Text | None = None
    """Its column, key or tag. By default the metric's own name."""


def _kind_of_source(value: Any) -> str:
    return "logged" if isinstance(value, dict | MetricFile) else "printed"


MetricSource = Annotated[
    Annotated[Pattern, Tag("printed")] | Annotated[MetricFile, Tag("logged")],
    Discriminator(_kind_of_source),
]
