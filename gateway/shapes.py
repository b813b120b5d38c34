"""The JSON shape of a proto message, derived from its descriptor so that the two cannot drift.

Names are camelCase, and enum values kebab-case without their prefix. A `bytes` field named
`*_json` is the JSON itself, passed through untouched. An absent optional field is left out.
"""

from collections.abc import Callable, Collection
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Annotated, Any, Literal

import msgspec
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import Message

from backstay.agent.v1.events_pb2 import Error, RunEvent
from backstay.enum_words import enum_words
from gateway.languages import worded

_TIMESTAMP = "google.protobuf.Timestamp"
_EVENT_SCHEMA = msgspec.Meta(extra_json_schema={"$ref": "#/components/schemas/RunEvent"})
_EPOCH = datetime.fromtimestamp(0, UTC)
# Lists that few answers have, and that are left out when empty.
_SPARSE = {"backstay.agent.v1.GetRunResultResponse.citations"}
_SCALARS: dict[int, Any] = {
    FieldDescriptor.TYPE_STRING: str,
    FieldDescriptor.TYPE_BOOL: bool,
    FieldDescriptor.TYPE_DOUBLE: float,
    FieldDescriptor.TYPE_UINT32: Annotated[int, msgspec.Meta(ge=0, lt=2**32)],
    FieldDescriptor.TYPE_UINT64: Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)],
    FieldDescriptor.TYPE_BYTES: msgspec.Raw,
}


def json_name(field: FieldDescriptor) -> str:
    return str(field.json_name).removesuffix("Json")


def struct_for(
    name: str, fields: Collection[FieldDescriptor], required: Collection[str], *, strict: bool
) -> type[msgspec.Struct]:
    """A type that validates JSON and yields its schema. A strict one refuses unknown fields."""

    def declared(field: FieldDescriptor) -> tuple[Any, ...]:
        kind = _type_of(field)
        if field.name in required:
            return field.name, kind
        if kind is msgspec.Raw:  # It cannot be in a union.
            return field.name, kind, msgspec.field(default_factory=msgspec.Raw)
        return field.name, kind | None, None

    return msgspec.defstruct(
        name,
        [declared(field) for field in fields],
        rename={field.name: json_name(field) for field in fields},
        forbid_unknown_fields=strict,
        kw_only=True,
    )


@cache
def response_struct(message: Descriptor) -> type[msgspec.Struct]:
    return struct_for(message.name, message.fields, always_present(message), strict=False)


def always_present(message: Descriptor) -> list[str]:
    return [field.name for field in message.fields if not _presence_test(field)]


def _presence_test(field: FieldDescriptor) -> Callable[[Any, str], Any] | None:
    if field.full_name in _SPARSE:
        return getattr
    return (lambda message, name: message.HasField(name)) if field.has_presence else None


def _type_of(field: FieldDescriptor) -> Any:
    kind: Any
    if field.enum_type:
        kind = Literal[tuple(enum_words(field.enum_type).values())]
    elif field.message_type is RunEvent.DESCRIPTOR:
        kind = Annotated[Any, _EVENT_SCHEMA]
    elif field.message_type:
        is_time = field.message_type.full_name == _TIMESTAMP
        kind = datetime if is_time else response_struct(field.message_type)
    else:
        kind = _SCALARS[field.type]
    return list[kind] if field.is_repeated else kind


def proto_fields(request: Descriptor, given: msgspec.Struct) -> dict[str, Any]:
    """What `struct_for` decoded, as arguments for the request's constructor."""
    fields = msgspec.structs.asdict(given)
    for name, value in fields.items():
        if isinstance(value, msgspec.Raw):
            fields[name] = bytes(value) or None
        elif isinstance(
            value, datetime
        ):  # protobuf's own conversion fails near the years 1 and 9999.
            since = value.replace(tzinfo=value.tzinfo or UTC) - _EPOCH
            fields[name] = {
                "seconds": since // timedelta(seconds=1),
                "nanos": since.microseconds * 1000,
            }
        elif isinstance(value, list) and (inner := request.fields_by_name[name].message_type):
            fields[name] = [proto_fields(inner, each) for each in value]
        elif value is not None and (enum := request.fields_by_name[name].enum_type):
            fields[name] = next(n for n, word in enum_words(enum).items() if word == value)
    return fields


def to_json(message: Message) -> dict[str, Any]:
    return {
        name: convert(getattr(message, field)) if convert else getattr(message, field)
        for field, name, has, convert in _plan(message.DESCRIPTOR)
        if not has or has(message, field)
    }


def error_json(error: Error) -> dict[str, Any]:
    return to_json(error) | {"message": worded(error.code, error.message)}


def event_type(kind: str) -> str:
    """`tool_outcome_unknown` is `tool.outcome-unknown`."""
    return kind.replace("_", ".", 1).replace("_", "-")


def event_json(event: RunEvent) -> dict[str, Any] | None:
    """One flat object. None for a kind from a later version of the store."""
    kind = event.WhichOneof("kind")
    if kind is None:
        return None
    envelope = {"type": event_type(kind), "runId": event.run_id, "sequence": event.sequence}
    return envelope | to_json(getattr(event, kind))


@cache
def _plan(message: Descriptor) -> list[tuple[str, str, Any, Callable[[Any], Any] | None]]:
    return [
        (field.name, json_name(field), _presence_test(field), _converter(field))
        for field in message.fields
    ]


def _converter(field: FieldDescriptor) -> Callable[[Any], Any] | None:
    convert: Callable[[Any], Any] | None = None
    if field.enum_type:
        convert = enum_words(field.enum_type).get
    elif field.message_type is RunEvent.DESCRIPTOR:
        return lambda events: list(filter(None, map(event_json, events)))
    elif field.message_type is Error.DESCRIPTOR:
        convert = error_json
    elif field.message_type:
        is_time = field.message_type.full_name == _TIMESTAMP
        convert = (lambda time: time.ToDatetime(UTC)) if is_time else to_json
    elif field.type == FieldDescriptor.TYPE_BYTES:
        convert = msgspec.Raw
    if field.is_repeated:
        return lambda items: list(map(convert, items) if convert else items)
    return convert
