"""The OpenAPI document, made from the same routes and shapes that serve requests."""

import re
from importlib.metadata import version
from typing import Any

import msgspec
from google.protobuf.descriptor import Descriptor

from backstay.agent.v1.artifacts_pb2 import Artifact
from backstay.agent.v1.events_pb2 import Error, RunEvent
from backstay.shared.store.artifacts import CONTENT_PATH
from gateway.routes import EVENTS_PATH, ROUTES, UPLOAD_PATH, Route
from gateway.routes.runtimes import EVENTS_PATHS
from gateway.shapes import event_type, response_struct
from gateway.translation import request_struct

Json = dict[str, Any]

_TEXT = {"type": "string"}
_SEQUENCE = {"type": "integer", "minimum": 0}


class _Schemas:
    def __init__(self) -> None:
        self.components: Json = {}

    def of_struct(self, struct: type[msgspec.Struct]) -> Json:
        (reference,), components = msgspec.json.schema_components(
            [struct], ref_template="#/components/schemas/{name}"
        )
        self.components |= components
        return reference

    def of_message(self, message: Descriptor, more_fields: Json | None = None) -> Json:
        schema = self.of_struct(response_struct(message))
        return {"allOf": [schema, _object(more_fields)]} if more_fields else schema


def document() -> Json:
    schemas = _Schemas()
    refusal = _answer("Refused.", _object({"error": schemas.of_message(Error.DESCRIPTOR)}))
    operations = [(route.path, route.verb, _operation(route, schemas)) for route in ROUTES]
    operations.append((EVENTS_PATH, "GET", _events_operation(schemas)))
    operations += [
        (path, "GET", _events_operation(schemas) | {"operationId": f"{runtime.title()}WatchRun"})
        for runtime, path in EVENTS_PATHS.items()
    ]
    operations += _transfer_operations(schemas)

    paths: Json = {}
    for path, verb, operation in operations:
        camel_path = re.sub("_([a-z])", lambda found: found[1].upper(), path)
        names = re.findall("{(.+?)}", camel_path)
        operation["parameters"] += [_parameter(name, "path", _TEXT, True) for name in names]
        operation["responses"]["default"] = refusal
        paths.setdefault(camel_path, {})[verb.lower()] = operation
    for probe in ("live", "ready"):
        state = _object({"status": _TEXT}) | {"additionalProperties": True}
        answers = {"200": _answer("Yes.", state), "503": _answer("No.", state)}
        summary = f"Whether the gateway is {probe}."
        operation = {"operationId": probe, "summary": summary, "security": [], "responses": answers}
        paths[f"/health/{probe}"] = {"get": operation}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Backstay", "version": version("backstay")},
        "security": [{"bearer": []}],
        "paths": paths,
        "components": {
            "schemas": schemas.components,
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(route: Route, schemas: _Schemas) -> Json:
    answer = schemas.of_message(route.answer, dict.fromkeys(route.links, _TEXT))
    operation: Json = {
        "operationId": route.qualifier + route.rpc.name,
        "summary": route.summary,
        "parameters": [
            _parameter(header, "header", _TEXT, route.requires(name))
            for name, header in route.headers.items()
        ],
        "responses": {str(route.status): _answer("Done.", answer)},
    }
    given = request_struct(route)
    if route.has_body:
        content = {"application/json": {"schema": schemas.of_struct(given)}}
        operation["requestBody"] = {"required": bool(route.required), "content": content}
    else:
        fields = msgspec.json.schema(given)["$defs"][given.__name__]["properties"]
        operation["parameters"] += [
            _parameter(name, "query", schema.get("anyOf", [schema])[0], "anyOf" not in schema)
            for name, schema in fields.items()
        ]
    return operation


def _events_operation(schemas: _Schemas) -> Json:
    kinds: Any = RunEvent.DESCRIPTOR.oneofs_by_name["kind"].fields
    events = [
        schemas.of_message(
            kind.message_type,
            {"type": {"const": event_type(kind.name)}, "runId": _TEXT, "sequence": _SEQUENCE},
        )
        for kind in kinds
    ]
    schemas.components["RunEvent"] = {"oneOf": events}
    stream = {
        "description": "Each frame's `data` is a RunEvent. It closes after the terminal event.",
        "content": {"text/event-stream": {"schema": _TEXT}},
    }
    return {
        "operationId": "WatchRun",
        "summary": "Stream a run's events after a cursor.",
        "parameters": [
            _parameter("after", "query", _SEQUENCE),
            _parameter("endingOnly", "query", {"type": "boolean"}),
            _parameter("Last-Event-ID", "header", _SEQUENCE),
        ],
        "responses": {"200": stream},
    }


def _transfer_operations(schemas: _Schemas) -> list[tuple[str, str, Json]]:
    any_bytes = {"*/*": {"schema": {"type": "string", "format": "binary"}}}
    upload = {
        "operationId": "UploadArtifact",
        "summary": "Store the body as an artifact of its Content-Type.",
        "parameters": [
            _parameter("fileName", "query", _TEXT),
            _parameter("attachment", "query", {"type": "boolean"}),
        ],
        "requestBody": {"content": any_bytes},
        "responses": {"201": _answer("Done.", schemas.of_message(Artifact.DESCRIPTOR))},
    }
    download = {
        "operationId": "DownloadArtifact",
        "summary": "Download an artifact. A `link` takes the place of the token.",
        "parameters": [_parameter("link", "query", _TEXT)],
        "responses": {"200": {"description": "Its bytes, as an attachment.", "content": any_bytes}},
    }
    return [(UPLOAD_PATH, "POST", upload), (CONTENT_PATH, "GET", download)]


def _object(fields: Json) -> Json:
    return {"type": "object", "properties": fields, "required": list(fields)}


def _answer(description: str, schema: Json) -> Json:
    return {"description": description, "content": {"application/json": {"schema": schema}}}


def _parameter(name: str, place: str, schema: Json, required: bool = False) -> Json:
    return {"name": name, "in": place, "schema": schema, "required": required}
