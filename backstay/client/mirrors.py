"""Turns protobuf messages into frozen dataclasses that have the same field names."""

import dataclasses
from collections.abc import Callable
from datetime import UTC
from functools import cache
from operator import attrgetter
from typing import Any, TypeVar, dataclass_transform

from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

from backstay.enum_words import enum_words

T = TypeVar("T")

MIRRORS: dict[type[Message], type] = {}


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
def mirrors(message_type: type[Message]) -> Callable[[type[T]], type[T]]:
    """Makes a class the frozen dataclass that `convert` gives for a type of message."""

    def register(cls: type[T]) -> type[T]:
        mirror = dataclasses.dataclass(frozen=True, slots=True)(cls)
        MIRRORS[message_type] = mirror
        return mirror

    return register


def convert(message: Message, **envelope: object) -> Any:
    """The message's mirror. An absent field is None, a list a tuple, and an enum a word."""
    if isinstance(message, Timestamp):
        return message.ToDatetime(UTC)
    kind: type = type(message)
    return MIRRORS[kind](**envelope, **{name: read(message) for name, read in _readers(kind)})


@cache
def _readers(message_type: type[Message]) -> list[tuple[str, Callable[[Message], object]]]:
    return [(field.name, _reader(field)) for field in message_type.DESCRIPTOR.fields]


def _reader(field: Any) -> Callable[[Message], object]:
    get, value = attrgetter(field.name), _value_converter(field)
    if field.is_repeated:
        return lambda message: tuple(map(value, get(message)))
    if field.has_presence:
        return lambda message: value(get(message)) if message.HasField(field.name) else None
    return lambda message: value(get(message))


def _value_converter(field: Any) -> Callable[[Any], object]:
    if field.message_type:
        return convert
    if field.enum_type:
        known = enum_words(field.enum_type)
        return lambda number: known.get(number, "unknown")  # A newer server may add values.
    return lambda scalar: scalar
