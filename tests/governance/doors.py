"""Every route and every public RPC behind one interface. Fields go by their JSON names."""

import json
import re
import uuid
from dataclasses import dataclass

import grpc
from google.protobuf import text_format

from backstay.enum_words import enum_words
from gateway.shapes import json_name
from tests.gateway.operations import GUARDED, example
from tests.gateway.rpcs import PUBLIC, RPCS, call, error_info

ORIGIN = "https://app.example.com"
_ID_LIKE = re.compile(
    r"ids?|.*Ids?|.*[tT]enants?|.*[dD]igest|key|sha256|name|roles?|target|owner|input"
)
# What the least that fits a schema would not get past validation with, or would show too little.
_PLAIN = {
    "operationKey": "own.inspect",
    "enabled": False,
    "query": "tea",
    "amount": "5",
    "by": "actor",
    "last": True,
    "Run.name": "go",
    "Item.outcome": "approved",
    "Key.name": "A label, not an id.",
    "knowledgeBase": "shelf.locked",
    "Document.name": "A label, not an id.",
    "Document.text": "Green tea.",
    "Checkpoint.name": "A label, not an id.",
    "Memory.kind": "user-preference",
    "Source.kind": "own.note",
    "Uses.kind": "artifact",
    "scopes": ["a-scope"],
    "Session.operationKey": "own.pilot",
    "Session.key": "A name among the caller's own sessions, not an id.",
    "Session.origin": ORIGIN,
    "Completion.request": {"messages": [{"role": "user", "content": "Hello."}]},
}
_OPERATIONS = {each.described["operationId"]: each for each in GUARDED}
_KEY_HEADER = "Idempotency-Key"


@dataclass(frozen=True)
class Answer:
    code: str | None  # None is success.
    text: str


class Door:
    def __init__(self, name):
        self.name = name
        self.operation = _OPERATIONS[name]
        self._noun = re.findall("[A-Z][a-z]*", name)[-1]

    def __str__(self):
        return f"{type(self).__name__} {self.name}"

    def look_up(self, table, field):
        return table.get(f"{self._noun}.{field}", table.get(field))

    @property
    def id_fields(self):
        plain = {field for field in self.fields if self.look_up(_PLAIN, field) is not None}
        return [field for field in self.fields if _ID_LIKE.fullmatch(field) and field not in plain]

    @property
    def required(self):
        body = self.operation.body or {}
        schemas = {name: body["properties"][name] for name in body.get("required", ())}
        given = [*self.operation.parameters("path"), *self.operation.parameters("query")]
        return schemas | {each["name"]: each["schema"] for each in given if each.get("required")}

    def least(self):
        """A valid request, but for its ids."""
        fields = {name: example(schema) for name, schema in self.required.items()}
        plain = {name: self.look_up(_PLAIN, name) for name in self.fields}
        return fields | {name: value for name, value in plain.items() if value is not None}


class Route(Door):
    @property
    def fields(self):
        given = [*self.operation.parameters("path"), *self.operation.parameters("query")]
        return [
            *(each["name"] for each in given),
            *(self.operation.body or {}).get("properties", ()),
        ]

    def send(self, _mesh, api, fields):
        operation, rest = self.operation, dict(fields)
        path = re.sub("{(.+?)}", lambda found: rest.pop(found[1]), operation.path)
        query = {
            n: rest.pop(n) for each in operation.parameters("query") if (n := each["name"]) in rest
        }
        request = api.build_request(
            operation.verb,
            path,
            params=query,
            json=rest if operation.body else None,
            headers={_KEY_HEADER: uuid.uuid4().hex},
        )
        if api.token is None:
            del request.headers["Authorization"]
        response = api.send(request, stream=True)
        try:
            if response.headers["content-type"].startswith("text/event-stream"):
                return Answer(None, next(response.iter_text()))  # A waiting run's never ends.
            response.read()
        finally:
            response.close()
        if response.is_success:
            return Answer(None, response.text)
        error = response.json()["error"]
        del error["requestId"]
        return Answer(error["code"], f"{response.status_code} {error}")


class Rpc(Door):
    @property
    def fields(self):
        return {json_name(field): field for field in RPCS[self.name].input_type.fields}

    def send(self, mesh, api, fields):
        if "idempotencyKey" in self.fields:
            fields = fields | {"idempotencyKey": uuid.uuid4().hex}
        given = {
            self.fields[name].name: _for_proto(self.fields[name], value)
            for name, value in fields.items()
        }
        try:
            return Answer(
                None, text_format.MessageToString(call(mesh, api.token, self.name, **given))
            )
        except grpc.RpcError as failure:
            return Answer(error_info(failure).reason, f"{failure.code().name} {failure.details()}")


def _for_proto(field, value):
    if field.enum_type:
        return {word: number for number, word in enum_words(field.enum_type).items()}[value]
    return json.dumps(value).encode() if field.name.endswith("_json") else value


DOORS = [*map(Route, _OPERATIONS), *map(Rpc, PUBLIC)]
