"""The JSON schema for editors. `make generated` writes it to config/schema.json."""

import json
from functools import reduce
from operator import or_
from types import GenericAlias
from typing import Any

from pydantic import create_model
from pydantic.json_schema import GenerateJsonSchema

from firnline.core.checks.registry import CHECKS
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


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def config_schema() -> dict[str, Any]:
    fields: dict[str, Any] = {
        section: (GenericAlias(dict, (str, reduce(or_, (s.model for s in stages_in(section))))), {})
        for section in sections()
    }
    whole = create_model("Firnline", __base__=Outline, **fields)
    schema = whole.model_json_schema(schema_generator=_Untitled)
    models = schema["$defs"]
    for stage in all_stages():
        entry = models[stage.model.__name__]
        entry["properties"] |= {"pin": _PIN, "accept": _ACCEPT}
        if required := entry.pop("required", None):
            entry["anyOf"] = [{"required": required}, {"required": ["pin"]}]
    models["SweepEntry"]["properties"]["grid"] = _GRID
    models["RllibConfig"]["additionalProperties"] = True
    return schema | {"patternProperties": {r"^(x-|\.)": {}}}


def schema_text() -> str:
    return json.dumps(config_schema(), indent=1) + "\n"


if __name__ == "__main__":
    print(schema_text(), end="")
