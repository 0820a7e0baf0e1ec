"""Pydantic's findings, in words that name the fix."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from firnline.core.config.document import Location
from firnline.core.errors import suggest

M = TypeVar("M", bound=BaseModel)
Complain = Callable[[Location, str], None]

_EXPECTED = {
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "string": "text",
    "list": "a list, as in [a, b]",
    "tuple": "a list, as in [a, b]",
    "dict": "settings, as in {key: value}",
    "model": "settings, as in {key: value}",
}


def validate(model: type[M], data: Any, complain: Complain) -> M | None:
    """The validated settings, or None after a complaint about each fault."""
    if isinstance(data, dict):  # A key with nothing after it is left at its default.
        known = _keys(model, ())
        data = {k: v for k, v in data.items() if v is not None or k not in known}
    try:
        return model.model_validate(data)
    except ValidationError as error:
        for fault in error.errors():
            complain(_written(fault, data), _message(fault, model))
        return None


def _written(fault: Mapping[str, Any], data: Any) -> Location:
    """The fault's place, without the steps that only pydantic's types have."""
    location: list[str | int] = []
    for step in fault["loc"]:
        in_list = isinstance(data, list) and isinstance(step, int) and step < len(data)
        if in_list or (isinstance(data, dict) and step in data):
            location.append(step)
            data = data[step]
    return (*location, fault["loc"][-1]) if fault["type"] == "missing" else tuple(location)


def _message(fault: Mapping[str, Any], model: type[BaseModel]) -> str:
    kind, context, given = fault["type"], fault.get("ctx", {}), fault["input"]
    shown = "nothing" if given is None else f"{getattr(given, 'text', given)!r:.60}"
    if kind == "value_error":
        return str(context["error"])
    if kind == "extra_forbidden":
        return f"unknown key. {suggest(str(fault['loc'][-1]), _keys(model, fault['loc'][:-1]))}"
    if kind == "missing":
        return "missing. Add it."
    if kind == "too_short":
        return f"list at least {context['min_length']}."
    if kind == "literal_error":
        return f"expected {context['expected']}, not {shown}."
    if expected := _EXPECTED.get(kind.partition("_")[0]):
        return f"expected {expected}, not {shown}."
    return f"{fault['msg'].replace('Input should', 'must')}, not {shown}."


def _keys(model: type[BaseModel], location: Location) -> list[str]:
    for step in location:
        if field := model.model_fields.get(str(step)):
            model = _model_in(field.annotation) or model
    return [field.alias or name for name, field in model.model_fields.items()]


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)
