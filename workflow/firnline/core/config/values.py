"""The kinds of value that settings take, each in the spellings that people use."""

import math
import os
import re
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema

from firnline.core.config.document import WrittenFloat, WrittenInt

T = TypeVar("T")


class Settings(BaseModel):
    """A section of the config. A validator's ValueError is shown to the user as it is."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        defer_build=True,  # A job uses few of the models that it imports.
    )

    @classmethod
    def attributes(cls) -> dict[str, str]:
        """The attribute of each setting, by its spelling in the config."""
        return {field.alias or name: name for name, field in cls.model_fields.items()}


def plain(value: Any) -> Any:
    """`value` with ordinary numbers in place of those that remember their spelling."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, WrittenFloat):
        if not math.isfinite(value):
            raise ValueError(f"{value.text} is too large for a number. Quote it if it is text.")
        return float(value)
    return int(value) if isinstance(value, WrittenInt) else value


def lowered(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _text(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return getattr(value, "text", str(value))
    if isinstance(value, dict) and list(value.values()) == [None]:
        raise ValueError(f'YAML reads braces as a mapping. Quote it: "{{{next(iter(value))}}}".')
    return value


def _not_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"expected a number, not {str(value).lower()}.")
    return value


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _expanded(text: str) -> str:
    if not text.strip():
        raise ValueError("the path is empty. Name a file or folder.")

    def variable(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        if name is None:
            return "$"
        if name not in os.environ:
            raise ValueError(f"${name} is not set. Export it, or write $$ for a plain $.")
        return os.environ[name]

    return re.sub(r"\$(?:\$|\{(\w+)\}|([A-Za-z_]\w*))", variable, os.path.expanduser(text))


def reference(text: str) -> str:
    file, _, name = text.rpartition(":")
    if not file.endswith(".py") or not name.isidentifier():
        raise ValueError(f"'{text}' does not name Python code. Write it as in train.py:train.")
    return f"{os.path.normpath(_expanded(file))}:{name}"


def megabytes(value: Any) -> int:
    """A size such as `8 GB`, `8G` or `8gb` in units of 2**20 bytes."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([kmgt])(?:i?b)?", str(value).strip().lower())
    if not match or float(match[1]) == 0:
        raise ValueError(f"'{value}' is not a size with a unit. Write it as in 500MB or 8GB.")
    return math.ceil(float(match[1]) * 1024 ** ("kmgt".index(match[2]) - 1))


def minutes(value: Any) -> int:
    return math.ceil(round(in_seconds(value)) / 60) or 1


def in_seconds(value: Any) -> float:
    """A duration such as `90m`, `2h`, `1h30m` or `1:30`. A bare number is minutes, as in LSF."""
    text = str(value).strip().lower()
    part = (
        r"(\d+(?:\.\d+)?)\s*(d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)\s*"
    )
    seconds = 0.0
    if clock := re.fullmatch(r"(\d+):([0-5]\d)(?::([0-5]\d))?", text):
        seconds = int(clock[1]) * 3600 + int(clock[2]) * 60 + int(clock[3] or 0)
    elif text.isdecimal():
        seconds = int(text) * 60
    elif re.fullmatch(f"(?:{part})+", text):
        unit = {"d": 86400, "h": 3600, "m": 60, "s": 1}
        seconds = sum(float(count) * unit[name[0]] for count, name in re.findall(part, text))
    if seconds <= 0:
        raise ValueError(f"'{value}' is not a duration. Write it as in 90m, 2h or 1:30 (h:mm).")
    return float(seconds)


def size_text(size: float) -> str:
    """A number of bytes for people to read."""
    for unit in ("B", "KB", "MB", "GB"):
        if size < 1024:
            return f"{size:.0f} {unit}" if unit == "B" else f"{size:.1f} {unit}"
        size /= 1024
    return f"{size:.1f} TB"


class _OneOrMany:
    def __get_pydantic_json_schema__(self, core: Any, handler: Any) -> dict[str, Any]:
        many = handler(core)
        return {"anyOf": [many["items"], many]}


_TEXT_OR_NUMBER = WithJsonSchema({"type": ["string", "number"]})

Text = Annotated[str, BeforeValidator(_text), _TEXT_OR_NUMBER]
Plain = Annotated[Any, BeforeValidator(plain)]
Integer = Annotated[int, BeforeValidator(_not_bool), AfterValidator(int)]
Number = Annotated[float, BeforeValidator(_not_bool), AfterValidator(float)]
Count = Annotated[int, Field(ge=1), BeforeValidator(_not_bool), AfterValidator(int)]
Natural = Annotated[int, Field(ge=0), BeforeValidator(_not_bool), AfterValidator(int)]
Many = Annotated[list[T], BeforeValidator(_listed), _OneOrMany()]
UserPath = Annotated[Text, AfterValidator(_expanded)]
Reference = Annotated[str, AfterValidator(reference)]
Size = Annotated[int, BeforeValidator(megabytes), WithJsonSchema({"type": "string"})]
Duration = Annotated[int, BeforeValidator(minutes), _TEXT_OR_NUMBER]
Seconds = Annotated[float, BeforeValidator(in_seconds), _TEXT_OR_NUMBER]
