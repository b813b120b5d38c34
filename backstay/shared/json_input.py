"""JSON from outside, read within the stated limits."""

import re
from typing import Any, TypeVar

import jsonschema_rs
import msgspec

from backstay.errors import BackstayError, Code
from backstay.shared.limits import MAX_JSON_DEPTH
from backstay.shared.release import JsonSchema

_T = TypeVar("_T")
# What JavaScript sends for text cut inside an emoji. msgspec may call it a truncated body.
_UNPAIRED_ESCAPE = re.compile(rb"\\ud[89ab][0-9a-f]{2}(?!\\ud[c-f])", re.IGNORECASE)


def too_deep(what: str) -> BackstayError:
    return BackstayError(Code.INVALID_INPUT, f"{what} is nested over {MAX_JSON_DEPTH} levels deep.")


def why_not_json(data: bytes, error: Exception) -> str:
    return "it holds a lone surrogate" if _UNPAIRED_ESCAPE.search(data) else str(error)


def parse_json(data: bytes, what: str) -> Any:
    try:
        value = msgspec.json.decode(data)
    except (msgspec.MsgspecError, UnicodeDecodeError) as error:
        message = f"{what} is not valid JSON: {why_not_json(data, error)}."
        raise BackstayError(Code.INVALID_INPUT, message) from None
    except RecursionError:
        raise too_deep(what) from None
    level = [value]
    for _ in range(MAX_JSON_DEPTH + 1):
        containers = [each for each in level if isinstance(each, dict | list)]
        if not containers:
            return value
        level = [
            inner
            for each in containers
            for inner in (each.values() if isinstance(each, dict) else each)
        ]
    raise too_deep(what)


def parse_as(data: bytes, shape: type[_T], what: str) -> _T:
    return convert(parse_json(data, what), shape, what)


def convert(value: Any, shape: type[_T], what: str) -> _T:
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        message = f"{what} is invalid: {str(error)[:300]}."
        raise BackstayError(Code.INVALID_INPUT, message) from None


class Schema:
    def __init__(self, schema: JsonSchema) -> None:
        self._validator = jsonschema_rs.validator_for(
            schema, mask="the value", validate_formats=True, retriever=_refuse_to_fetch
        )

    def mismatch(self, value: Any) -> str | None:
        """Where and why the value does not fit, without quoting it."""
        try:
            self._validator.validate(value)
        except jsonschema_rs.ValidationError as error:
            place = "".join(f"/{part}" for part in error.instance_path)
            return (f"at {place}, " if place else "")[:200] + error.message[:300]
        return None


def _refuse_to_fetch(uri: str) -> Any:
    raise ValueError("Remote references are not fetched.")
