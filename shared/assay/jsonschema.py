"""The JSON Schema of a rule file, for editors: `python -m assay.jsonschema` prints it."""

import json
from importlib import import_module
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from assay.rules import kinds, rule_class
from assay.tablefile import Header


class _Generator(GenerateJsonSchema):
    """Leaves out titles made from Python names, and the null that stands for a key left out."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def nullable_schema(self, schema: Any) -> dict[str, Any]:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> dict[str, Any]:
        found = super().default_schema(schema)
        return {key: value for key, value in found.items() if (key, value) != ("default", None)}


def rule_file_schema() -> dict[str, Any]:
    models: list[type[BaseModel]] = [Header, *map(rule_class, kinds())]
    places, schema = models_json_schema([(model, "validation") for model in models], schema_generator=_Generator)
    shared = schema["$defs"]
    header, *rules = (shared.pop(places[model, "validation"]["$ref"].rpartition("/")[2]) for model in models)
    for kind, rule in zip(kinds(), rules, strict=True):
        summary = import_module(rule_class(kind).__module__).__doc__ or ""
        rule["properties"][kind]["description"] = summary.partition("\n")[0]
        shared[kind] = {key: value for key, value in rule.items() if key not in ("title", "description")}
    # Choosing by the kind's key lets an editor complain about that kind alone.
    header["properties"]["rules"]["items"] = {
        "type": "object",
        "anyOf": [{"required": [kind]} for kind in kinds()],
        "allOf": [{"if": {"required": [kind]}, "then": {"$ref": f"#/$defs/{kind}"}} for kind in kinds()],
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **header,
        "title": "Assay rule file",
        "description": "One table, where it comes from, and its rules.",
        "$defs": dict(sorted(shared.items())),
    }


if __name__ == "__main__":
    print(json.dumps(rule_file_schema(), indent=1))
