"""The JSON Schema of a module's YAML file, from the structs that the reader follows."""

from typing import Any

import msgspec

from backstay.shared.project.workflows.patterns import AnyPattern
from backstay.shared.project.workflows.reading import PATTERNS
from backstay.shared.release import JsonSchema
from backstay.shared.workflows.graph import Graph


def module_schema() -> JsonSchema:
    _, definitions = msgspec.json.schema_components([Graph, AnyPattern])
    for definition in definitions.values():
        definition["additionalProperties"] = False
        # The operation's route is the default.
        definition["required"] = [
            name for name in definition.get("required", ()) if name != "route"
        ]
        if "body" in definition["properties"]:
            definition["properties"]["body"] = {"anyOf": [{"type": "string"}, _ref("Workflow")]}

    policy = definitions["Model"]["properties"]["on_failure"]
    for name in ("Graph", *(pattern.__name__ for pattern in PATTERNS.values())):
        definitions[name]["properties"]["on_failure"] = policy
    graph = definitions["Graph"]["properties"]
    graph["subgraphs"] = _named(_ref("Workflow"))
    graph["nodes"] = _named(
        {"anyOf": [*graph["nodes"]["additionalProperties"]["anyOf"], _ref("Own")]}
    )
    definitions["Own"] = {
        "description": "A node type of a module's. Its other fields are its tool's arguments.",
        "type": "object",
        "properties": {
            "type": {"type": "string", "pattern": r"\."},
            "next": {"type": "string"},
            "on_failure": policy,
        },
        "required": ["type", "next"],
    }
    definitions["Workflow"] = {
        "anyOf": [_ref("Graph"), *(_ref(pattern.__name__) for pattern in PATTERNS.values())]
    }
    operation = {
        "type": "object",
        "properties": {"workflow": _ref("Workflow"), "budget": _ref("Budget")},
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A Backstay module",
        "type": "object",
        "properties": {"module": {"type": "string"}, "operations": _named(operation)},
        "required": ["module"],
        "$defs": definitions,
    }


def _ref(name: str) -> JsonSchema:
    return {"$ref": f"#/$defs/{name}"}


def _named(schema: Any) -> JsonSchema:
    return {"type": "object", "additionalProperties": schema}
