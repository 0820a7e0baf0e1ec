"""The JSON schema for editors. `make schema` writes it to config/schema.json."""

import json
from typing import Any

from pydantic import create_model
from pydantic.json_schema import GenerateJsonSchema

from firnline.config.campaign import Outline
from firnline.config.datasets import DatasetConfig
from firnline.config.prepared import PreparedConfig
from firnline.config.sweeps import SweepConfig
from firnline.config.windows import WindowsConfig

_PIN = {
    "description": "A stored key to use in place of live files; for a grid, a list.",
    "type": ["string", "number", "array"],
}
_GRID = {"description": "One run per combination, as in {seed: [0, 1]}.", "type": "object"}


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def config_schema() -> dict[str, Any]:
    whole = create_model(
        "Firnline",
        __base__=Outline,
        datasets=(dict[str, DatasetConfig], {}),
        windows=(dict[str, WindowsConfig | PreparedConfig], {}),
        sweeps=(dict[str, SweepConfig], {}),
    )
    schema = whole.model_json_schema(schema_generator=_Untitled)
    models = schema["$defs"]
    for model in (DatasetConfig, WindowsConfig, PreparedConfig, SweepConfig):
        entry = models[model.__name__]
        entry["properties"]["pin"] = _PIN
        if required := entry.pop("required", None):
            entry["anyOf"] = [{"required": required}, {"required": ["pin"]}]
    models["SweepConfig"]["properties"]["grid"] = _GRID
    models["RllibConfig"]["additionalProperties"] = True
    return schema | {"patternProperties": {r"^(x-|\.)": {}}}


def schema_text() -> str:
    return json.dumps(config_schema(), indent=1) + "\n"


if __name__ == "__main__":
    print(schema_text(), end="")
