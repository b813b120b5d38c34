"""Turns a caller's arguments into requests. An error names the argument and never quotes it."""

import json
import uuid
from collections.abc import Callable
from typing import Any

from google.protobuf.message import Message

from backstay.enum_words import enum_words
from backstay.errors import BackstayError, Code

_SURROGATE = "holds a lone surrogate, which is not valid Unicode"


def build(request_type: type[Message], **arguments: object) -> Message:
    """A request with these fields. None leaves a field out, and an enum is given as its word."""
    request = request_type()
    for name, value in arguments.items():
        field = request_type.DESCRIPTOR.fields_by_name[name]
        if value is None:
            continue
        if field.is_repeated and isinstance(value, str):  # protobuf would take each character.
            raise invalid(name, "must be a list, not one string")
        if field.enum_type:
            value = _enum_number(field, value)
        try:
            request.MergeFrom(request_type(**{name: value}))
        except UnicodeError:
            raise invalid(name, _SURROGATE) from None
        except TypeError:
            raise invalid(name, "has the wrong type") from None
        except ValueError:
            raise invalid(name, "is out of range") from None
    return request


def encode_json(name: str, value: object) -> bytes:
    """UTF-8 JSON for anything that `json` or pydantic can write."""
    try:
        return _dump(value, _plain)
    except UnicodeEncodeError:
        raise invalid(name, _SURROGATE) from None
    except RecursionError:
        raise invalid(name, "is nested too deeply") from None
    except (TypeError, ValueError):
        raise invalid(
            name, "is not JSON: it holds NaN, an infinity, a cycle or a value with no JSON form"
        ) from None


def key_or_new(idempotency_key: str | None) -> str:
    return str(uuid.uuid4()) if idempotency_key is None else idempotency_key


def invalid(name: str, problem: str) -> BackstayError:
    return BackstayError(Code.INVALID_INPUT, f"`{name}` {problem}.")


def _enum_number(field: Any, word: object) -> int:
    known = enum_words(field.enum_type)
    for number, candidate in known.items():
        if candidate == word:
            return number
    raise invalid(field.name, f"must be one of: {', '.join(known.values())}")


def _dump(value: object, default: Callable[[Any], object], *, skipkeys: bool = False) -> bytes:
    return json.dumps(
        value,
        default=default,
        skipkeys=skipkeys,
        allow_nan=False,
        ensure_ascii=False,
        separators=(",", ":"),
    ).encode()


def _plain(value: object) -> object:
    # Each command of the CLI would wait for these, and plain JSON needs neither.
    from pydantic import BaseModel
    from pydantic_core import to_jsonable_python

    if isinstance(value, BaseModel):
        # In untyped fields pydantic would silently write NaN as null, and a surrogate in a key
        # as U+FFFD. Its Python form still has them.
        _dump(value.model_dump(), lambda _: None, skipkeys=True)
    return to_jsonable_python(value, by_alias=True)
