"""The JSON schema for editors. `make generated` writes it to config/schema.json."""

import ast
import inspect
import itertools
import json
import textwrap
from functools import reduce
from operator import or_
from types import GenericAlias
from typing import Any

from pydantic import create_model
from pydantic.json_schema import GenerateJsonSchema

from firnline.core.checks.registry import CHECKS
from firnline.core.config.values import Settings
from firnline.planning.entries import Outline
from firnline.planning.stages.registry import all_stages, sections, stages_in

_PIN = {
    "description": "A stored key to use in place of live files; for a grid, a list.",
    "type": ["string", "number", "array"],
}
_CHECK = {"enum": sorted(CHECKS)}
_ACCEPT = {
    "description": "The checks to overrule, as a refusal names them. No part of the key.",
    "anyOf": [_CHECK, {"type": "array", "items": _CHECK}],
}
_GRID = {"description": "One run per combination, as in {seed: [0, 1]}.", "type": "object"}
_BOUNDS = {"gt": "exclusiveMinimum", "ge": "minimum", "lt": "exclusiveMaximum", "le": "maximum"}


class _Described(GenerateJsonSchema):
    """Pydantic could read the docstrings itself, but would do so as every job starts."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def generate_inner(self, schema: Any) -> dict[str, Any]:
        """Pydantic leaves a bound that follows a validator under its own name."""
        generated = super().generate_inner(schema)
        for own, usual in _BOUNDS.items():
            if own in generated:
                generated[usual] = generated.pop(own)
        return generated

    def model_schema(self, schema: Any) -> dict[str, Any]:
        generated, model = super().model_schema(schema), schema["cls"]
        if issubclass(model, Settings):
            docstrings = _docstrings(model)
            for name, attribute in model.attributes().items():
                if attribute in docstrings and name in generated["properties"]:
                    generated["properties"][name]["description"] = docstrings[attribute]
        return generated


def _docstrings(model: type) -> dict[str, str]:
    """The text below each attribute of a class and its bases."""
    found: dict[str, str] = {}
    for base in reversed(model.__mro__):
        if issubclass(base, Settings) and vars(inspect.getmodule(base)).get(base.__name__) is base:
            [definition] = ast.parse(textwrap.dedent(inspect.getsource(base))).body
            assert isinstance(definition, ast.ClassDef)
            for pair in itertools.pairwise(definition.body):
                match pair:
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        found[name] = inspect.cleandoc(text)
    return found


def config_schema() -> dict[str, Any]:
    fields: dict[str, Any] = {
        section: (GenericAlias(dict, (str, reduce(or_, (s.model for s in stages_in(section))))), {})
        for section in sections()
    }
    whole = create_model("Firnline", __base__=Outline, **fields)
    schema = whole.model_json_schema(schema_generator=_Described)
    models = schema["$defs"]
    for stage in all_stages():
        entry = models[stage.model.__name__]
        entry["properties"] |= {"pin": _PIN, "accept": _ACCEPT}
        if required := entry.pop("required", None):
            entry["anyOf"] = [{"required": required}, {"required": ["pin"]}]
    models["SweepEntry"]["properties"]["grid"] = _GRID
    del models["SweepEntry"]["properties"]["quantile"]["default"]  # The scheduler decides it.
    models["RllibConfig"]["additionalProperties"] = True
    return schema | {"patternProperties": {r"^(x-|\.)": {}}}


def schema_text() -> str:
    return json.dumps(config_schema(), indent=1) + "\n"


if __name__ == "__main__":
    print(schema_text(), end="")
